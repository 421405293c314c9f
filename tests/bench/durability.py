"""Checks what is too slow for CI: random faults, 10,000 binaries under a low descriptor limit, and a long recording of
flat, deep stacks under a memory limit."""
import argparse
import os
import re
import struct
import subprocess
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

from fault_injection import SCENARIOS, FaultInjector
from many_binaries import make_distinct_programs
from pyroscope import decode_fields
from results import print_table
from sample_programs import SamplePrograms
from support import PROFILER, read_summary, run

SEEDS_PER_DIRECTORY = 12
MEMORY_LIMIT = 128 * 10**6


def check_faults(work, programs, options):
    rows = []
    for scenario in SCENARIOS:
        (work / scenario).mkdir()
        injector, fault_count, seed = FaultInjector(work / scenario, programs, scenario), 0, 0
        while fault_count * len(SCENARIOS) < options.faults:
            fault_count += injector.run_seeds(range(seed, seed + SEEDS_PER_DIRECTORY))
            seed += SEEDS_PER_DIRECTORY
        rows.append((scenario, seed, fault_count))
    print_table("Random faults; any loss stops the run", ("Scenario", "Runs", "Faults met"), rows)


def check_binaries(work, _, options):
    make_distinct_programs(work / "bin", options.binaries)
    commands = {"record": ("-o", "output", "-e", "cpu-clock", "--", "sh", "-c", "for app in bin/*; do $app 4; done"),
                "merge": ("merge", "output", "-o", "sum"),
                "export": ("export", "output", "--format", "llvm")}
    rows = []
    for name, arguments in commands.items():
        for path in work.glob("*/*.prof"):
            path.unlink()
        start = time.monotonic()
        run("prlimit", "--nofile=1024", PROFILER, *arguments, cwd=work, timeout=3600)
        rows.append((name, f"{time.monotonic() - start:.0f}", len(list(work.glob("*/app*.prof")))))
    print_table(f"{options.binaries} binaries under ulimit -n 1024", ("Command", "Seconds", "Profiles"), rows)


@contextmanager
def create_memory_cgroup(name):
    """Below the caller's own. Yields its path and the name of the file that counts OOM kills."""
    own = Path("/proc/self/cgroup").read_text()
    version_1 = re.search(r"^\d+:memory:(.*)", own, re.M)
    parent = "/sys/fs/cgroup/memory" + version_1[1] if version_1 else "/sys/fs/cgroup"
    path = Path(parent) / f"bpfsampleprof-bench-{os.getpid()}-{name}"
    path.mkdir()
    try:
        (path / ("memory.limit_in_bytes" if version_1 else "memory.max")).write_text(str(MEMORY_LIMIT))
        yield path, "memory.oom_control" if version_1 else "memory.events"
    finally:
        while (path / "cgroup.procs").read_text():
            time.sleep(0.1)
        path.rmdir()


def read_stored_seconds(directory):
    """The sum of the chunks' durations, one chunk at a time."""
    total = 0
    with open(directory / "recording", "rb") as file:
        for _ in range(struct.unpack("<12xI16x", file.read(32))[0]):
            body = zlib.decompress(file.read(struct.unpack("<4xI", file.read(8))[0]))
            total += sum(decode_fields(body)[2])
    return total / 1e9


def record_within_limit(output, target, options, killed):
    with create_memory_cgroup(output.name) as (cgroup, events):
        profiler = subprocess.Popen(["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs && exec "$@"', "sh", PROFILER, "-g",
                                     "-o", output, "--pid", str(target.pid)], stderr=subprocess.PIPE)
        assert any(b"sampling has started" in line for line in profiler.stderr)
        time.sleep(options.seconds)
        profiler.kill() if killed else profiler.terminate()
        profiler.communicate()
        oom_kill_count = re.search(r"oom_kill (\d+)", (cgroup / events).read_text())[1]
    lost = "" if killed else sum(read_summary(output)["samples"]["lost"].values())
    return ("SIGKILL" if killed else "SIGTERM", profiler.returncode, oom_kill_count,
            f"{read_stored_seconds(output):.0f}", lost, (output / "recording").stat().st_size // 10**6)


def check_memory(work, programs, options):
    command = [programs["random_stacks"], "1000", str(2000 * options.seconds)]
    with subprocess.Popen(command) as target, ThreadPoolExecutor() as pool:
        runs = [pool.submit(record_within_limit, work / name, target, options, name == "killed")
                for name in ("killed", "finished")]
        wait(runs)
        target.kill()
    rows = [future.result() for future in runs]
    print_table(f"{options.seconds} s of random 1,000-frame stacks within 128 MB",
                ("Ended by", "Status", "OOM kills", "Seconds stored", "Samples lost", "MB on disk"), rows)


def main():
    checks = {"faults": check_faults, "binaries": check_binaries, "memory": check_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checks", default=",".join(checks))
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--binaries", type=int, default=10_000)
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    for name in options.checks.split(","):
        with tempfile.TemporaryDirectory() as directory:
            checks[name](Path(directory), SamplePrograms(Path(directory) / "programs"), options)


if __name__ == "__main__":
    main()
