"""Compares a shared function's branch probability in a combined profile with instrumented counts.

Two callers give the branch opposite biases. They are two binaries, or two builds with one name, and are recorded
separately. The probability is the one that clang puts into its IR.
"""
import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

from llvm_ir import compile_with_profile, get_likely_arm_probability
from recipes import WORKLOADS
from results import RESULTS, print_table, write_json
from support import PROFILER, merge, record, run
from toolchains import CLANG

LIBRARY = WORKLOADS / "shared_branch.c"
PER_MILLE = (975, 100)  # how often the branch is taken, for each caller
MAX_ERROR_POINTS = 3


@dataclass(frozen=True)
class Caller:
    mix: str
    million_calls: int
    frequency: int


SCENARIOS = {
    "20x the calls": (Caller("ARITHMETIC", 400, 1999), Caller("DIVISIONS", 20, 1999)),
    "equal calls, divisions": (Caller("ARITHMETIC", 60, 4999), Caller("DIVISIONS", 60, 4999)),
    "equal calls, cache misses": (Caller("ARITHMETIC", 30, 4999), Caller("CACHE_MISSES", 30, 4999)),
    "10x the sampling rate": (Caller("ARITHMETIC", 60, 9973), Caller("DIVISIONS", 30, 997)),
    "a tenth of the sampling rate": (Caller("ARITHMETIC", 200, 499), Caller("CACHE_MISSES", 20, 4999)),
}


def build_command(caller: Caller, per_mille: int, binary: Path, *flags: str) -> list[object]:
    binary.parent.mkdir(parents=True)
    run(CLANG.c, *CLANG.flags, *flags, f"-DMIX={caller.mix}", WORKLOADS / "shared_branch_caller.c", LIBRARY,
        "-Wl,--build-id", "-o", binary)
    return [binary, caller.million_calls * 10 ** 6, per_mille]


def measure_instrumented(callers: tuple[Caller, Caller], directory: Path) -> float:
    raw_profiles = [directory / f"{index}.profraw" for index in range(len(callers))]
    for caller, per_mille, raw_profile in zip(callers, PER_MILLE, raw_profiles):
        run(*build_command(caller, per_mille, raw_profile.with_suffix("") / "app", "-fprofile-generate"),
            env={"LLVM_PROFILE_FILE": str(raw_profile)})
    run("llvm-profdata-19", "merge", *raw_profiles, "-o", directory / "profile")
    return get_likely_arm_probability(run(CLANG.c, *CLANG.flags, f"-fprofile-use={directory}/profile", "-S",
                                          "-emit-llvm", "-o", "-", LIBRARY).stdout)


def record_and_merge(callers: tuple[Caller, Caller], names: tuple[str, str], directory: Path) -> Path:
    recordings = [directory / str(index) / "recording" for index in range(len(callers))]
    for caller, per_mille, name, recording in zip(callers, PER_MILLE, names, recordings):
        command = build_command(caller, per_mille, recording.with_name(name))
        record(recording, "--frequency", caller.frequency, "--", *command)
    merge(directory / "merged", *recordings)
    return directory / "merged"


def read_probability(profile: Path) -> float:
    return get_likely_arm_probability(compile_with_profile(CLANG.c, LIBRARY, profile).stdout)


def measure_scenario(callers: tuple[Caller, Caller], directory: Path) -> dict[str, float]:
    builds = record_and_merge(callers, ("app", "app"), directory / "builds")
    binaries = record_and_merge(callers, ("first", "second"), directory / "binaries")
    run(PROFILER, "export", binaries, "--format", "llvm", "--binary", "first", "--binary", "second", "-o",
        directory / "both.prof")
    return {"instrumented": measure_instrumented(callers, directory / "instrumented"),
            "two builds": read_probability(builds / "app.prof"),
            "two binaries": read_probability(directory / "both.prof")}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    figures = {}
    for name, callers in SCENARIOS.items():
        with tempfile.TemporaryDirectory() as directory:
            figures[name] = measure_scenario(callers, Path(directory))
    print_table(f"Probability of a shared branch, and its error in points (target: within {MAX_ERROR_POINTS})",
                ["Callers", "Instrumented", "Two builds", "Error", "Two binaries", "Error"],
                [[name, f"{row['instrumented']:.1%}",
                  *(cell for key in ("two builds", "two binaries")
                    for cell in (f"{row[key]:.1%}", f"{100 * (row[key] - row['instrumented']):+.1f}"))]
                 for name, row in figures.items()])
    write_json(RESULTS / "shared_branch.json", figures)


if __name__ == "__main__":
    main()
