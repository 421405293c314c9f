"""Compares `report` with `perf report`: do the shares agree, and how long does each take?

Both profilers sample the same run, so that the workload's own noise is the same for both.
"""
import argparse
import json
import math
import re
from collections import Counter
from pathlib import Path

import perf_baseline
from cache import get_cached
from inputs import CLANG_COMPILE
from programs import ENVIRONMENT, PROGRAMS, TRAINING
from resource_usage import measure_wall_time_and_peak
from results import RESULTS, print_table, write_json
from support import PROFILER, read_summary, run

OUR_FREQUENCY, PERF_FREQUENCY = 1009, 997  # Unequal, so that the two do not sample in step.
TOP = 20
PERF_ROW = re.compile(r"^ *[\d.]+% +(\d+) +\[(.)\] (\S+)", re.M)


def record_both(name: str, command: list[object], *perf_options: str) -> Path:
    def fill(directory: Path) -> None:
        run(PROFILER, "-o", directory / "ours", "-g", "-e", "cpu-clock", "-F", OUR_FREQUENCY, "--",
            *perf_baseline.make_record_command(directory / "perf.data", "cpu-clock", PERF_FREQUENCY), *perf_options,
            "--", *command, env=ENVIRONMENT, timeout=1800)
    return get_cached(f"report/{name}", fill)


def record_cpython(seconds: int) -> Path:
    program = PROGRAMS["cpython"]
    command = program.make_command(program.build(), TRAINING, program.calibrate_size(TRAINING, seconds))
    return record_both(f"cpython-{seconds}", command, "--call-graph", "dwarf")


def record_clang() -> Path:
    return record_both("clang", CLANG_COMPILE)


def read_our_counts(directory: Path, command: str) -> tuple[Counter[str], int]:
    report = json.loads(run(PROFILER, "report", directory / "ours", "--json", "--no-inline", "--comm", command).stdout)
    counts: Counter[str] = Counter()
    for function in report["functions"]:
        counts[function["linkage_name"]] += function["self"]
    return counts, report["total"]


def read_perf_counts(directory: Path) -> tuple[Counter[str], int]:
    """Leaves out the kernel's functions and code without symbols, which the two group differently."""
    text = run("perf", "report", "--input", directory / "perf.data", "--stdio", "--no-children", "--no-inline",
               "--no-demangle", "--max-stack", 0, "-g", "none", "--show-nr-samples", "--sort", "symbol").stdout
    rows = PERF_ROW.findall(text)
    counts: Counter[str] = Counter()
    for samples, mode, name in rows:
        if mode == "." and not name.startswith("0x"):
            counts[re.split(r"\.|@(?!plt)", name)[0]] += int(samples)
    return counts, sum(int(samples) for samples, _, _ in rows)


def resolve_libc_alias(directory: Path, name: str) -> str:
    """The C library exports functions under other names too. perf takes one of those, and we the source's."""
    path, = (binary["path"] for binary in read_summary(directory / "ours")["binaries"] if binary["name"] == "libc.so.6")
    symbol = re.search(rf"^(\w+) [TW] {re.escape(name)}@", run("nm", "--dynamic", path).stdout, re.M)
    return run("addr2line", "-fie", path, symbol[1]).stdout.split("\n")[-3] if symbol else name


def compare_shares(title: str, directory: Path, command: str) -> dict:
    (ours, our_total), (theirs, their_total) = read_our_counts(directory, command), read_perf_counts(directory)
    rows, errors = [], []
    for name, count in theirs.most_common(TOP):
        name = name if name in ours else resolve_libc_alias(directory, name)
        pooled = (count + ours[name]) / (our_total + their_total)
        error = math.sqrt(pooled * (1 - pooled) * (1 / our_total + 1 / their_total))
        errors.append((ours[name] / our_total - count / their_total) / error)
        rows.append([name[:60], f"{ours[name] / our_total:.2%}", f"{count / their_total:.2%}", f"{errors[-1]:+.1f}"])
    print_table(f"Self shares on {title}: {our_total} samples of ours, {their_total} of perf's",
                ["Function", "Ours", "perf", "Standard errors apart"], rows)
    figures = {"largest": max(map(abs, errors)), "rms": math.sqrt(sum(error**2 for error in errors) / len(errors))}
    print(f"\nLargest {figures['largest']:.1f}, root mean square {figures['rms']:.2f}; chance gives about 2 and 1")
    return figures


def compare_speed(directory: Path, length: int) -> dict:
    ours = [PROFILER, "report", directory / "ours", "--stdio"]
    # Resolving inlined frames, as we do and perf does by default, would make it slower still.
    theirs = ["perf", "report", "--input", directory / "perf.data", "--stdio", "--no-inline"]
    times = {
        "report": measure_wall_time_and_peak(ours, 3)[0], "report --tree": measure_wall_time_and_peak([*ours, "--tree"],
                                                                                                      3)[0],
        "perf report --stdio --no-inline": measure_wall_time_and_peak(theirs, 1)[0]}
    print_table(f"Reporting {length} s of CPython with full stacks", ["Command", "Seconds", "Times ours"],
                [[name, f"{taken:.3f}", f"{taken / times['report']:.1f}"] for name, taken in times.items()])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="of CPython to record")
    parser.add_argument("--parts", default="shares,speed", help="those to measure; none only records")
    options = parser.parse_args()
    cpython, clang = record_cpython(options.seconds), record_clang()
    parts = {"shares": lambda: {"cpython": compare_shares("CPython", cpython, "cpython"),
                                "clang": compare_shares("a clang compile", clang, "clang*")},
             "speed": lambda: compare_speed(cpython, options.seconds)}
    write_json(RESULTS / "report.json", {name: parts[name]() for name in options.parts.split(",") if name})


if __name__ == "__main__":
    main()
