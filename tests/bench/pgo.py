"""Measures how much faster real programs get when they are rebuilt with each kind of profile.

The step `build` trains and compiles, and writes a plan. The step `measure` times the plan's builds on
another workload; only that step needs an idle machine. Without a step, both run.
"""
import argparse
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Callable, Iterable, Iterator

import gains
from gains import BASELINE, BASELINE_AGAIN, Build
from programs import ALL_PROGRAMS, Program
from results import RESULTS, write_json
from toolchains import CLANG
from variants import FEW_SAMPLES, GCC_VARIANTS, VARIANTS, Recorder, ProfileFile, Settings, Variant

SENSITIVE_PROGRAM = "cpython"


def make_name_list_parser(known: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name for name in text.split(",") if name]
        if not set(names) <= set(known):
            raise argparse.ArgumentTypeError(f"choose among {','.join(known)}")
        return names

    return parse


def parse_added_build(text: str) -> Variant:
    name, profile, *flags = shlex.split(text)
    return VARIANTS.get(profile, Variant(name, ProfileFile(profile))).derive(name, tuple(flags))


def parse_added_recording(text: str) -> Variant:
    name, *options = shlex.split(text)
    return Variant(name, Recorder(FEW_SAMPLES, tuple(options)), repeated=True)


def parse_round_count(text: str) -> int:
    if int(text) < 2:
        raise argparse.ArgumentTypeError("an error estimate needs at least 2 rounds")
    return int(text)


def add_measure_options(parser: argparse.ArgumentParser, json_path: Path) -> None:
    measure = parser.add_argument_group("measure")
    measure.add_argument("--rounds", type=parse_round_count, default=20)
    measure.add_argument("--seconds", type=float, default=0.3, help="of one build in one round")
    measure.add_argument("--json", type=Path, default=json_path)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", nargs="?", choices=["build", "measure"])
    parser.add_argument("--programs", type=make_name_list_parser(ALL_PROGRAMS), default=list(ALL_PROGRAMS),
                        help=f"some of {','.join(ALL_PROGRAMS)}; $NEWEST_GCC adds cpython-newest-gcc")
    parser.add_argument("--plan", type=Path, default=RESULTS / "pgo-plan.json")
    build = parser.add_argument_group("build")
    build.add_argument("--variants", type=make_name_list_parser(VARIANTS), default=list(VARIANTS),
                       help=f"some of {','.join(VARIANTS)}; {BASELINE} always runs, twice")
    build.add_argument("--profiles", type=int, default=3, help=f"independent ones for {SENSITIVE_PROGRAM}")
    build.add_argument("--event", default="cpu-clock", help="for both profilers")
    build.add_argument("--keep-recordings", metavar="NAME",
                       help="record once under this name; after that only export and rebuild, even when "
                       "the profiler has changed")
    build.add_argument("--add", dest="added", action="append", default=[], type=parse_added_build,
                       metavar="'NAME PROFILE [FLAG...]'",
                       help="one more variant; PROFILE is a file ({program} is replaced) or a variant")
    build.add_argument("--add-recording", dest="added", action="append", type=parse_added_recording,
                       metavar="'NAME OPTION...'", help="one more variant: ours, recorded with these options")
    add_measure_options(parser, RESULTS / "pgo.json")
    return parser.parse_args()


def build_variants(program: Program, options: argparse.Namespace) -> Iterator[Build]:
    settings = Settings(options.event, options.keep_recordings)
    sensitive = program.name == SENSITIVE_PROGRAM
    yield Build(BASELINE, str(program.build()))
    yield Build(BASELINE_AGAIN, str(program.build()))
    names = [name for name in options.variants if program.toolchain == CLANG or name in GCC_VARIANTS]
    for variant in [VARIANTS[name] for name in names] + options.added:
        if variant.sensitive_only and not sensitive:
            continue
        for repeat in range(options.profiles if variant.repeated and sensitive else 1):
            print(f"Building {program.name}: {variant.name}", file=sys.stderr)
            binary, profile = variant.build(program, settings, repeat)
            yield Build(variant.name, str(binary), profile.flags, profile.samples)


def run_build_step(options: argparse.Namespace) -> None:
    write_json(options.plan, {name: [asdict(build) for build in build_variants(ALL_PROGRAMS[name], options)]
                              for name in options.programs})


def run_measure_step(options: argparse.Namespace) -> None:
    plan = gains.read_plan(options.plan, options.programs)
    figures = {}
    for name, builds in plan.items():
        figures[name] = gains.measure_builds(ALL_PROGRAMS[name], builds, options.rounds, options.seconds)
        gains.print_program(name, figures[name])
    gains.print_summary(figures)
    write_json(options.json, {**gains.serialize_results(plan, figures),
                              "geometric_means": gains.compute_group_means(figures)})


def main() -> None:
    options = parse_options()
    if options.step != "measure":
        run_build_step(options)
    if options.step != "build":
        run_measure_step(options)


if __name__ == "__main__":
    main()
