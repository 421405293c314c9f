"""Input files for the zstd and JSON workloads: real source code, and seeded imitations of common data."""
import json
import random
import struct
from pathlib import Path
from typing import Any, Callable

from cache import compute_digest, fetch_debian_source, get_cached

FILE_SIZE = 300_000
Generator = Callable[[random.Random], bytes]


def generate_file(generator: Generator) -> Path:
    def fill(directory: Path) -> None:
        (directory / "data").write_bytes(generator(random.Random(generator.__name__.removeprefix("make_"))))

    return get_cached(f"corpus/{generator.__name__}-{compute_digest(Path(__file__))}", fill) / "data"


class Language:
    """Synthetic words with a skewed frequency distribution, as in real text."""

    def __init__(self, rng: random.Random, letters: str = "eeettaaooiinnsshrdlcumwfgypb") -> None:
        self.rng = rng
        self.words = ["".join(rng.choices(letters, k=rng.randint(2, 10))) for _ in range(3000)]

    def generate_word(self) -> str:
        return self.words[int(len(self.words) ** self.rng.random()) - 1]

    def generate_phrase(self, longest: int) -> str:
        return " ".join(self.generate_word() for _ in range(self.rng.randint(1, longest)))


def concatenate_files(pattern: str) -> bytes:
    files = sorted(fetch_debian_source("libzstd").glob(pattern))
    return b"".join(file.read_bytes() for file in files)[:FILE_SIZE]


def make_source_code(_: random.Random) -> bytes:
    return concatenate_files("programs/*.c")


def make_manuals(_: random.Random) -> bytes:
    return concatenate_files("**/*.md")


def make_server_log(rng: random.Random) -> bytes:
    language = Language(rng)
    lines = (f"{1700000000 + second * 3} client-{rng.randrange(400)} {rng.choice(['GET', 'PUT'])} "
             f"/{language.generate_word()}/{language.generate_word()} {rng.choice([200] * 8 + [304, 404])} "
             f"{rng.randrange(90000)}\n" for second in range(FILE_SIZE // 40))
    return "".join(lines).encode()[:FILE_SIZE]


def make_sensor_records(rng: random.Random) -> bytes:
    return b"".join(struct.pack("<QHhf", 10 ** 12 + index * 250, rng.randrange(24),
                                int(rng.gauss(0, 40)), round(rng.gauss(20, 2), 1))
                    for index in range(FILE_SIZE // 16))


def make_orders(rng: random.Random) -> bytes:
    """A shop's API reply: flat objects, short strings and integers, no white space."""
    language = Language(rng)
    return json.dumps([{
        "id": 100000 + number, "customer": language.generate_phrase(2), "paid": rng.random() < 0.8,
        "note": language.generate_phrase(14) if rng.random() < 0.4 else None,
        "address": {"street": language.generate_phrase(3), "city": language.generate_word(),
                    "zip": rng.randrange(99999)},
        "items": [{"name": language.generate_phrase(3), "quantity": rng.randint(1, 9),
                   "price": round(rng.uniform(1, 300), 2)} for _ in range(rng.randint(1, 5))],
    } for number in range(700)], separators=(",", ":")).encode()


def make_regions(rng: random.Random) -> bytes:
    """A map: an indented tree, with coordinates and text outside ASCII."""
    language = Language(rng, "aaeeiioonnrrsstlkmdéüñж")

    def generate_region(depth: int) -> dict[str, Any]:
        return {"name": language.generate_phrase(3), "population": rng.randrange(10 ** 6),
                "description": f'"{language.generate_phrase(8)}"\n{language.generate_phrase(12)}',
                "tags": {language.generate_word(): rng.choice([True, None, -7, language.generate_word()])
                         for _ in range(4)},
                "border": [[round(rng.uniform(-90, 90), 5) for _ in range(2)] for _ in range(3)],
                "parts": [generate_region(depth - 1) for _ in range(4 if depth else 0)]}

    return json.dumps(generate_region(4), indent=1, ensure_ascii=False).encode()


def get_json_orders() -> Path:
    return generate_file(make_orders)


def get_json_map() -> Path:
    return generate_file(make_regions)


def list_zstd_training_files() -> list[Path]:
    return [generate_file(make_source_code), generate_file(make_server_log)]


def list_zstd_evaluation_files() -> list[Path]:
    return [generate_file(make_manuals), generate_file(make_sensor_records), generate_file(make_orders)]
