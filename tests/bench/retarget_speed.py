"""Compares the time of `export --target` with a plain export's: on Perl, and on generated programs of two sizes."""
import argparse
import tempfile
from pathlib import Path

from generated_programs import FUNCTIONS_PER_FILE, make_generated_pair, make_sampling
from release_pairs import PAIRS, Pair
from resource_usage import Cost, get_best_cost, measure_cost
from results import RESULTS, print_table, write_json
from support import PROFILER
from variants import FEW_SAMPLES, Recorder, Sampling, Settings

ROUNDS = 3


def measure_exports(pair: Pair, sampling: Sampling, options: argparse.Namespace) -> dict[str, Cost]:
    recording = Recorder(sampling).record_cached(pair.old, pair.old.build(),
                                                 Settings("cpu-clock", options.keep_recordings), 0)
    kinds = {"plain": [], "target": pair.get_target_options(),
             "target-sources": pair.get_target_options(with_sources=True)}
    with tempfile.TemporaryDirectory() as directory:
        command = [PROFILER, "export", recording, "--format", "llvm", "--binary", pair.old.name, "-o",
                   Path(directory) / "profile"]
        return {kind: get_best_cost([measure_cost(command + arguments) for _ in range(ROUNDS)])
                for kind, arguments in kinds.items()}


def format_ratios(cost: Cost, reference: Cost) -> list[str]:
    return [f"{value / reference_value:.1f}x" for value, reference_value in zip(cost, reference)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10,
                        help=f"of the smaller generated program, with {FUNCTIONS_PER_FILE} functions each")
    parser.add_argument("--keep-recordings", metavar="NAME",
                        help="record once under this name, even when the profiler has changed")
    options = parser.parse_args()
    figures = {"perl": measure_exports(PAIRS["perl"], FEW_SAMPLES, options)}
    for function_count in (options.files * FUNCTIONS_PER_FILE, 10 * options.files * FUNCTIONS_PER_FILE):
        figures[f"{function_count} functions"] = measure_exports(make_generated_pair(function_count),
                                                                 make_sampling(function_count), options)
    columns = ["CPU time", "Wall time", "Memory"]
    print_table("Cost of export, and its ratio to the plain export's (target: at most 2x the time)",
                ["Program", "Export", "CPU seconds", "Wall seconds", "Peak MB", *columns],
                [[name, kind, *(f"{value:.2f}" for value in cost), *format_ratios(cost, row["plain"])]
                 for name, row in figures.items() for kind, cost in row.items()])
    _, small, large = figures.values()
    print_table("Growth at ten times the functions and samples (target: linear)", ["Export", *columns],
                [[kind, *format_ratios(large[kind], small[kind])] for kind in small])
    write_json(RESULTS / "retarget_speed.json",
               {name: {kind: cost._asdict() for kind, cost in row.items()} for name, row in figures.items()})


if __name__ == "__main__":
    main()
