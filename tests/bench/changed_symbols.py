"""Measures how much of a profile still matches after a Cargo version bump, and after changes to C++ signatures.

`check` scores only what a profile contains, so dropping functions would raise its figure. The overlap with a fresh
profile of the new build falls instead.
"""
import argparse
import os
import re
import shutil
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Callable

from cache import compute_digest, get_cached
from overlap import compute_overlap
from profile_match import run_check
from recipes import JOBS, WORKLOADS
from results import RESULTS, print_table, write_json
from support import PROFILER, record, run
from toolchains import CLANG

ROUNDS = 1500  # a few seconds of either program


def build_cargo_package(mangling: str, is_new: bool) -> Path:
    package = WORKLOADS / "ledger"
    environment = {**os.environ, "RUSTC_BOOTSTRAP": "1"}
    rustc_version = run("rustc", "--version").stdout
    # rustc 1.98 renamed the option.
    option = re.search(r"debug-?info-for-profiling", run("rustc", "-Zhelp", env=environment).stdout)[0]
    flags = f"-Z{option} -Zunstable-options -Csymbol-mangling-version={mangling}"

    def build(directory: Path) -> None:
        shutil.copytree(package, directory, dirs_exist_ok=True)
        if is_new:
            (directory / "Cargo.toml").write_text((package / "Cargo.toml").read_text().replace("1.0.0", "1.0.1"))
        run("cargo", "build", "--release", "--offline", f"--jobs={JOBS}", "--target-dir=target", cwd=directory,
            env={**environment, "RUSTFLAGS": flags})

    key = compute_digest(*sorted(package.rglob("*.*")), rustc_version, flags, is_new)
    return get_cached(f"builds/ledger-{key}", build) / "target/release/ledger"


def build_cxx_program(is_new: bool) -> Path:
    source = WORKLOADS / "router.cc"
    flags = [*CLANG.flags, "-std=c++17", *["-DNEW_SIGNATURES"] * is_new]
    return get_cached(f"builds/router-{compute_digest(source, CLANG.cxx, flags)}", lambda directory:
                      run(CLANG.cxx, *flags, source, "-o", directory / "router")) / "router"


CHANGES: dict[str, Callable[[bool], Path]] = {
    "Cargo version, v0 mangling": partial(build_cargo_package, "v0"),
    "Cargo version, legacy mangling": partial(build_cargo_package, "legacy"),
    "C++ signatures": build_cxx_program,
}


def read_location_counts(profile: Path) -> Counter:
    """The count of each (function, location) of an LLVM text profile, summed over the function's inline instances."""
    counts: Counter = Counter()
    inline_stack: list[str] = []
    for line in profile.read_text().splitlines():
        if body := re.match(r"( +)([\d.]+): (\d+)\b", line):
            counts[inline_stack[len(body[1]) - 1], body[2]] += int(body[3])
        elif header := re.fullmatch(r"( *)(?:[\d.]+: )?([^\s#!]+?):\d+(?::\d+)?", line):
            inline_stack[len(header[1]):] = [header[2]]
    return counts


def compute_profile_overlap(profile: Path, other_profile: Path) -> float:
    """In percent: the sum over locations of the smaller of the two profiles' shares."""
    counts, other_counts = read_location_counts(profile), read_location_counts(other_profile)
    locations = list(counts | other_counts)
    return 100 * compute_overlap([counts[key] for key in locations], [other_counts[key] for key in locations])


def record_profile(binary: Path, recording: Path) -> Path:
    record(recording, "--", binary, ROUNDS)
    return recording / f"{binary.name}.prof"


def measure_change(old_binary: Path, new_binary: Path, directory: Path) -> dict[str, dict[str, float]]:
    """A second fresh profile shows the overlap that sampling noise allows."""
    reference = record_profile(new_binary, directory / "reference")
    profiles = {"fresh": record_profile(new_binary, directory / "new"),
                "unmoved": record_profile(old_binary, directory / "old"), "target": directory / "moved.prof"}
    run(PROFILER, "export", directory / "old", "--format", "llvm", "--binary", old_binary.name, "--target", new_binary,
        "-o", profiles["target"])
    return {name: {"matches": run_check(new_binary, profile)["matches"],
                   "overlap": compute_profile_overlap(reference, profile)} for name, profile in profiles.items()}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    figures = {}
    for name, build in CHANGES.items():
        if name.startswith("Cargo") and not shutil.which("cargo"):
            print(f"Skipped, because cargo is not in PATH: {name}")
            continue
        with tempfile.TemporaryDirectory() as directory:
            figures[name] = measure_change(build(False), build(True), Path(directory))
    print_table("Share of a profile that matches the new build (target: 98%)",
                ["Change", "Profile", "Matches", "Overlap with a fresh profile"],
                [[change, name, f"{row['matches']:.1f}%", f"{row['overlap']:.1f}%"]
                 for change, rows in figures.items() for name, row in rows.items()])
    write_json(RESULTS / "changed_symbols.json", figures)


if __name__ == "__main__":
    main()
