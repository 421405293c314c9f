"""Large programs with flat profiles, from Debian's sources, built with clang 22."""
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import recipes
from cache import compute_digest, fetch_debian_source, get_cached
from programs import EVALUATION, PROGRAMS, TRAINING, Program
from release_pairs import OLD_SUITE, PERL
from toolchains import CLANG_22

# The C and C++ files that cppcheck checks, by source package.
CPPCHECK_INPUTS = {
    TRAINING: [("lua5.4", "src/lstring.c"), ("cppcheck", "lib/path.cpp"), ("lua5.4", "src/loslib.c"),
               ("cppcheck", "lib/platform.cpp"), ("lua5.4", "src/ltablib.c"), ("cppcheck", "lib/suppressions.cpp"),
               ("lua5.4", "src/lundump.c"), ("cppcheck", "lib/vfvalue.cpp"), ("lua5.4", "src/lutf8lib.c"),
               ("cppcheck", "lib/summaries.cpp")],
    EVALUATION: [("jq", "src/jv_aux.c"), ("cppcheck", "lib/infer.cpp"), ("jq", "src/util.c")],
}


def make_cppcheck_arguments(workload: str, rounds: int) -> list[str]:
    """cppcheck skips a path that it has seen, so each round gets a copy."""
    def copy_inputs(directory: Path) -> None:
        for index in range(rounds):
            package, path = inputs[index % len(inputs)]
            shutil.copy(fetch_debian_source(package, OLD_SUITE) / path, directory / f"{index:04}{Path(path).suffix}")

    inputs = CPPCHECK_INPUTS[workload]
    return ["--quiet", "--enable=all", "--inconclusive", "--output-file=/dev/stdout",
            str(get_cached(f"corpus/cppcheck-{compute_digest(inputs, rounds)}", copy_inputs))]


def make_vim_arguments(workload: str, rounds: int) -> list[str]:
    return ["-u", "NONE", "-i", "NONE", "-N", "-n", "-e", "-s", "--cmd",
            f"let rounds = {rounds} | let sources = '{fetch_debian_source('lua5.4', OLD_SUITE)}/src' | "
            f"let runtime = '{fetch_debian_source('vim', OLD_SUITE)}/runtime'",
            "-S", str(recipes.WORKLOADS / f"vim_{workload}.vim")]


LARGE_PROGRAMS = {program.name: program for program in (
    replace(PERL, toolchain=CLANG_22),
    Program("cppcheck", partial(recipes.make_cppcheck_recipe, OLD_SUITE), make_cppcheck_arguments, rounds=1,
            toolchain=CLANG_22),
    Program("vim", partial(recipes.make_vim_recipe, OLD_SUITE), make_vim_arguments, rounds=1, held_out=True,
            toolchain=CLANG_22),
)}
CLANG_22_PROGRAMS = {**{name: replace(program, toolchain=CLANG_22) for name, program in PROGRAMS.items()},
                     **LARGE_PROGRAMS}
