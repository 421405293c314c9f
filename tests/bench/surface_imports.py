"""Rows of the surface benchmark that grow the input of `import`."""
import random
import re
from pathlib import Path

from branch_records import format_mapping, format_record
from inline_stacks import format_addresses
from inputs import generate_stacks, list_addresses_cached, unpack_package
from perf_data import LOAD_BIAS, PerfData
from programs import PROGRAMS
from support import PROFILER, read_build_id, run
from surface_command import OUTPUT, Command, Commands, Dimension, get_input, make_check, make_import, make_report
from synthetic_recordings import export, list_instructions

SAMPLES_PER_PROCESS = 20


def make_list_commands(count: int) -> Commands:
    """Random instructions of SQLite."""
    def fill(directory: Path) -> None:
        generator, addresses = random.Random(1), list_addresses_cached(binary)
        samples, callers = generator.choices(addresses, k=count), generator.choices(addresses, k=count)
        (directory / "list").write_text(format_addresses(samples))
        (directory / "pairs").write_text("".join(f"{caller:#x} -> {pc:#x}\n" for caller, pc in zip(callers, samples)))
        (directory / "log").write_text("".join(f"> reg pc\npc (/64): {pc:#018x}\n" for pc in samples))
        run(PROFILER, "import", directory / "list", "--elf", binary, "-o", directory / "recording")
        export(directory / "recording", "gmon", "-o", directory / "gmon.out")

    binary = PROGRAMS["sqlite"].build()
    directory = get_input(f"lists-{count}", fill)
    return {"import, a PC list": make_import(directory / "list", "--elf", binary),
            "import --pairs": make_import(directory / "pairs", "--pairs", "--elf", binary),
            "import, a debugger's log": make_import(directory / "log", "--elf", binary),
            "import gmon.out": make_import(directory / "gmon.out", "--elf", binary),
            "import --append": Command(["import", directory / "log", "--elf", binary, "--append", "-o", OUTPUT],
                                       initial_output=directory / "recording")}


def generate_branch_records(binary: Path, count: int) -> list[list[tuple[int, int]]]:
    """Random walks along the direct branches of `binary`, of up to 16 entries each, the newest first."""
    instructions, next_branches, branch = list(list_instructions(binary)), {}, None
    for _, address, size, text in reversed(instructions):
        if re.match(r"(notrack )?(j|call|ret|ud2|int3)", text):
            direct = re.match(r"(\w+) +([0-9a-f]+) <", text)
            is_conditional = direct and direct[1] not in ("jmp", "call")
            branch = direct and (address, int(direct[2], 16), address + size if is_conditional else None)
        next_branches[address] = branch
    generator, records = random.Random(1), []
    while len(records) < count:
        address, entries = generator.choice(instructions)[1], []
        while len(entries) < 16 and next_branches.get(address):
            source, address, fall_through = next_branches[address]
            if fall_through and generator.random() < 0.5:
                address = fall_through
            else:
                entries.insert(0, (LOAD_BIAS + source, LOAD_BIAS + address))
        if len(entries) > 4:
            records.append(entries)
    return records


def make_perf_commands(count: int) -> Commands:
    """Each sample is a distinct stack or branch record of SQLite. Every SAMPLES_PER_PROCESS have a new process."""
    def write_perf_data(data: PerfData, samples: list[tuple[object, ...]], path: Path) -> Path:
        start, size, offset = (int(field, 0) for field in re.search(r"\[(\w+)\((\w+)\) @ (\w+)", mapping).groups())
        data.build_ids[binary] = read_build_id(binary)
        for index, sample in enumerate(samples):
            pid = 100 + index // SAMPLES_PER_PROCESS
            if index % SAMPLES_PER_PROCESS == 0:
                data.add_exec(pid, binary.name)
                data.add_mapping(pid, binary, start, size, offset)
            data.add_sample(pid, *sample)
        return data.write(path)

    def fill(directory: Path) -> None:
        calls = [LOAD_BIAS + address + size for _, address, size, text in list_instructions(binary)
                 if text.startswith("call")]
        stacks = write_perf_data(PerfData("cycles:u", has_call_chains=True),
                                 [(stack[::-1],) for stack in generate_stacks(calls, count)], directory / "stacks.data")
        (directory / "stacks.txt").write_text(
            run("perf", "script", "--show-mmap-events", "--no-inline", "-i", stacks).stdout)
        records = generate_branch_records(binary, count)
        write_perf_data(PerfData(), [([record[0][1]], [(*entry, 0) for entry in record]) for record in records],
                        directory / "branches.data")
        (directory / "branches.txt").write_text(mapping + "".join(format_record(record[0][1], record)
                                                                  for record in records))

    binary = PROGRAMS["sqlite"].build()
    mapping = format_mapping(binary, LOAD_BIAS)
    directory = get_input(f"perf-{count}", fill)
    return {"import perf.data, call chains": make_import(directory / "stacks.data"),
            "import text, call chains": make_import(directory / "stacks.txt"),
            "import perf.data, branch records": make_import(directory / "branches.data"),
            "import text, branch records": make_import(directory / "branches.txt")}


def make_ceph_commands(count: int) -> Commands:
    """Distinct instructions of libceph-common, whose debug file has 278 MB."""
    def fill(directory: Path) -> None:
        (directory / "list").write_text(format_addresses(random.Random(1).sample(list_addresses_cached(binary), count)))
        run(PROFILER, "import", directory / "list", "--elf", binary, *debug, "-o", directory / "recording")

    binary, package = unpack_package("debian-ceph")
    debug = "--debug-dir", package / "usr/lib/debug"
    directory = get_input(f"ceph-{count}", fill)
    recording = directory / "recording"
    return {"import": make_import(directory / "list", "--elf", binary, *debug), "report": make_report(recording),
            "check --profile": make_check(recording / f"{binary.name}.prof", binary, *debug)}


DIMENSIONS = [
    Dimension("Listed samples", (1000, 30_000, 300_000), make_list_commands),
    Dimension("Samples of perf", (200, 5000, 50_000), make_perf_commands),
    Dimension("Addresses in Ceph's C++ library", (100, 2000, 20_000), make_ceph_commands),
]
