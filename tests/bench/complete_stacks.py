"""The share of complete stacks in runtimes without CFI or symbols, beside `perf record -g` on the same process.

For both profilers, a stack counts as complete if it has one of ROOT_FUNCTIONS. They include functions a few frames
below the true root, since perf's frame pointers end in a C library that has none.
"""
import argparse
import bisect
import re
import tempfile
from collections import Counter
from pathlib import Path

from results import RESULTS, print_table, write_json
from support import PROFILER, ROOT, export_folded, read_summary, run

WORKLOADS = ROOT / "tests/bench/workloads/runtimes"
# Without the kernel, where an exiting thread has no user stack.
SAMPLING = ["-g", "-e", "cpu-clock:u", "-F", 997]
ROOT_FUNCTIONS = re.compile(
    r"_start|_dl_start|main|__libc_start_\w+|start_thread|clone3?|node::Start|Py_RunMain|php_execute_script|JavaMain|"
    r"thread_native_entry|Thread::call_run|runtime\.(goexit|main|mstart|mcall|morestack|rt0_go)(\.abi0)?")
JAVA_FLAGS = ["-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"]
PHP_FLAGS = ["-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=32M", "-dopcache.jit=tracing",
             "-dopcache.jit_debug=16"]
RUNTIMES = ["node", "python", "java", "php", "go"]


def prepare_command(runtime: str, options: argparse.Namespace, directory: Path) -> list[object]:
    if runtime == "java":
        run("javac", "-d", directory, WORKLOADS / "Workload.java")
    if runtime == "go":
        for name, flags in ("unstripped", "-w"), ("stripped", "-s -w"):
            run(options.go, "build", f"-ldflags={flags}", "-o", directory / name, WORKLOADS / "workload.go")
    return {"node": ["node", "--perf-basic-prof", WORKLOADS / "workload.js"],
            "python": [options.python, "-X", "perf", WORKLOADS / "workload.py"],
            "java": ["java", *JAVA_FLAGS, "-cp", directory, "Workload"],
            "php": ["php", *PHP_FLAGS, WORKLOADS / "workload.php"],
            "go": [directory / "stripped"]}[runtime]


def read_perf_stacks(directory: Path) -> Counter[tuple[str, ...]]:
    """perf has no names for stripped Go, so they come from the same program with its symbols."""
    listing = run("nm", "-n", directory / "unstripped", status=None).stdout
    symbols = [(int(address, 16), name) for address, name in re.findall(r"^(\w+) [Tt] (.+)", listing, re.M)]
    base = int(re.search(r"LOAD +\w+ (\w+)", run("readelf", "-lW", directory / "stripped").stdout)[1], 16) \
        if symbols else 0

    def get_name(address: str, name: str, path: str) -> str:
        is_go = path == str(directory / "stripped")
        return symbols[bisect.bisect(symbols, (base + int(address, 16), "~")) - 1][1] if is_go else name

    script = run("perf", "script", "--input", directory / "perf.data", "--no-inline", "--fields",
                 "comm,pid,ip,sym,dso").stdout
    stacks: Counter[tuple[str, ...]] = Counter()
    for header, frames in re.findall(r"^(\S.*)\n((?:\t.*\n)+)", script, re.M):
        command, pid = header.rsplit(None, 1)
        frames = re.findall(r"^\s+(\w+) (.*) \((.*)\)$", frames, re.M)
        if command.strip() != PROFILER.name:
            stacks[tuple(get_name(*frame) for frame in frames)] += 1
            Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    return stacks


def compute_complete_percent(stacks: dict[tuple[str, ...], int]) -> float:
    complete = sum(count for stack, count in stacks.items() if any(map(ROOT_FUNCTIONS.fullmatch, stack)))
    return 100 * complete / sum(stacks.values())


def measure_runtime(runtime: str, options: argparse.Namespace, directory: Path) -> dict[str, float]:
    command = prepare_command(runtime, options, directory)
    run("perf", "record", "--quiet", "--no-buildid-cache", "--no-bpf-event", *SAMPLING, "-o", directory / "perf.data",
        "--", PROFILER, *SAMPLING, "--trace", 0, "-o", directory / "ours",
        "--", *command, options.seconds, cwd=directory)
    summary = read_summary(directory / "ours")
    return {"samples": summary["samples"]["counted"],
            "reported": 100 * summary["stacks"]["complete"] / summary["samples"]["counted"],
            "ours": compute_complete_percent(export_folded(directory / "ours")),
            "perf": compute_complete_percent(read_perf_stacks(directory))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtimes", default=",".join(RUNTIMES))
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--python", default="python3.12", help="an executable of Python 3.12 or later")
    parser.add_argument("--go", default="go")
    options = parser.parse_args()
    figures = {}
    for runtime in options.runtimes.split(","):
        with tempfile.TemporaryDirectory() as directory:
            figures[runtime] = measure_runtime(runtime, options, Path(directory))
    print_table("Complete stacks", ["Runtime", "Samples", "summary.json", "bpfsampleprof -g", "perf record -g"],
                [[runtime, row["samples"], *(f"{row[key]:.1f}%" for key in ("reported", "ours", "perf"))]
                 for runtime, row in figures.items()])
    write_json(RESULTS / "complete_stacks.json", figures)


if __name__ == "__main__":
    main()
