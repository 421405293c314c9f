"""How close the estimated execution counts are to callgrind's exact ones. Needs root.

Block overlap is the sum over basic blocks of min(estimated share, true share).
"""
import argparse
import statistics
from collections import Counter
from pathlib import Path

import inference
from branch_samples import COUNTERS, estimate_latencies, read_paths, simulate_counter
from cache import compute_digest, get_cached
from programs import ENVIRONMENT, PROGRAMS, TRAINING, Program
from resource_usage import measure_cpu_seconds
from results import RESULTS, print_table, write_json
from support import PROFILER, record

SIZE = 4  # Small enough for callgrind. A recording repeats the very same command.
FREQUENCY = 1999
TARGETS = {"raw samples": "", "inferred from timer": "75%", "inferred from branches": "95%",
           "inferred from traces": "88%"}
PAIRED_TARGETS = {"inferred from traces": "", **dict.fromkeys(COUNTERS, ""), "no skid": "96%", "skid 0-30": "96%",
                  "measures time": ""}


def read_exact_counts(program: Program, binary: Path) -> Counter:
    def fill(directory: Path) -> None:
        inference.run_callgrind(program.make_command(binary, TRAINING, SIZE), directory, env=ENVIRONMENT, timeout=1800)

    key = compute_digest(binary, program.get_workload_key(TRAINING, SIZE))
    return inference.read_callgrind(get_cached(f"callgrind/{program.name}-{key}", fill), program.name)


def record_samples(program: Program, binary: Path, samples: int, index: int, *options: str) -> Path:
    def fill(directory: Path) -> None:
        command = program.make_command(binary, TRAINING, SIZE)
        seconds = min(measure_cpu_seconds(command, environment=ENVIRONMENT) for _ in range(2))
        repeats = max(1, round(samples / FREQUENCY / seconds))
        record(directory / "output", "-e", "cpu-clock", "-F", FREQUENCY, *options, "--", "sh", "-c",
               f'for _ in $(seq {repeats}); do "$@"; done', "sh", *command, env=ENVIRONMENT)

    key = compute_digest(binary, PROFILER, program.get_workload_key(TRAINING, SIZE), samples, index, *options)
    return get_cached(f"overlap/{program.name}-{key}", fill) / "output"


def format_samples(kind: str, samples: Counter) -> list[str]:
    return [inference.format_observation(kind, count, address) for address, count in samples.items() if address >= 0]


def compute_overlap(estimated: list[float], true: list[float]) -> float:
    estimated_total, true_total = sum(estimated), sum(true)
    return sum(min(one / estimated_total, other / true_total) for one, other in zip(estimated, true))


def measure(program: Program, options: argparse.Namespace) -> dict[str, float]:
    """The median of each column of both tables, and of the samples in the binary."""
    binary = program.build()
    exact, graphs = read_exact_counts(program, binary), inference.read_cfgs(binary)
    blocks = [block for graph in graphs for block in graph.blocks if block]
    # callgrind counts each iteration of a string instruction.
    true = [min(exact[address] for address in block) for block in blocks]

    def score(counts: Counter) -> float:
        """A compiler gives a block the largest count among its instructions."""
        return compute_overlap([max(counts[address] for address in block) for block in blocks], true)

    paths, rows = read_paths(program, binary, SIZE), []
    trace_options = ["--trace", options.trace] if options.trace else []
    for index in range(options.rounds):
        timer = inference.infer_counts(binary, record_samples(program, binary, options.samples, index, "--trace", "0"))
        recording = record_samples(program, binary, options.samples, index, *trace_options)
        traces = inference.infer_counts(binary, recording)
        latencies = estimate_latencies(timer.samples, exact)
        counters = {name: simulate_counter(name, paths, options.branch_samples or options.samples, latencies, index)
                    for name in COUNTERS}
        counters["measures time"] = timer.samples
        branches = inference.infer_counts(binary, "branches", format_samples("sample", counters["no skid"]))
        figures = map(score, (timer.samples, timer.instructions, branches.instructions, traces.instructions))
        rows.append({**dict(zip(TARGETS, figures)), "samples": sum(traces.samples.values())})
        for name, samples in counters.items():
            paired = inference.infer_counts(binary, recording, format_samples("branch", samples))
            rows[-1][name] = score(paired.instructions)
    return {column: statistics.median(row[column] for row in rows) for column in rows[0]}


def print_overlaps(title: str, measured: dict[str, dict[str, float]], targets: dict[str, str]) -> None:
    rows = [[name + " (held out)" * PROGRAMS[name].held_out, *(f"{figures[column]:.1%}" for column in targets),
             round(figures["samples"])] for name, figures in measured.items()]
    means = [f"{statistics.mean(figures[column] for figures in measured.values()):.1%}" for column in targets]
    print_table(title, ["program", *targets, "samples"],
                [*rows, ["mean", *means, ""], ["target", *targets.values(), ""]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=["sqlite", "lua", "zstd", "json"])
    parser.add_argument("--samples", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3, help="independent recordings of each program")
    parser.add_argument("--branch-samples", type=int, help="of the simulated counter (default: --samples)")
    parser.add_argument("--trace", help="the trace length (default: the profiler's)")
    options = parser.parse_args()
    measured = {name: measure(PROGRAMS[name], options) for name in options.programs}
    print_overlaps("Block overlap with callgrind", measured, TARGETS)
    print_overlaps("Traces with the samples of a simulated branch counter", measured, PAIRED_TARGETS)
    write_json(RESULTS / "overlap.json", measured)


if __name__ == "__main__":
    main()
