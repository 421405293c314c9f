"""Compares the share of a profile that `check --profile` finds matching with the share that clang applies."""
import argparse
import re
import shutil
import tempfile
import time
from pathlib import Path

from programs import ENVIRONMENT, PROGRAMS, TRAINING
from results import RESULTS, print_table, write_json
from support import PROFILER, record, run
from toolchains import CLANG


def run_check(binary, profile):
    """The percentage that matches, that which has moved, and the seconds that it took to tell."""
    start = time.monotonic()
    text = run(PROFILER, "check", binary, "--profile", profile, status=None).stdout
    moved = re.search(r"([\d.]+)% is on lines that have moved", text)
    return {"matches": float(re.search(r"([\d.]+)% of its weight", text)[1]),
            "moved": float(moved[1]) if moved else 0, "seconds": round(time.monotonic() - start, 2)}


def rebuild(recipe, sources, profile, binary, *flags):
    """Returns the percentage of the weight that clang says it applied. Like check, it leaves out line 0."""
    flags = [*CLANG.flags, *flags, f"-fprofile-sample-use={profile}", "-Rpass-analysis=sample-profile"]
    compiler = CLANG.cxx if recipe.cxx else CLANG.c
    objects = [binary.with_suffix(f".{index}.o") for index in range(len(recipe.units))]
    remarks = "".join(run(compiler, *flags, "-fno-caret-diagnostics", "-c", *unit, "-o", output,
                          cwd=sources).stderr for unit, output in zip(recipe.units, objects))
    run(compiler, *objects, *recipe.link, "-o", binary)
    applied = re.findall(r"Applied (\d+) samples from profile \(offset: (\d+)", remarks)
    listed = re.findall(r"^ +(\d+)(?:\.\d+)?: (\d+)", profile.read_text(), re.M)
    return round(100 * sum(int(count) for count, offset in applied if int(offset) < 1 << 15) /
                 sum(int(count) for offset, count in listed if int(offset) < 1 << 15), 1)


def insert_blank_lines(sources, copy, step):
    """A copy with a blank line after every `step` statements."""
    shutil.copytree(sources, copy)
    for path in copy.glob("*.c"):
        statements = path.read_text().split(";\n")
        path.write_text(";\n\n".join(";\n".join(statements[start:start + step])
                                     for start in range(0, len(statements), step)))
    return copy


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", choices=["lua", "sqlite"], default="lua")
    program = PROGRAMS[parser.parse_args().program]
    recipe, binary = program.recipe(), program.build()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        record(directory / "out", "--", *program.make_command(binary, TRAINING, program.calibrate_size(TRAINING, 2)),
               env=ENVIRONMENT)
        profile = directory / "out" / f"{program.name}.prof"
        figures = {"the profiled binary": {**run_check(binary, profile), "clang": "-"}}
        builds = {"rebuilt with the profile": [recipe.directory],
                  "a blank line every 200 statements": [insert_blank_lines(recipe.directory, directory / "few", 200)],
                  "a blank line every 10 statements": [insert_blank_lines(recipe.directory, directory / "many", 10)],
                  "with unique names": [recipe.directory, "-funique-internal-linkage-names"]}
        for title, (sources, *flags) in builds.items():
            applied = rebuild(recipe, sources, profile, directory / "rebuilt", *flags)
            figures[title] = {**run_check(directory / "rebuilt", profile), "clang": applied}
    print_table(f"Percent of the weight of {program.name}'s profile",
                ["Binary", "Matches", "Moved", "clang applied", "Seconds"],
                [[title, row["matches"], row["moved"], row["clang"], row["seconds"]]
                 for title, row in figures.items()])
    write_json(RESULTS / "profile_match.json", figures)


if __name__ == "__main__":
    main()
