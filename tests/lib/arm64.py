"""Cross-building for arm64, and a QEMU guest on Debian's arm64 kernels that runs the result."""
import os
import re
import shutil

from runners import Guest, copy_into
from support import BUILD, MAKE_JOBS, ROOT, run

SYSROOT = BUILD / "sysroots" / "arm64"
CROSS_BUILD = BUILD / "arm64"
CLANG_TARGET = ["--target=aarch64-linux-gnu", f"--sysroot={SYSROOT}"]
CROSS_CLANG = [*CLANG_TARGET, "-fuse-ld=lld"]  # Flags for clang-19.
CROSS_GCC = "aarch64-linux-gnu-gcc"

# What a guest gets beside the profiler, at the paths that they have in this machine's build.
GUEST_TOOLS = ["tests/tools/list_ranges", "tests/tools/trace_check"]

LINKER = "lib/ld-linux-aarch64.so.1"
LIBRARY_DIRECTORIES = ["lib/aarch64-linux-gnu", "usr/lib/aarch64-linux-gnu"]


def cross_build(*goals):
    """Makes files of CROSS_BUILD, named from there."""
    build = os.path.relpath(BUILD, ROOT)
    run("make", "-s", MAKE_JOBS, "arm64", f"BUILD={build}", "CFLAGS=-O1",
        "ARM64_GOALS=" + " ".join(f"{build}/arm64/{goal}" for goal in goals), cwd=ROOT, timeout=900)


def copy_libraries(root, paths):
    """Copies the sysroot's libraries that `paths` need, and those that these need."""
    listing = run("readelf", "-d", *paths, status=None).stdout
    copied = []
    for name in set(re.findall(r"\(NEEDED\).*\[(.+)\]", listing)):
        for library in (f"{directory}/{name}" for directory in LIBRARY_DIRECTORIES):
            if (SYSROOT / library).exists() and not (root / library).exists():
                (root / library).parent.mkdir(parents=True, exist_ok=True)
                copied.append(shutil.copy(SYSROOT / library, root / library))
    if copied:
        copy_libraries(root, copied)


class Arm64Guest(Guest):
    """Its processor has pointer authentication. Its clock and its PMU count instructions, one a nanosecond,
    so `cycles` can be sampled, and a test's timing does not depend on this machine's load."""
    kernels = {"arm64-6.1": "linux-image-cloud-arm64", "arm64-6.12": "linux-image-6.12-cloud-arm64",
               "arm64-6.12-16k": "linux-image-6.12-arm64-16k"}
    # The two CPUs are interleaved on one clock, so samples seem slow, and the kernel would lower their rate.
    kernel_options = "console=ttyAMA0 channel=/dev/ttyS0 sysctl.kernel.perf_cpu_time_max_percent=0"

    def get_emulator_command(self):
        # The architected signing algorithm is slow to emulate.
        return ["qemu-system-aarch64", "-machine", "virt", "-accel", "tcg", "-icount", "shift=0",
                "-cpu", "max,pauth-impdef=on", "-smp", "2", "-serial", f"file:{self.console}",
                "-chardev", "stdio,id=channel,signal=off", "-device", "pci-serial,chardev=channel"]

    def install(self, root, files):
        built = ["bpfsampleprof", *GUEST_TOOLS]
        cross_build(*built)
        for name in built:
            target = root / BUILD.relative_to("/") / name
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CROSS_BUILD / name, target)
        for path in files:
            copy_into(root, path)
        copy_libraries(root, [*files, *(CROSS_BUILD / name for name in built)])
        (root / LINKER).symlink_to((SYSROOT / LINKER).resolve().relative_to(SYSROOT.resolve() / "lib"))
        return SYSROOT / "bin/busybox"
