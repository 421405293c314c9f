"""Builds a sample profile with packaged tools and no branch records: perf, then llvm-profgen.

llvm-profgen refuses perf's plain samples, but takes counts by address as an "unsymbolized profile".
"""
import re
import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from resource_usage import measure_cpu_seconds
from support import run

# Such a profile has no entry counts and many gaps, which this flag makes clang infer.
COMPILER_FLAGS = ("-fsample-profile-use-profi",)
STACK_DEPTH = 4  # bpfsampleprof's default

MAPPING = re.compile(r"PERF_RECORD_MMAP2 .*\[(\w+)\(\w+\) @ (\w+) .*\]: r-xp (.*)")
FRAME = re.compile(r"\s*([0-9a-f]+) \((.*)\)")


def make_record_command(data: Path, event: str, frequency: int) -> list[object]:
    """The caller appends the target."""
    return ["perf", "record", "--quiet", "--no-buildid", "--no-buildid-cache", "--no-bpf-event",
            "--event", event, "--freq", frequency, "--output", data]


def read_data_size(data: Path) -> int:
    """The bytes that came through perf's ring buffers: the size of the file's data section."""
    with open(data, "rb") as file:
        return struct.unpack("<48xQ", file.read(56))[0]


def read_code_displacement(binary: Path) -> int:
    """The link-time address of the executable segment minus its file offset."""
    segment = re.search(r"LOAD +(\w+) (\w+) .* R E ", run("llvm-readelf-19", "--segments", binary).stdout)
    return int(segment[2], 16) - int(segment[1], 16)


def count_sampled_offsets(script: Path, binary: Path) -> Counter[int]:
    """Counts the samples in `binary` by file offset."""
    offsets: Counter[int] = Counter()
    start = file_offset = 0
    previous = ""
    with open(script) as lines:
        for line in lines:
            is_caller = previous.startswith("\t")
            previous = line
            if (mapping := MAPPING.search(line)) and mapping[3] == str(binary):
                start, file_offset = int(mapping[1], 16), int(mapping[2], 16)
            elif not is_caller and (frame := FRAME.match(line)) and frame[2] == str(binary):
                # perf prints run-time addresses, except that some versions print offsets in call chains.
                address = int(frame[1], 16)
                offsets[address - start + file_offset if address >= start else address] += 1
    return offsets


@dataclass(frozen=True)
class Conversion:
    samples: int        # in the binary
    cpu_seconds: float  # of perf script and llvm-profgen; our own step between them is not charged


def convert(data: Path, binary: Path, profile: Path, profgen: str = "llvm-profgen-19") -> Conversion:
    script, counts = data.with_suffix(".script"), data.with_suffix(".counts")
    seconds = measure_cpu_seconds([
        "perf", "script", "--input", data, "--fields", "ip,dso", "--show-mmap-events", "--no-inline", "--max-stack",
        STACK_DEPTH], script)
    offsets = count_sampled_offsets(script, binary)
    if not offsets:
        raise SystemExit(f"perf took no samples in {binary}")
    displacement = read_code_displacement(binary)
    ranges = [f"{offset + displacement:x}-{offset + displacement:x}:{count}\n"
              for offset, count in sorted(offsets.items())]
    counts.write_text(f"{len(ranges)}\n{''.join(ranges)}0\n")
    seconds += measure_cpu_seconds([
        profgen, f"--binary={binary}", f"--unsymbolized-profile={counts}", "--use-offset=0", "--format=text",
        f"--output={profile}"])
    return Conversion(offsets.total(), seconds)
