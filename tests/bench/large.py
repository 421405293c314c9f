"""Compares our profiles with instrumented PGO and perf on large programs, with clang 22. Needs root.

The step `build` trains, compiles, counts taken jumps and writes a plan. The step `measure` times the plan's builds on
another workload; only that step needs an idle machine. Without a step, both run.
"""
import argparse
import re
import statistics
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Iterator, Sequence

import gains
import inference
from cache import compute_digest, get_cached
from gains import BASELINE, BASELINE_AGAIN, Build
from large_programs import CLANG_22_PROGRAMS, LARGE_PROGRAMS
from pgo import add_measure_options, make_name_list_parser
from programs import ENVIRONMENT, EVALUATION, SECONDS_FILE, THIN_LTO, Program
from results import RESULTS, print_table, write_json
from support import run
from variants import (INSTRUMENTED, BoltInstrumentation, Instrumented, LiveRecorder, NoProfile, Perf, Sampling,
                      Settings, Variant)

LIVE = LiveRecorder(Sampling(frequency=0, seconds=60))
LIVE_BINARY = replace(LIVE, format="llvm-binary")
PERF_SECONDS = 6
LAYOUT_COUNT = 10
CALLGRIND_SIZE = 2


def make_llvm_flags(*options: str) -> tuple[str, ...]:
    return tuple(word for option in options for word in ("-mllvm", option))


def make_lto_flags(*options: str) -> tuple[str, ...]:
    """For the code generation at the link too."""
    return (*make_llvm_flags(*options), *(f"-Wl,-mllvm,{option}" for option in options))


# What clang turns on by itself for our profiles.
LAYOUT_OPTIONS = ("-enable-ext-tsp-block-placement", "-use-iterative-bfi-inference")
FLOW_SENSITIVE = make_llvm_flags("-enable-fs-discriminator", "-improved-fs-discriminator")
PROBES = ("-fpseudo-probe-for-profiling",)
INSTRUMENTED_LTO = Variant("instrumented-lto", Instrumented(), make_lto_flags(*LAYOUT_OPTIONS),
                           common_flags=(THIN_LTO,))
OURS_LTO = Variant("ours-probes-lto", LIVE, common_flags=(*PROBES, THIN_LTO))
VARIANTS = {variant.name: variant for variant in (
    Variant(INSTRUMENTED, Instrumented(), make_llvm_flags(*LAYOUT_OPTIONS)),
    Variant("perf", NoProfile()),  # See match_sample_count().
    Variant("ours", LIVE, repeated=True),
    Variant("ours-overwrite", LIVE, make_llvm_flags("-overwrite-existing-weights")),
    Variant("ours-binary", LIVE_BINARY),
    Variant("ours-probes", LIVE, repeated=True, common_flags=PROBES),
    Variant("ours-flow-sensitive", LIVE_BINARY, common_flags=FLOW_SENSITIVE),
    Variant("ours-split", LIVE_BINARY, ("-fsplit-machine-functions",), common_flags=FLOW_SENSITIVE),
    INSTRUMENTED_LTO,
    replace(INSTRUMENTED_LTO, name="instrumented-lto-bolt", bolt=BoltInstrumentation()),
    OURS_LTO,
    replace(OURS_LTO, name="ours-probes-lto-bolt", bolt=LIVE),
)}


def match_sample_count(variant: Variant, program: Program, settings: Settings) -> Variant:
    """perf gets as many samples in the program as we do."""
    def make_perf(frequency: float) -> Perf:
        return Perf(Sampling(round(frequency), PERF_SECONDS))

    trial_frequency = 1000
    expected, actual = (source.profile(program, settings, 0).samples for source in (LIVE, make_perf(trial_frequency)))
    return replace(variant, source=make_perf(trial_frequency * expected / actual))


def build_layouts(variant: Variant, program: Program, settings: Settings, repeat: int) -> Build:
    """Where code lies changes its speed by several percent, so the linker pads it at random. BOLT would undo that."""
    binary, profile = variant.build(program, settings, repeat)
    layouts = [variant.build(program, settings, repeat, [f"-Wl,--randomize-section-padding={seed}"])[0]
               for seed in range(0 if variant.bolt else LAYOUT_COUNT)]
    return Build(variant.name, str(binary), profile.flags, profile.samples, list(map(str, layouts)))


