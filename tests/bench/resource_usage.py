"""Measures the CPU time, wall time and peak memory of a command."""
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Mapping, NamedTuple, Optional, Sequence

from support import run


class Cost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_megabytes: float  # of the largest process


def measure_cpu_seconds(command: Sequence[object], output: Path = Path(os.devnull),
                        environment: Optional[Mapping[str, str]] = None) -> float:
    """User and system time of the command and of the descendants that it waited for. It must succeed."""
    with open(output, "w") as file, tempfile.TemporaryFile("w+", errors="backslashreplace") as errors:
        process = subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL, stdout=file,
                                   stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            raise SystemExit(f"{command[0]} gave {process.returncode}:\n{errors.read()[-4000:]}")
    return usage.ru_utime + usage.ru_stime


@contextmanager
def store_child_seconds(path: Path, *earlier: Path) -> Iterator[None]:
    """Writes to `path` the CPU time of the children that end meanwhile, plus the times in the `earlier` files."""
    def get_child_seconds() -> float:
        return os.times().children_user + os.times().children_system

    start = get_child_seconds()
    yield
    path.write_text(str(get_child_seconds() - start + sum(float(file.read_text()) for file in earlier)))


def measure_wall_time_and_peak(command: Sequence[object], rounds: int,
                               status: Optional[int] = 0) -> tuple[float, float]:
    """The shortest wall time in seconds, and the peak megabytes of the largest process. GNU time reports the
    latter, since a child of ours inherits our peak."""
    times, kilobytes = [], []
    for _ in range(rounds):
        start = time.perf_counter()
        report = run("sh", "-c", 'exec /usr/bin/time -f %M "$@" >/dev/null', "sh", *command, status=status,
                     timeout=None)
        times.append(time.perf_counter() - start)
        kilobytes.append(int(report.stderr.split()[-1]))
    return min(times), max(kilobytes) / 1024


def measure_cost(command: Sequence[object], output: Path = Path(os.devnull),
                 environment: Optional[Mapping[str, str]] = None) -> Cost:
    """Of one run, with the arguments of measure_cpu_seconds()."""
    with tempfile.NamedTemporaryFile("r") as report:
        start = time.perf_counter()
        cpu_seconds = measure_cpu_seconds(["/usr/bin/time", "-o", report.name, "-f", "%M", *command], output,
                                          environment)
        return Cost(cpu_seconds, time.perf_counter() - start, int(report.read()) / 1024)


def get_best_cost(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(min, zip(*costs)))
