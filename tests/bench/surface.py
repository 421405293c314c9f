"""Times each command, view and format on a small input, on a large one, and on ten times that.

The inputs are generated on the first run, which takes about 15 minutes, and then cached.
"""
import argparse
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import surface_imports
import surface_programs
import surface_recordings
from cache import compute_digest
from resource_usage import Cost, get_best_cost, measure_cost
from results import RESULTS, print_table, write_json
from support import PROFILER
from surface_command import Command

DIMENSIONS = [*surface_recordings.DIMENSIONS, *surface_programs.DIMENSIONS, *surface_imports.DIMENSIONS]
MAX_GROWTH = 12
MIN_ROW_SECONDS = 1


class Measurement(NamedTuple):
    cost: Cost
    output_digest: str


Series = list[list[Measurement]]  # the runs at each size


def run_once(profiler: Path, command: Command, hashes_output: bool) -> Measurement:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        words = command.prepare(profiler, directory)
        cost = measure_cost(["env", "-C", directory, *words], directory / "stdout", command.environment)
        outputs = sorted(path for path in directory.rglob("*") if path.is_file()) if hashes_output else []
        return Measurement(cost, compute_digest(*outputs))


def compute_growth(costs: list[Cost]) -> float:
    return costs[-1].cpu_seconds / costs[-2].cpu_seconds


def get_best_costs(series: Series) -> list[Cost]:
    return [get_best_cost([run.cost for run in runs]) for runs in series]


def measure_row(profilers: list[Path], commands: list[Command], max_rounds: int) -> list[Series]:
    """Returns a series for each profiler. A round runs every size, so that all see the same load of the machine."""
    row: list[Series] = [[[] for _ in commands] for _ in profilers]
    for _ in range(max_rounds):
        for size_index, command in enumerate(commands):
            for profiler, series in zip(profilers, row):
                series[size_index].append(run_once(profiler, command, len(profilers) > 1))
        seconds = sum(run.cost.cpu_seconds for runs in row[0] for run in runs)
        if seconds >= MIN_ROW_SECONDS and compute_growth(get_best_costs(row[0])) <= MAX_GROWTH:
            break
    return row


def format_row(name: str, ours: Series, *baselines: Series) -> list[str]:
    costs = get_best_costs(ours)
    cells = [name, *(f"{cost.cpu_seconds:.2f}" for cost in costs), f"{compute_growth(costs):.1f}",
             f"{costs[-1].wall_seconds:.2f}", f"{costs[-1].peak_megabytes:.0f}"]
    for baseline in baselines:
        costs = get_best_costs(baseline)
        is_equal = all(left[0].output_digest == right[0].output_digest for left, right in zip(ours, baseline))
        cells += [f"{costs[-1].cpu_seconds:.2f}", f"{compute_growth(costs):.1f}", "yes" if is_equal else "no"]
    return cells


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimensions", type=re.compile, default="", metavar="REGEX",
                        help="; ".join(dimension.name for dimension in DIMENSIONS))
    parser.add_argument("--commands", type=re.compile, default="", metavar="REGEX", help="of the rows to measure")
    parser.add_argument("--rounds", type=int, default=2,
                        help=f"at most; a row is repeated while it has taken under {MIN_ROW_SECONDS} s or its growth "
                             f"is over {MAX_GROWTH}")
    parser.add_argument("--baseline", type=lambda path: Path(path).resolve(), metavar="PROFILER",
                        help="also run this build, and compare its outputs")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    profilers = [PROFILER, *filter(None, [options.baseline])]
    figures = {}
    for dimension in (dimension for dimension in DIMENSIONS if options.dimensions.search(dimension.name)):
        with dimension.open_commands() as commands_by_size:
            os.sync()  # Otherwise the first fsync() of a command waits for the generated inputs.
            rows = {name: measure_row(profilers, [commands[name] for commands in commands_by_size], options.rounds)
                    for name in commands_by_size[0] if options.commands.search(name)}
        print_table(f"{dimension.name}: CPU seconds",
                    ["", *(f"{size:,}" for size in dimension.sizes), "Growth", "Elapsed", "MB",
                     *(["Baseline", "Its growth", "Same output"] if options.baseline else [])],
                    [format_row(name, *row) for name, row in rows.items()])
        figures.update({f"{dimension.name}: {name}": get_best_costs(row[0]) for name, row in rows.items()})
    print(f"\nGrowth over {MAX_GROWTH}:")
    for name, costs in figures.items():
        if compute_growth(costs) > MAX_GROWTH:
            print(f"  {compute_growth(costs):5.1f}  {name}")
    write_json(RESULTS / "surface.json", {name: [cost._asdict() for cost in costs] for name, costs in figures.items()})


if __name__ == "__main__":
    main()
