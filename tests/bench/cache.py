"""The directory in which the benchmarks keep sources, builds and recordings. Processes may share it."""
import fcntl
import hashlib
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator

from support import BUILD, ROOT, run

CACHE = Path(os.environ.get("BENCH_CACHE", BUILD / "bench")).resolve()


def compute_digest(*parts: object) -> str:
    """A short name for the parts. A Path stands for the content of its file."""
    hashes = [hashlib.sha256(part.read_bytes()).hexdigest() if isinstance(part, Path) else str(part)
              for part in parts]
    return hashlib.sha256(repr(hashes).encode()).hexdigest()[:12]


@contextmanager
def lock_path(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def get_cached(name: str, fill: Callable[[Path], object]) -> Path:
    """The directory `name` of the cache. `fill` is given it empty, unless an earlier call has finished."""
    directory = CACHE / name
    finished = directory / ".finished"
    with lock_path(directory):
        if not finished.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            fill(directory)
            finished.touch()
    return directory


def fetch_debian_source(package: str, suite: str = "") -> Path:
    """`suite` is a release of Debian, such as trixie. The default is the system's."""
    sources = CACHE / "sources" / suite
    with lock_path(sources):
        run(ROOT / "tests/lib/fetch-source.sh", package, sources, suite)
    return sources / package
