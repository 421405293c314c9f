"""Measures how much of a fresh profile's gain a new release gets from the profile of an old release.

The step `build` records and compiles, and writes a plan. The step `measure` times the plan's builds on another
workload; only that step needs an idle machine. Without a step, both run. $PROFILER names the profiler to test.
"""
import argparse
import shlex
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Iterator

import gains
from gains import BASELINE, BASELINE_AGAIN, Build, Figures
from pgo import add_measure_options, make_name_list_parser
from programs import Program
from release_pairs import PAIRS, Pair
from results import RESULTS, print_table, write_json
from support import PROFILER
from variants import FEW_SAMPLES, Recorder, Settings, export

FRESH = "fresh"
UNMOVED = "unmoved"
SALVAGE_FLAGS = ("-mllvm", "-salvage-stale-profile", "-mllvm", "-salvage-unused-profile")


@dataclass(frozen=True)
class StaleVariant:
    fresh: bool = False         # whether the new release is recorded instead of the old one
    target: bool = False        # export with --target
    sources: bool = False       # export with --old-source and --new-source
    flags: tuple[str, ...] = ()  # for the compiler


VARIANTS = {
    FRESH: StaleVariant(fresh=True),
    UNMOVED: StaleVariant(),
    "salvaged": StaleVariant(flags=SALVAGE_FLAGS),
    "target": StaleVariant(target=True),
    "target-sources": StaleVariant(target=True, sources=True),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", nargs="?", choices=["build", "measure"])
    parser.add_argument("--pairs", type=make_name_list_parser(PAIRS), default=list(PAIRS),
                        help=f"some of {','.join(PAIRS)}")
    parser.add_argument("--plan", type=Path, default=RESULTS / "stale-plan.json")
    build = parser.add_argument_group("build")
    build.add_argument("--variants", type=make_name_list_parser(VARIANTS), default=list(VARIANTS),
                       help=f"some of {','.join(VARIANTS)}; {BASELINE} always runs, twice")
    build.add_argument("--keep-recordings", metavar="NAME",
                       help="record once under this name, even when the profiler has changed")
    build.add_argument("--reference-profiler", type=Path, default=PROFILER, metavar="FILE",
                       help="exports the variants without --target, so that they are not compiled again for each "
                       "change to $PROFILER")
    build.add_argument("--add", dest="added", action="append", default=[], type=shlex.split,
                       metavar="'NAME PROFILE [FLAG...]'",
                       help="one more variant, from a file; {pair} in its path is replaced")
    add_measure_options(parser, RESULTS / "stale.json")
    return parser.parse_args()


def record_program(program: Program, options: argparse.Namespace) -> Path:
    settings = Settings("cpu-clock", options.keep_recordings)
    return Recorder(FEW_SAMPLES).record_cached(program, program.build(), settings, 0)


def export_profile(pair: Pair, variant: StaleVariant, options: argparse.Namespace) -> Path:
    recording = record_program(pair.new if variant.fresh else pair.old, options)
    if not variant.target:
        return export(pair.new, recording, "llvm", profiler=options.reference_profiler)
    return export(pair.new, recording, "llvm", *pair.get_target_options(variant.sources))


def build_variants(pair_name: str, options: argparse.Namespace) -> Iterator[Build]:
    pair = PAIRS[pair_name]

    def build_variant(name: str, profile: Path, *extra_flags: str) -> Build:
        print(f"Building {pair_name}: {name}, with {profile}", file=sys.stderr)
        flags = (f"{pair.new.toolchain.sample_flag}{profile}", *extra_flags)
        return Build(name, str(pair.new.build(*flags)), flags)

    yield Build(BASELINE, str(pair.new.build()))
    yield Build(BASELINE_AGAIN, str(pair.new.build()))
    for name in options.variants:
        yield build_variant(name, export_profile(pair, VARIANTS[name], options), *VARIANTS[name].flags)
    for name, pattern, *flags in options.added:
        yield build_variant(name, Path(pattern.replace("{pair}", pair_name)).resolve(), *flags)


def format_share(figures: Figures, variant: str, origin: str) -> str:
    """The share of the way from `origin` to FRESH. It is undefined when those two differ by no more than noise."""
    if variant == BASELINE_AGAIN or FRESH not in figures or origin not in (BASELINE, *figures):
        return ""
    start = figures[origin].percent if origin in figures else 0
    distance = figures[FRESH].percent - start
    if distance <= 2 * max(figure.error for figure in figures.values()):
        return "noise"
    return f"{(figures[variant].percent - start) / distance:.0%}"


def print_pair(name: str, figures: Figures) -> None:
    print_table(f"{name}{' (held out from tuning)' * PAIRS[name].held_out}: new release's speed-up over {BASELINE}",
                ["Profile", "Gain", "Standard error", f"Way from {UNMOVED} to {FRESH}", f"Share of {FRESH}"],
                [[variant, f"{figure.percent:+.1f}%", f"{figure.error:.1f}", format_share(figures, variant, UNMOVED),
                  format_share(figures, variant, BASELINE)] for variant, figure in figures.items()])


def run_measure_step(options: argparse.Namespace) -> None:
    plan = gains.read_plan(options.plan, options.pairs)
    figures = {}
    for name, builds in plan.items():
        figures[name] = gains.measure_builds(PAIRS[name].new, builds, options.rounds, options.seconds)
        print_pair(name, figures[name])
    write_json(options.json, gains.serialize_results(plan, figures))


def main() -> None:
    options = parse_options()
    if options.step != "measure":
        write_json(options.plan, {name: list(map(asdict, build_variants(name, options))) for name in options.pairs})
    if options.step != "build":
        run_measure_step(options)


if __name__ == "__main__":
    main()
