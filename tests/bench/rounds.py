"""Profiles each build for the next, as production does, and follows its code size and speed. Needs root."""
import argparse
from pathlib import Path

import gains
from gains import BASELINE, BASELINE_AGAIN
from large import LAYOUT_OPTIONS, build_layouts, make_llvm_flags, read_code_size
from large_programs import CLANG_22_PROGRAMS
from pgo import add_measure_options, make_name_list_parser
from programs import Program
from results import RESULTS, print_table, write_json
from variants import (FEW_SAMPLES, INSTRUMENTED, Instrumented, NoProfile, ProfileFile, Recorder, Settings, Variant,
                      export)


def build_rounds(program: Program, options: argparse.Namespace) -> list[gains.Build]:
    settings = Settings("cpu-clock", options.keep_recordings)
    builds = [build_layouts(variant, program, settings, 0) for variant in (
        Variant(BASELINE, NoProfile()), Variant(BASELINE_AGAIN, NoProfile()),
        Variant(INSTRUMENTED, Instrumented(), make_llvm_flags(*LAYOUT_OPTIONS)))]
    profiled = builds[0]
    for index in range(options.releases):
        recording = Recorder(FEW_SAMPLES).record_cached(program, Path(profiled.binary), settings, 0)
        source = ProfileFile(str(export(program, recording, "llvm")))
        profiled = build_layouts(Variant(f"round {index + 1}", source), program, settings, 0)
        builds.append(profiled)
    return builds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=make_name_list_parser(CLANG_22_PROGRAMS), default=["lua", "perl"])
    parser.add_argument("--releases", type=int, default=4, help="the number of builds with a profile")
    parser.add_argument("--keep-recordings", metavar="NAME", help="as in pgo.py")
    add_measure_options(parser, RESULTS / "rounds.json")
    options = parser.parse_args()
    plan, figures = {name: build_rounds(CLANG_22_PROGRAMS[name], options) for name in options.programs}, {}
    for name, builds in plan.items():
        figures[name] = gains.measure_builds(CLANG_22_PROGRAMS[name], builds, options.rounds, options.seconds)
        sizes = {build.variant: read_code_size(Path(build.binary)) for build in builds}
        print_table(f"{name}: against {BASELINE}", ["Build", "Gain", "Standard error", "Code, kB", "Of instrumented"],
                    [[variant, f"{figure.percent:+.1f}%", f"{figure.error:.1f}", sizes[variant] // 1000,
                      f"{sizes[variant] / sizes[INSTRUMENTED]:.0%}"] for variant, figure in figures[name].items()])
    write_json(options.json, gains.serialize_results(plan, figures))


if __name__ == "__main__":
    main()
