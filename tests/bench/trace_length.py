"""Block overlap with callgrind after 60 s of a live target, for pairs of a frequency and a trace length. Needs root.

The samples of those 60 s are taken from a few runs of the workload, at a higher frequency. `slowdown` measures what
each pair costs.
"""
import argparse
import statistics
import tempfile
from pathlib import Path

import inference
from overlap import SIZE, compute_overlap, read_exact_counts
from programs import ENVIRONMENT, PROGRAMS, TRAINING, Program
from resource_usage import measure_cpu_seconds
from results import RESULTS, print_table, write_json
from support import read_summary, record

LIVE_SECONDS = 60
MAX_FREQUENCY = 4000
MAX_COUNT_ERROR = 0.15


def measure(program: Program, settings: list[str], round_count: int) -> list[float]:
    """The mean overlap for each setting, which is FREQUENCYxLENGTH or a sum of those."""
    binary = program.build()
    exact = read_exact_counts(program, binary)
    blocks = [block for graph in inference.read_cfgs(binary) for block in graph.blocks if block]
    true_counts = [min(exact[address] for address in block) for block in blocks]
    command = program.make_command(binary, TRAINING, SIZE)
    run_seconds = min(measure_cpu_seconds(command, environment=ENVIRONMENT) for _ in range(3))

    def append_samples(directory: Path, frequency: int, trace_length: int) -> None:
        sample_count = frequency * LIVE_SECONDS
        run_count = 1 + int(sample_count / MAX_FREQUENCY / run_seconds)
        # The timer also counts the time that the samples take.
        period = round(1e9 * run_count * run_seconds / sample_count) + 1000 * (15 + trace_length)
        record(directory, "--append", "-e", "cpu-clock", "-c", period, "--trace", trace_length, "--", "sh", "-c",
               f'for _ in $(seq {run_count}); do "$@"; done', "sh", *command, env=ENVIRONMENT)

    def measure_overlap(setting: str) -> float:
        """Repeats the recording if the machine's speed has changed its number of samples by too much."""
        nonlocal run_seconds
        parts = [tuple(map(int, part.split("x"))) for part in setting.split("+")]
        while True:
            with tempfile.TemporaryDirectory() as scratch:
                for frequency, trace_length in parts:
                    append_samples(Path(scratch), frequency, trace_length)
                excess = read_summary(scratch)["samples"]["counted"] / sum(part[0] for part in parts) / LIVE_SECONDS
                run_seconds *= excess ** 0.7
                if abs(excess - 1) < MAX_COUNT_ERROR:
                    counts = inference.infer_counts(binary, scratch).instructions
                    return compute_overlap([max(counts[address] for address in block) for block in blocks], true_counts)

    rows = [[measure_overlap(setting) for setting in settings] for _ in range(round_count)]
    return [statistics.mean(column) for column in zip(*rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=["sqlite", "lua", "zstd", "json"])
    parser.add_argument("--settings", default="199x16,67x16,58x32,46x64,32x128,35x32+73x0")
    parser.add_argument("--rounds", type=int, default=3, help="independent recordings of each program and setting")
    options = parser.parse_args()
    settings = options.settings.split(",")
    figures = {name: measure(PROGRAMS[name], settings, options.rounds) for name in options.programs}
    figures["mean"] = [statistics.mean(column) for column in zip(*figures.values())]
    print_table("Block overlap with callgrind after 60 s, by Hz x trace length", ["program", *settings],
                [[name, *(f"{overlap:.1%}" for overlap in row)] for name, row in figures.items()])
    write_json(RESULTS / "trace_length.json", {name: dict(zip(settings, row)) for name, row in figures.items()})


if __name__ == "__main__":
    main()
