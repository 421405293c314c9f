"""Runs a sampler on a cgroup of its own, and reads what that sampler costs from /proc."""
import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Sequence

from programs import ENVIRONMENT
from support import PROFILER, TOOLS, run

PERF_EVENT_PROGRAM = "7"


@contextmanager
def create_temporary_cgroup() -> Iterator[Path]:
    mount = run("findmnt", "-n", "-t", "cgroup2", "-o", "TARGET").stdout.splitlines()[0]
    path = Path(tempfile.mkdtemp(prefix="bpfsampleprof-bench-", dir=mount))
    try:
        yield path
    finally:
        (path / "cgroup.kill").write_text("1")
        while "populated 1" in (path / "cgroup.events").read_text():
            time.sleep(0.01)
        for directory, _, _ in os.walk(path, topdown=False):
            os.rmdir(directory)


def wrap_in_cgroup(cgroup: Path, command: Sequence[object]) -> list[str]:
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(cgroup), *map(str, command)]


def read_fdinfo(process: int) -> list[dict[str, str]]:
    details = []
    for path in Path(f"/proc/{process}/fdinfo").iterdir():
        try:
            lines = [line.partition(":") for line in path.read_text().splitlines()]
        except OSError:  # closed meanwhile
            continue
        details.append({key: value.strip() for key, _, value in lines})
    return details


def read_bpf_run_time(process: int) -> tuple[int, int]:
    """How often the process's perf event program has run, and its nanoseconds, while BPF statistics were on."""
    program, = (detail for detail in read_fdinfo(process) if detail.get("prog_type") == PERF_EVENT_PROGRAM)
    return int(program["run_cnt"]), int(program["run_time_ns"])


def read_memory_bytes(process: int) -> int:
    """The resident set, and the BPF maps and programs, which lie outside it."""
    pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    locked = sum(int(detail.get("memlock", 0)) for detail in read_fdinfo(process))
    return pages * os.sysconf("SC_PAGE_SIZE") + locked


def read_cpu_nanoseconds(process: int) -> int:
    """Of all its threads, and of the children that it has waited for."""
    own = sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process}/task").glob("*/schedstat"))
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return own + (int(fields[13]) + int(fields[14])) * 10**9 // os.sysconf("SC_CLK_TCK")


@contextmanager
def start_sampling(command: Sequence[object]) -> Iterator[subprocess.Popen]:
    """Yields once the sampler is at work, and ends it as Ctrl-C would."""
    with subprocess.Popen([str(word) for word in command], stderr=subprocess.DEVNULL, env=ENVIRONMENT) as process:
        try:
            while not any(detail.get("link_type", "").startswith("perf") for detail in read_fdinfo(process.pid)):
                if process.poll() is not None:
                    raise SystemExit(f"{command} failed")
                time.sleep(0.02)
            time.sleep(0.2)
            yield process
        finally:
            process.send_signal(signal.SIGINT)


def make_profiler_command(cgroup: Path, directory: Path, *options: object) -> list[object]:
    return [PROFILER, "--cgroup", cgroup, "-o", directory, "--overwrite", *options]


@contextmanager
def enable_bpf_statistics() -> Iterator[None]:
    with subprocess.Popen([TOOLS / "bpf_statistics"], stdin=subprocess.PIPE):
        yield