def build_variants(program: Program, options: argparse.Namespace) -> Iterator[Build]:
    settings = Settings("cpu-clock", options.keep_recordings)
    for variant in (Variant(BASELINE, NoProfile()), Variant(BASELINE_AGAIN, NoProfile()),
                    *map(VARIANTS.__getitem__, options.variants)):
        if variant.name == "perf":
            variant = match_sample_count(variant, program, settings)
        for repeat in range(options.profiles if variant.repeated else 1):
            print(f"Building {program.name}: {variant.name}", file=sys.stderr)
            build = build_layouts(variant, program, settings, repeat)
            count_taken_jumps(program, Path(build.binary))
            yield build


def count_taken_jumps(program: Program, binary: Path) -> int:
    def fill(directory: Path) -> None:
        inference.run_callgrind(program.make_command(binary, EVALUATION, CALLGRIND_SIZE), directory, env=ENVIRONMENT,
                                timeout=1800)

    key = compute_digest(binary, program.get_workload_key(EVALUATION, CALLGRIND_SIZE))
    return inference.read_taken_jumps(get_cached(f"callgrind/{program.name}-{key}", fill), program.name).total()


def read_code_size(binary: Path) -> int:
    """Without the original code that BOLT leaves in the file."""
    return sum(map(int, re.findall(r"^\.text\S* +(\d+)", run("size", "-A", binary).stdout, re.M)))


def print_program(program: Program, builds: Sequence[Build], figures: gains.Figures) -> None:
    """Each cell is the median of a variant's profiles."""
    binaries = {build.variant: [Path(other.binary) for other in builds if other.variant == build.variant]
                for build in builds}
    jumps = {variant: statistics.median(count_taken_jumps(program, binary) for binary in own)
             for variant, own in binaries.items()}
    percents = {variant: figure.percent for variant, figure in figures.items()}
    saved_jumps = {variant: jumps[BASELINE] - count for variant, count in jumps.items()}
    rows = []
    for variant, figure in figures.items():
        seconds = [float(path.read_text()) for binary in binaries[variant]
                   if (path := binary.with_name(SECONDS_FILE)).exists()]
        rows.append([variant, f"{figure.percent:+.1f}%", f"{figure.error:.1f}", gains.format_share(percents, variant),
                     " ".join(f"{percent:+.1f}" for percent in figure.each) if figure.each[1:] else "",
                     f"{jumps[variant] / 1e6:.1f}", gains.format_share(saved_jumps, variant),
                     round(statistics.median(map(read_code_size, binaries[variant])) / 1000),
                     round(statistics.median(seconds)) if seconds else "", figure.samples or ""])
    print_table(f"{program.name}{' (held out from tuning)' * program.held_out}: against {BASELINE}",
                ["Build", "Gain", "Standard error", "Share of instrumented", "Each profile", "Taken jumps, millions",
                 "Share of instrumented reduction", "Code, kB", "Build, CPU seconds", "Samples"], rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", nargs="?", choices=["build", "measure"])
    parser.add_argument("--programs", type=make_name_list_parser(CLANG_22_PROGRAMS), default=list(LARGE_PROGRAMS))
    parser.add_argument("--plan", type=Path, default=RESULTS / "large-plan.json")
    build = parser.add_argument_group("build")
    build.add_argument("--variants", type=make_name_list_parser(VARIANTS), default=list(VARIANTS),
                       help=f"some of {','.join(VARIANTS)}")
    build.add_argument("--profiles", type=int, default=3, help="independent ones for the variants ours and ours-probes")
    build.add_argument("--keep-recordings", metavar="NAME", help="as in pgo.py")
    add_measure_options(parser, RESULTS / "large.json")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.step != "measure":
        write_json(options.plan, {name: list(map(asdict, build_variants(CLANG_22_PROGRAMS[name], options)))
                                  for name in options.programs})
    if options.step != "build":
        plan, figures = gains.read_plan(options.plan, options.programs), {}
        for name, builds in plan.items():
            figures[name] = gains.measure_builds(CLANG_22_PROGRAMS[name], builds, options.rounds, options.seconds)
            print_program(CLANG_22_PROGRAMS[name], builds, figures[name])
        write_json(options.json, gains.serialize_results(plan, figures))


if __name__ == "__main__":
    main()
