"""Samples of a simulated `branches` counter, taken from a real execution by the Valgrind tool branch_sampler.c."""
import random
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Callable, Optional

from cache import compute_digest, get_cached
from programs import ENVIRONMENT, TRAINING, Program
from support import run

TOOL_SOURCE = Path(__file__).with_name("branch_sampler.c")
VALGRIND_FILES = Path("/usr/libexec/valgrind")
PIE_BASE = 0x108000  # Where Valgrind loads a position-independent executable.
MAX_SKID = 30


def run_tool(source: Path, directory: Path, program: Program, binary: Path, size: int) -> None:
    """Builds the Valgrind tool `source`, and runs it in `directory`, where its output is the file `paths`."""
    load_address = run("pkg-config", "--variable=valt_load_address", "valgrind").stdout.strip()
    run("gcc", "-O2", "-fno-stack-protector", "-fno-builtin", "-static", "-nostdlib", "-u", "_start",
        f"-Wl,-Ttext-segment={load_address}", source,
        *run("pkg-config", "--cflags", "--libs", "valgrind").stdout.split(),
        "-lgcc-sup-amd64-linux", "-o", directory / f"{source.stem}-amd64-linux")
    for name in "vgpreload_core-amd64-linux.so", "default.supp":
        (directory / name).symlink_to(VALGRIND_FILES / name)
    run("objcopy", "--strip-debug", binary, directory / binary.name)
    run("valgrind", "--quiet", f"--tool={source.stem}", f"--log-file={directory}/paths",
        *program.make_command(directory / binary.name, TRAINING, size),
        env={**ENVIRONMENT, "VALGRIND_LIB": str(directory)}, cwd=directory, timeout=1800)


def read_paths(program: Program, binary: Path, size: int) -> list[str]:
    """Each path is the address of a random executed branch, and those of the instructions that ran after it."""
    def fill(directory: Path) -> None:
        run_tool(TOOL_SOURCE, directory, program, binary, size)

    key = compute_digest(binary, TOOL_SOURCE, program.get_workload_key(TRAINING, size))
    return (get_cached(f"branches/{program.name}-{key}", fill) / "paths").read_text().splitlines()[:-1]


def skid_by_time(path: list[int], generator: random.Random, latencies: dict[int, float]) -> int:
    """A real interrupt is late by a time, so it tends to arrive where the processor stalls."""
    return generator.choices(path[1:], [latencies.get(address, 1) for address in path[1:]])[0]


def drop_fall_through(path: list[int], generator: random.Random, latencies: dict[int, float]) -> Optional[int]:
    """A counter of taken branches. Conditional jumps are 2 or 6 bytes long."""
    return None if path[1] - path[0] in (2, 6) else path[0]


# Each counter chooses the sampled address of a path, or None to drop the path.
COUNTERS: dict[str, Callable[[list[int], random.Random, dict[int, float]], Optional[int]]] = {
    "no skid": lambda path, generator, latencies: path[0],
    "skid 0-30": lambda path, generator, latencies: generator.choice(path),
    "skid 30": lambda path, generator, latencies: path[MAX_SKID],
    "skid 1-30, to stalls": skid_by_time,
    "taken only": drop_fall_through,
}


def estimate_latencies(time_samples: Counter, exact: Counter) -> dict[int, float]:
    """The time of one execution of each instruction, relative to the mean."""
    mean = sum(time_samples.values()) / sum(exact.values())
    return {address: (time_samples[address] + 0.3) / (count * mean + 0.3) for address, count in exact.items()}


def simulate_counter(name: str, paths: list[str], sample_count: int, latencies: dict[int, float], seed: int) -> Counter:
    """The samples at each address. Some are in libraries."""
    generator = random.Random(seed)
    sampled = (COUNTERS[name]([int(word, 16) - PIE_BASE for word in line.split()], generator, latencies)
               for line in generator.sample(paths, min(len(paths), 3 * sample_count)))
    return Counter(islice((address for address in sampled if address is not None), sample_count))
