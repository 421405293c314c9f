"""Builds a small image with the patched and masked code of a kernel."""
from support import PROGRAMS, run

SOURCE = PROGRAMS / "kernel_patched.c"
TEXT_START = 0xffffffff81000000
TARGETS = {"x86_64": ["--target=x86_64-linux-gnu", "-mcmodel=kernel", "-mfunction-return=thunk-extern"],
           "aarch64": ["--target=aarch64-linux-gnu"]}
FLAGS = ["-O2", "-g", "-fno-pic", "-fdebug-info-for-profiling"]


def build_kernel_image(directory, architecture, *flags):
    path = directory / "vmlinux"
    run("clang-19", *TARGETS[architecture], *FLAGS, *flags, "-c", SOURCE, "-o", path.with_suffix(".o"))
    run("ld.lld", "--build-id", f"--image-base={TEXT_START - 0x100000:#x}", f"-Ttext={TEXT_START:#x}",
        "--defsym=_stext=ADDR(.text)", "-u__start___jump_table", "-u__stop___jump_table", "-estatic_branch",
        path.with_suffix(".o"), "-o", path)
    return path
