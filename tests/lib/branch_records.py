"""Formats hardware branch records as `perf script --show-mmap-events -F +brstack` prints them."""
import re

from support import run


def format_mapping(binary, base=0):
    """The mapping event of the executable segment of `binary`, loaded at `base`."""
    segment = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", binary).stdout)
    offset, address, size = (int(field, 16) for field in segment.groups())
    start = address & ~0xfff
    return (f"PERF_RECORD_MMAP2 10/10: [{base + start:#x}({(address + size - start + 0xfff) & ~0xfff:#x}) @ "
            f"{offset & ~0xfff:#x} fe:00 1 0]: r-xp {binary}\n")


def format_record(address, branches, event=None, period=1, mispredicted=()):
    """`branches` are (source, target), the newest first. Without `event`, the form is llvm-profgen's."""
    header = f"app 10 1.000001: {period:10} {event}: " if event else ""
    return f"{header}{address:16x} " + "".join(
        f"{source:#x}/{target:#x}/{'M' if source in mispredicted else 'P'}/-/-/0/  "
        for source, target in branches) + "\n"
