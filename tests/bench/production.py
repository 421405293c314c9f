"""Measures symbolization of short-lived binaries, complete stacks, and the profiler's own CPU and memory."""
import argparse
import glob
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from attached_profiling import (create_temporary_cgroup, make_profiler_command, read_cpu_nanoseconds, read_memory_bytes,
                                start_sampling)
from containers import prepare_container
from many_binaries import make_distinct_programs
from programs import ENVIRONMENT, PROGRAMS, TRAINING
from recipes import WORKLOADS
from results import RESULTS, print_table, write_json
from runners import Host, RecordResult, copy_with_libraries
from support import record, run

BINARIES = 1000
LIBRARY_DIRECTORIES = ("/usr", "/lib", "/lib64")


def measure_symbolized_share(host: Host, scratch: Path) -> float:
    """The share of the samples in the short binaries that got a function's name. Lost ones count against it."""
    image = scratch / "image"
    image.mkdir()
    make_distinct_programs(image / "stock", BINARIES)
    copy_with_libraries(image, [image / "stock/app0"])
    script = f"for i in $(seq 0 {BINARIES - 1}); do cp /stock/app$i /tmp; /tmp/app$i 5; rm /tmp/app$i; done"
    recorded = host.record_with_script(prepare_container(script) + f"""
        cp -a {image}/stock {image}/lib* $work/image/
        mkdir $cgroup
        container_cgroup=${{cgroup#$cgroups}}/container
        start -e cpu-clock -F 1000 --cgroup $cgroup
        run_container
        finish
    """)
    short = ("app", "[unknown]")
    total = sum(binary["samples"] for binary in recorded.summary["binaries"] if binary["name"].startswith(short))
    unnamed = sum(count for stack, count in recorded.stacks.items()
                  if any(frame.startswith(("[app", "[unknown]")) for frame in stack[-2:]))
    return (total - unnamed) / (total + recorded.lost_count)


def get_complete_share(recorded: RecordResult) -> float:
    print(recorded.summary["stacks"], flush=True)
    return recorded.summary["stacks"]["complete"] / recorded.summary["samples"]["taken"]


def measure_complete_share(host: Host, directory: Path, command: list[str]) -> float:
    record(directory, "-g", "--", *command, env=ENVIRONMENT)
    return get_complete_share(host.load(directory))


@contextmanager
def start_postgres(host: Host, scratch: Path) -> Iterator[Path]:
    """Yields the cgroup of a container in which PostgreSQL serves pgbench, over a Unix socket only."""
    tools = max(glob.glob("/usr/lib/postgresql/*/bin"))
    script = f"""set -e; export PGHOST=/tmp PGDATABASE=postgres
        {tools}/initdb -D /tmp/data; {tools}/pg_ctl -D /tmp/data -o "-k /tmp -h ''" -w start
        {tools}/pgbench -i -s 5; exec {tools}/pgbench -c 4 -T 3000"""
    with create_temporary_cgroup() as cgroup:
        container = host.start_script(prepare_container(script, LIBRARY_DIRECTORIES) + f"""
            mkdir $work/image/etc
            echo postgres:x:1234:1234::/tmp:/bin/sh > $work/image/etc/passwd
            container_cgroup=/{cgroup.name}/container
            run_container > {scratch}/postgres.log 2>&1
        """)
        while "starting vacuum" not in run("cat", scratch / "postgres.log", status=None).stdout:
            if container.poll() is not None:
                raise SystemExit((scratch / "postgres.log").read_text())
            time.sleep(0.5)
        yield cgroup
    container.wait()


def measure_profiler_usage(cgroup: Path, directory: Path, seconds: float) -> tuple[float, float]:
    """With all defaults: the share of one core, and the peak memory."""
    with start_sampling(make_profiler_command(cgroup, directory)) as profiler:
        time.sleep(3)
        began, before, memory = time.monotonic(), read_cpu_nanoseconds(profiler.pid), 0
        while time.monotonic() < began + seconds:
            time.sleep(1)
            memory = max(memory, read_memory_bytes(profiler.pid))
        return (read_cpu_nanoseconds(profiler.pid) - before) / 1e9 / (time.monotonic() - began), memory


def measure(scratch: Path, seconds: float) -> dict[str, float]:
    host, python = Host(scratch), PROGRAMS["cpython"]
    compile_json = ["clang++-19", "-O2", "-c", str(next(WORKLOADS.glob("json*.cc"))), "-o", "/dev/null"]
    figures = {
        "short": measure_symbolized_share(host, scratch),
        "clang": measure_complete_share(host, scratch / "clang", compile_json),
        "cpython": measure_complete_share(host, scratch / "cpython", python.make_command(python.build(), TRAINING, 50)),
    }
    with start_postgres(host, scratch) as cgroup:
        subprocess.run(make_profiler_command(cgroup, scratch / "postgres", "-g", "-F", "999", "-d", "8"), check=True,
                       stderr=subprocess.DEVNULL)
        figures["postgres"] = get_complete_share(host.load(scratch / "postgres"))
        figures["cpu"], figures["memory"] = measure_profiler_usage(cgroup, scratch / "postgres", seconds)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=130, help="to measure the profiler's CPU and memory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        figures = measure(Path(scratch), options.seconds)
    print_table("Production", ["Figure", "Measured", "Target"], [
        [f"Samples resolved, {BINARIES} deleted 5 ms binaries", f"{figures['short']:.2%}", "99.5%"],
        *([f"Stacks that reach the root, {name}", f"{figures[name]:.2%}", "99.5%"]
          for name in ("clang", "cpython", "postgres")),
        ["The profiler's own CPU, of one core", f"{figures['cpu']:.3%}", "0.1%"],
        ["RSS and BPF maps, MB", f"{figures['memory'] / 1e6:.1f}", "64"],
    ])
    write_json(RESULTS / "production.json", figures)


if __name__ == "__main__":
    main()
