"""Measures what profiling SQLite costs outside the kernel, beside perf: bytes moved, and the profiler's CPU.

The CPU is that of the profiler and its workers, from its start to the written profile. What runs in the
sampling interrupt is charged to the target, for either profiler, and is not counted here.
"""
import argparse
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Callable, Sequence

import perf_baseline
from programs import ENVIRONMENT, PROGRAMS, TRAINING
from resource_usage import measure_cpu_seconds
from results import RESULTS, print_table, write_json
from support import PROFILER, read_summary

SQLITE = PROGRAMS["sqlite"]
EVENT = "cpu-clock"
REFERENCE = "perf, DWARF stacks"


@dataclass(frozen=True)
class Footprint:
    samples: int  # in SQLite's own code
    bytes_from_kernel: int
    cpu_seconds: float


@dataclass(frozen=True)
class Target:
    attached: bool  # by PID; otherwise the profiler starts it
    frequency: int  # for perf: bpfsampleprof's default for a command, or a usual one for a live target
    seconds: float

    def make_command(self, seconds: float) -> list[str]:
        return SQLITE.make_command(SQLITE.build(), TRAINING, SQLITE.calibrate_size(TRAINING, seconds))

    def profile(self, profiler: Sequence[object], time_limit: Sequence[object], scratch: Path) -> float:
        """Runs the profiler on this target, and gives the CPU that it took itself."""
        if self.attached:
            with subprocess.Popen(self.make_command(2 * self.seconds + 10), stdout=subprocess.DEVNULL,
                                  env=ENVIRONMENT) as target:
                try:
                    return measure_cpu_seconds([*profiler, "--pid", target.pid, *time_limit])
                finally:
                    target.kill()
        # The profiler's usage includes its child's, so SQLite ends by saving its own, in nanoseconds.
        statistics = scratch / "schedstat"
        command = [*self.make_command(self.seconds), f".shell cat /proc/$PPID/schedstat > {statistics}"]
        total = measure_cpu_seconds([*profiler, "--", *command], environment=ENVIRONMENT)
        return total - int(statistics.read_text().split()[0]) / 1e9


Profiler = Callable[[Target, Path], Footprint]


def make_perf_profiler(*options: str) -> Profiler:
    def measure(target: Target, scratch: Path) -> Footprint:
        data = scratch / "perf.data"
        seconds = target.profile([*perf_baseline.make_record_command(data, EVENT, target.frequency), *options],
                                 ["--", "sleep", target.seconds], scratch)
        conversion = perf_baseline.convert(data, SQLITE.build(), scratch / "profile")
        return Footprint(conversion.samples, perf_baseline.read_data_size(data), seconds + conversion.cpu_seconds)

    return measure


def make_our_profiler(*options: str) -> Profiler:
    def measure(target: Target, scratch: Path) -> Footprint:
        directory = scratch / "output"
        seconds = target.profile([PROFILER, "-o", directory, "--event", EVENT, *options],
                                 ["--duration", target.seconds], scratch)
        figures = read_summary(directory)
        binary = next(row for row in figures["binaries"] if row["name"] == SQLITE.name)
        if not binary["profile"]:
            raise SystemExit("bpfsampleprof wrote no profile for SQLite")
        return Footprint(binary["samples"], figures["bytes_from_kernel"], seconds)

    return measure


PROFILERS = {
    REFERENCE: make_perf_profiler("--call-graph", "dwarf"),
    "perf, no stacks": make_perf_profiler(),
    "ours, --trace 0": make_our_profiler("--trace", "0"),
    "ours": make_our_profiler(),
}


def compare(target: Target, jobs: int) -> dict[str, Footprint]:
    def measure(profiler: Profiler) -> Footprint:
        with tempfile.TemporaryDirectory() as scratch:
            return profiler(target, Path(scratch))

    with ThreadPoolExecutor(jobs) as pool:
        return dict(zip(PROFILERS, pool.map(measure, PROFILERS.values())))


def print_comparison(title: str, footprints: dict[str, Footprint]) -> None:
    reference = footprints[REFERENCE]
    print_table(title, ["Profiler", "Samples", "Bytes from the kernel", "Fewer (aim: 100x)", "Profiler CPU",
                        "Less (aim: 5x)"],
                [[name, item.samples, f"{item.bytes_from_kernel:,}",
                  f"{reference.bytes_from_kernel / item.bytes_from_kernel:.0f}x", f"{item.cpu_seconds:.2f} s",
                  f"{reference.cpu_seconds / item.cpu_seconds:.1f}x"] for name, item in footprints.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of each recording")
    parser.add_argument("--jobs", type=int, default=1, choices=range(1, len(os.sched_getaffinity(0)) + 1),
                        metavar="N", help="recordings at a time; more than one disturbs the CPU figures")
    parser.add_argument("--json", type=Path, default=RESULTS / "footprint.json")
    options = parser.parse_args()
    targets = {"--pid": Target(True, 199, options.seconds), "a command": Target(False, 1999, options.seconds)}
    figures = {}
    for name, target in targets.items():
        footprints = compare(target, options.jobs)
        print_comparison(f"{target.seconds:g} s of SQLite as {name}, perf at {target.frequency} Hz", footprints)
        figures[name] = {profiler: asdict(item) for profiler, item in footprints.items()}
    write_json(options.json, figures)


if __name__ == "__main__":
    main()
