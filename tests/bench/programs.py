"""The real programs that the benchmarks build and run, each with two different workloads.

    binary = PROGRAMS["lua"].build("-fprofile-sample-use=lua.prof")
    run(*PROGRAMS["lua"].make_command(binary, TRAINING, size=50), env=ENVIRONMENT)

Workloads are deterministic and single-threaded. A unit of size is very roughly 0.1 s at -O2.
"""
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Callable, Sequence

import corpus
import recipes
from cache import compute_digest, get_cached
from recipes import WORKLOADS, Recipe
from resource_usage import measure_cpu_seconds, store_child_seconds
from support import run
from toolchains import CLANG, GCC, NEWEST_GCC, Toolchain

TRAINING = "training"
EVALUATION = "evaluation"
LINK_FLAGS = ("-fuse-ld=lld", "-Wl,--build-id,--emit-relocs")  # BOLT needs the relocations
THIN_LTO = "-flto=thin"
SECONDS_FILE = "seconds"  # beside a binary: the CPU time that building it took
# Without sudo's variables, a profiled command runs as the user who owns the benchmark's files.
ENVIRONMENT = {**{name: value for name, value in os.environ.items() if not name.startswith("SUDO_")},
               "PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0", "LC_ALL": "C.UTF-8"}


def get_flag_key(flag: str) -> str:
    """A flag that names a file, such as a profile, is known by the file's content and not by its path."""
    option, _, value = flag.rpartition("=")
    return f"{option}={compute_digest(Path(value))}" if option and os.path.isfile(value) else flag


@dataclass(frozen=True)
class Program:
    name: str  # also the binary's base name
    recipe: Callable[[], Recipe]
    arguments: Callable[[str, int], list[str]]
    rounds: int  # of the workload, for each unit of size
    held_out: bool = False  # never used to tune the profiler
    toolchain: Toolchain = CLANG

    def build(self, *flags: str, link: Sequence[str] = ()) -> Path:
        """The program built with these flags beside the toolchain's. Files that they name need absolute paths."""
        recipe, tools = self.recipe(), self.toolchain

        def compiler(*arguments: object) -> None:
            run(tools.cxx if recipe.cxx else tools.c, *tools.flags, *flags, "-w", *arguments, cwd=recipe.directory,
                timeout=1800)

        def compile_all(directory: Path) -> None:
            with store_child_seconds(directory / SECONDS_FILE), ThreadPoolExecutor(recipes.JOBS) as pool:
                list(pool.map(lambda index, unit: compiler("-c", *unit, *tools.unit_flags(index), "-o",
                                                           directory / f"{index:04}.o"), count(), recipe.units))

        def link_all(directory: Path) -> None:
            objects = get_cached(f"objects/{self.name}-{key}", compile_all)
            # Links of the same objects share ThinLTO's code generation.
            lto_flags = [f"-Wl,--thinlto-cache-dir={objects}/lto,--thinlto-jobs={recipes.JOBS}"] * (
                THIN_LTO in tools.flags)
            with store_child_seconds(directory / SECONDS_FILE, objects / SECONDS_FILE):
                compiler(*LINK_FLAGS, *lto_flags, *link, *sorted(objects.glob("*.o")), *recipe.link, "-o",
                         directory / self.name)

        key = compute_digest(recipe, tools.c, tools.flags, *map(get_flag_key, flags))
        return get_cached(f"builds/{self.name}-{compute_digest(key, *map(get_flag_key, link))}", link_all) / self.name

    def add_flags(self, *flags: str) -> "Program":
        """The same program, with `flags` in every build."""
        return replace(self, toolchain=replace(self.toolchain, flags=self.toolchain.flags + flags))

    def make_command(self, binary: Path, workload: str, size: int) -> list[str]:
        """To be run in ENVIRONMENT."""
        return [str(binary), *self.arguments(workload, size * self.rounds)]

    def get_workload_key(self, workload: str, size: int) -> str:
        """Changes when the workload does: part of the key of whatever is cached from running it."""
        return compute_digest(workload, size * self.rounds, *sorted(WORKLOADS.glob(f"{self.name}_{workload}.*")),
                              Path(corpus.__file__))

    def output(self, binary: Path, workload: str, size: int) -> str:
        return run(*self.make_command(binary, workload, size), env=ENVIRONMENT, timeout=1800).stdout

    def calibrate_size(self, workload: str, seconds: float) -> int:
        """The size at which the workload takes about that long on this machine."""
        size = 10

        def best_time(units: int) -> float:
            command = self.make_command(self.build(), workload, units)
            return min(measure_cpu_seconds(command, environment=ENVIRONMENT) for _ in range(3))

        def time_it(directory: Path) -> None:
            # The difference leaves start-up out.
            (directory / "seconds").write_text(str(best_time(size + 1) - best_time(1)))

        directory = get_cached(f"durations/{self.name}-{self.get_workload_key(workload, size)}", time_it)
        return max(1, round(size * seconds / float((directory / "seconds").read_text())))


def make_cpython_arguments(workload: str, rounds: int) -> list[str]:
    return ["-S", "-P", str(WORKLOADS / f"cpython_{workload}.py"), str(rounds)]


def make_sqlite_arguments(workload: str, rounds: int) -> list[str]:
    script = f".read '{WORKLOADS}/sqlite_{workload}.sql'"
    return ["-bail", "-init", os.devnull, ":memory:", *[script] * rounds]


def make_lua_arguments(workload: str, rounds: int) -> list[str]:
    return ["-E", str(WORKLOADS / f"lua_{workload}.lua"), str(rounds)]


def make_perl_arguments(workload: str, rounds: int) -> list[str]:
    return ["-f", str(WORKLOADS / f"perl_{workload}.pl"), str(rounds)]


def make_zstd_arguments(workload: str, rounds: int) -> list[str]:
    files = corpus.list_zstd_training_files() if workload == TRAINING else corpus.list_zstd_evaluation_files()
    return [workload, str(rounds), *map(str, files)]


def get_json_input(workload: str) -> str:
    return str(corpus.get_json_orders() if workload == TRAINING else corpus.get_json_map())


def make_json_arguments(workload: str, rounds: int) -> list[str]:
    return [workload, str(rounds), get_json_input(workload)]


def make_jq_arguments(workload: str, rounds: int) -> list[str]:
    script = WORKLOADS / f"jq_{workload}.jq"
    return ["--compact-output", "--from-file", str(script), *[get_json_input(workload)] * rounds]


PROGRAMS = {program.name: program for program in (
    Program("cpython", recipes.make_cpython_recipe, make_cpython_arguments, rounds=2),
    Program("sqlite", recipes.make_sqlite_recipe, make_sqlite_arguments, rounds=3),
    Program("lua", recipes.make_lua_recipe, make_lua_arguments, rounds=4),
    Program("zstd", recipes.make_zstd_recipe, make_zstd_arguments, rounds=2),
    Program("json", recipes.make_nlohmann_json_recipe, make_json_arguments, rounds=10, held_out=True),
)}
# The most sensitive program again, with each GCC.
GCC_PROGRAMS = {name: replace(PROGRAMS["cpython"], toolchain=toolchain)
                for name, toolchain in (("cpython-gcc", GCC), ("cpython-newest-gcc", NEWEST_GCC)) if toolchain}
ALL_PROGRAMS = {**PROGRAMS, **GCC_PROGRAMS}
