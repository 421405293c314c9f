"""The kernel's LLVM profile: builds a small x86-64 kernel with clang, measures the block overlap with exact counts in
QEMU, recompiles some of its files with the profile, and boots the result.

The guest takes cpu-clock samples with perf_event_open(), so its kernel needs no BPF. With -icount every instruction
takes the same time: disabled interrupts bias the samples as on hardware, but stalls do not.
"""
import argparse
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

from cache import CACHE, fetch_debian_source
from inference import format_observation, infer_counts, read_cfgs
from overlap import compute_overlap
from results import print_table
from support import read_build_id, run
from synthetic_recordings import export, make_recording, make_sample

SOURCES = Path(__file__).parent
PERIOD_NANOSECONDS = 50021
# Those of CONFIG_AUTOFDO_CLANG, which Linux 6.12 lacks.
COMPILER_FLAGS = ("-gmlt -fdebug-info-for-profiling -mllvm -enable-fs-discriminator=true "
                  "-mllvm -improved-fs-discriminator=true")
# Recompiling every file would double the benchmark's time.
RECOMPILED_OBJECTS = ["namei.o", "dcache.o", "pipe.o", "read_write.o", "memory.o", "slub.o", "maple_tree.o", "fair.o"]


def run_make(source: Path, tree: Path, *arguments: str) -> subprocess.CompletedProcess:
    return run("make", "-C", source, f"O={tree}", f"-j{os.environ.get('BENCH_JOBS', os.cpu_count())}", "LLVM=-19",
               "HOSTCC=gcc", "HOSTLD=ld", "HOSTAR=ar", "HOSTCFLAGS=-O0", f"KCFLAGS={COMPILER_FLAGS}", *arguments,
               timeout=3600)


def build_kernel(source: Path, tree: Path) -> None:
    run_make(source, tree, f"KCONFIG_ALLCONFIG={SOURCES.resolve()}/workloads/kernel.config", "allnoconfig")
    run_make(source, tree, "bzImage")


def rebuild_kernel(source: Path, tree: Path, profile: Path) -> int:
    """Returns the number of source locations to which clang applied `profile`."""
    flags = f"-fprofile-sample-use={profile} -Rpass-analysis=sample-profile -fno-caret-diagnostics"
    log = run_make(source, tree, *(f"CFLAGS_{name}={flags}" for name in RECOMPILED_OBJECTS), "bzImage").stderr
    return len(set(re.findall(r"^(\S+) remark: Applied [1-9]\d* samples", log, re.M)))


def find_symbol(binary: Path, name: str) -> int:
    return next(int(line.split()[0], 16) for line in run("nm", binary).stdout.splitlines() if line.endswith(f" {name}"))


def boot_guest(tree: Path, directory: Path, arguments: str, *options: str) -> subprocess.CompletedProcess:
    result = run("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-icount", "shift=3,sleep=off", "-nic",
                 "none", "-display", "none", "-serial", "stdio", "-no-reboot", "-kernel",
                 tree / "arch/x86/boot/bzImage", "-initrd", directory / "initrd", "-append",
                 f"console=ttyS0 quiet nokaslr norandmaps panic=-1 {arguments}", *options, input="")
    if "workload finished" not in result.stdout:
        raise SystemExit(f"the guest did not finish its workload:\n{result.stdout[-2000:]}")
    return result


def parse_histogram(log: str, keyword: str) -> Counter[int]:
    counts: Counter[int] = Counter()
    for address, count in re.findall(rf"^{keyword} (ffff\w{{12}}) (\d+)", log, re.M):
        counts[int(address, 16)] += int(count)
    return counts


def count_instructions(tree: Path, directory: Path, round_count: int) -> Counter[int]:
    plugin = directory / "counter.so"
    run("gcc", "-O2", "-shared", "-fPIC", SOURCES / "instruction_counter.c", "-o", plugin)
    toggle = find_symbol(directory / "init", "toggle_counting")
    guest = boot_guest(tree, directory, f"rounds={round_count} period=0", "-plugin", f"{plugin},toggle={toggle:x}")
    return parse_histogram(guest.stderr, "count")


def print_overlap(image: Path, samples: Counter[int], exact: Counter[int]) -> None:
    blocks = [block for cfg in read_cfgs(image) for block in cfg.blocks if block]
    inferred = infer_counts(image, "time", [format_observation("sample", count, address)
                                            for address, count in samples.items()]).instructions
    overlaps = (compute_overlap([max(counts.get(address, 0) for address in block) for block in blocks],
                                [exact.get(block[0], 0) for block in blocks]) for counts in (samples, inferred))
    print_table("Block overlap with QEMU's counts", ["Samples", "Raw samples", "Inferred"],
                [[str(samples.total()), *(f"{overlap:.1%}" for overlap in overlaps)]])


def export_profile(tree: Path, directory: Path, samples: Counter[int]) -> Path:
    text_start = find_symbol(tree / "vmlinux", "_stext")
    make_recording(directory / "recording", ("kernel", "", read_build_id(tree / "vmlinux")),
                   *(make_sample((0, address - text_start), count=count) for address, count in samples.items()))
    profile = directory / "vmlinux.profdata"
    export(directory / "recording", "llvm-binary", "--binary", "[kernel]", "--debug-dir", tree, "-o", profile)
    return profile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="a kernel source tree; by default that of Debian 13 is fetched")
    parser.add_argument("--rounds", type=int, default=20000, help="iterations of the guest's workload")
    options = parser.parse_args()
    source = options.source or fetch_debian_source("linux", "trixie")
    directory = CACHE / "kernel"
    tree = directory / "base"
    tree.mkdir(parents=True, exist_ok=True)
    build_kernel(source, tree)
    run("gcc", "-O2", "-static", SOURCES / "workloads/kernel_init.c", "-o", directory / "init")
    run("busybox", "sh", "-c", "echo init | busybox cpio -o -H newc > initrd", cwd=directory)
    exact = count_instructions(tree, directory, options.rounds)
    log = boot_guest(tree, directory, f"rounds={options.rounds} period={PERIOD_NANOSECONDS}").stdout
    samples = parse_histogram(log, "sample")
    print_overlap(tree / "vmlinux", samples, exact)

    location_count = rebuild_kernel(source, tree, export_profile(tree, directory, samples))
    if not location_count:
        raise SystemExit("clang applied no samples of the profile")
    rebuilt = count_instructions(tree, directory, options.rounds)
    print_table("The rebuilt kernel", ["Source locations with samples", "Instructions executed before", "After"],
                [[location_count, exact.total(), rebuilt.total()]])


if __name__ == "__main__":
    main()
