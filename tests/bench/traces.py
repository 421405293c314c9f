"""How long traces are, why they end, and how many differ from single-stepping the real program."""
import argparse
import json
import sys

from programs import ENVIRONMENT, PROGRAMS, TRAINING
from results import RESULTS, print_table, write_json
from support import ROOT, TOOLS, run

BRANCHES = 32
COMPILER = ["clang++-19", "-O2", "-S", "-o", "-", ROOT / "tests/bench/workloads/json_driver.cc"]


def get_command(name: str, samples: int) -> list[object]:
    if name == "clang":
        return COMPILER
    program = PROGRAMS[name]
    return program.make_command(program.build(), TRAINING, program.calibrate_size(TRAINING, samples / 5000))


def check(name: str, samples: int) -> dict:
    result = run(TOOLS / "trace_check", samples, BRANCHES, *get_command(name, samples), env=ENVIRONMENT, timeout=None)
    sys.stderr.write(result.stderr)
    return json.loads(result.stdout)


def format_early_ends(totals: dict) -> str:
    shares = {name: count / totals["traces"] for name, count in totals["ends"].items() if name != "length"}
    return ", ".join(f"{name} {share:.1%}" for name, share in shares.items() if share >= 0.005)


def print_figures(what: str, figures: dict) -> None:
    print_table(f"{what} of up to {BRANCHES} taken branches, beside single-stepping",
                ["Program", "Traces", "Wrong path", "Wrong register", "Branches", "Instructions", "Early ends"],
                [[name, totals["traces"], totals["wrong_paths"], totals["wrong_values"],
                  f"{totals['branches'] / totals['traces']:.1f}", f"{totals['instructions'] / totals['traces']:.0f}",
                  format_early_ends(totals)] for name, totals in figures.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", default="clang,cpython,sqlite,lua,zstd")
    parser.add_argument("--samples", type=int, default=10_000, help="for each program")
    options = parser.parse_args()
    figures = {name: check(name, options.samples) for name in options.programs.split(",")}
    print_figures("Traces", figures)
    write_json(RESULTS / "traces.json", figures)


if __name__ == "__main__":
    main()
