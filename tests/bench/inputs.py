"""Recordings and binaries, small and large, that several benchmarks time commands on."""
import os
import random
from functools import cache
from pathlib import Path
from typing import Sequence, TypeVar

from cache import get_cached
from inline_stacks import list_instruction_addresses
from programs import PROGRAMS
from recipes import WORKLOADS
from support import read_build_id, run
from synthetic_recordings import make_recording, make_sample

Frame = TypeVar("Frame")
STACK_COUNTS = 100_000, 1_000_000
CLANG_COMPILE = ["clang++-19", "-O2", "-g", "-c", WORKLOADS / "json_driver.cc", "-o", os.devnull]
# Built by GCC, CPython with LTO: the binary's package, its path there, and the package of its debug file.
PACKAGED = {
    "debian-python": ("python3.11-minimal", "usr/bin/python3.11", "python3.11-dbg"),
    "debian-ceph": ("librados2", "usr/lib/x86_64-linux-gnu/ceph/libceph-common.so.2", "librados2-dbg"),
}


def unpack_package(name: str) -> tuple[Path, Path]:
    """The stripped binary, and a directory. That has the debug file as `debug`, and uncompressed as `decompressed`."""
    package, path, debug_package = PACKAGED[name]

    def fill(directory: Path) -> None:
        run("apt-get", "download", package, debug_package, cwd=directory)
        for archive in directory.glob("*.deb"):
            run("dpkg-deb", "--extract", archive, directory)
        build_id = read_build_id(directory / path)
        (directory / "debug").symlink_to(f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
        run("objcopy", "--decompress-debug-sections", directory / "debug", directory / "decompressed")

    directory = get_cached(f"packages/{name}", fill)
    return directory / path, directory


@cache
def list_addresses_cached(binary: Path) -> list[int]:
    return list_instruction_addresses(binary)


def generate_stacks(frames: Sequence[Frame], count: int) -> list[tuple[Frame, ...]]:
    """Stacks of 12 to 43 `frames`, from the root. Each shares the outer frames of an earlier one."""
    generator = random.Random(1)
    stacks = [tuple(frames[:40])]
    while len(stacks) < count:
        outer = generator.choice(stacks)
        shared_depth = generator.randint(max(9, len(outer) - 3), min(40, len(outer))) if len(stacks) > 100 else 9
        stacks.append(outer[:shared_depth] + tuple(generator.choices(frames, k=3)))
    return stacks


def make_many_stacks(count: int, seed: int = 1) -> Path:
    """Random stacks of SQLite's instructions. `seed` chooses the sample counts."""
    def fill(directory: Path) -> None:
        binary, generator = PROGRAMS["sqlite"].build(), random.Random(seed)
        frames = [f"0:{address:x}" for address in random.Random(1).sample(list_addresses_cached(binary), 50000)]
        make_recording(directory, binary, *(make_sample(count=generator.randint(1, 3)) + stack
                                            for stack in generate_stacks(frames, count)), ("resolve",))
    return get_cached(f"stacks/{count}-{seed}", fill)
