"""The compilers that the benchmarks build with, and how each takes a profile."""
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, Mapping, Sequence

from support import run


@dataclass(frozen=True)
class Toolchain:
    c: str
    cxx: str
    flags: tuple[str, ...]
    unit_flags: Callable[[int], list[str]]  # for the object with this number
    format: str                             # of sample profiles, as `export` names it
    sample_flag: str                        # takes the path of such a profile
    # Runs an instrumented build so that `directory/profile` is what -fprofile-use takes.
    train: Callable[[Sequence[str], Mapping[str, str], Path], None]


def train_clang(release: int, command: Sequence[str], environment: Mapping[str, str], directory: Path) -> None:
    run(*command, env={**environment, "LLVM_PROFILE_FILE": str(directory / "raw")})
    run(f"llvm-profdata-{release}", "merge", directory / "raw", "-o", directory / "profile")


def train_gcc(command: Sequence[str], environment: Mapping[str, str], directory: Path) -> None:
    run(*command, env={**environment, "GCOV_PREFIX": str(directory / "profile")})


def get_dump_name_flags(unit: int) -> list[str]:
    """GCC finds an object's counts by this name, which must not follow the scratch directory."""
    return ["-dumpdir", "/units/", "-dumpbase", str(unit)]


def make_gcc_toolchain(c: str, *flags: str) -> Toolchain:
    cxx = "g++".join(c.rsplit("gcc", 1))
    return Toolchain(c, cxx, ("-O2", "-g", *flags), get_dump_name_flags, "gcc", "-fauto-profile=", train_gcc)


def make_clang_toolchain(release: int) -> Toolchain:
    return Toolchain(f"clang-{release}", f"clang++-{release}",
                     ("-O2", "-gline-tables-only", "-fdebug-info-for-profiling", "-Qunused-arguments"),
                     lambda unit: [], "llvm", "-fprofile-sample-use=", partial(train_clang, release))


CLANG = make_clang_toolchain(19)
CLANG_22 = make_clang_toolchain(22)
GCC = make_gcc_toolchain("gcc")
# Any other GCC, such as conda-forge's. It builds against this system's C library.
NEWEST_GCC = make_gcc_toolchain(os.environ["NEWEST_GCC"], "--sysroot=/", "-fPIE", "-pie", "-B/usr/lib/x86_64-linux-gnu",
                                "-isystem", "/usr/include/x86_64-linux-gnu") if "NEWEST_GCC" in os.environ else None
