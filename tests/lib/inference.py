"""Parses the output of the infer_counts tool: a binary's control-flow graphs and its execution counts.
Also gets the exact counts from callgrind, or from QEMU for arm64."""
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from arm64 import SYSROOT
from support import TOOLS, run
from synthetic_recordings import list_instructions, make_context, make_recording, make_sample


@dataclass
class ControlFlowGraph:
    """Block 0 is the virtual entry and exit. It and the indirect-branch dispatch nodes have no instructions."""
    name: str
    address: int
    blocks: list = field(default_factory=list)  # each a list of instruction addresses
    branches: set = field(default_factory=set)  # the addresses of jumps, calls and returns
    edges: list = field(default_factory=list)  # (from, to, kind)


@dataclass
class Counts:
    split_half_overlap: float = 0
    branch_samples: str = ""  # none, used or contradictory
    entries: dict = field(default_factory=dict)  # by function name
    instructions: Counter = field(default_factory=Counter)  # by address
    calls: list = field(default_factory=list)  # (caller, site, callee, count)
    samples: Counter = field(default_factory=Counter)  # by address


def read_cfgs(binary):
    found = []
    for line in run(TOOLS / "infer_counts", binary).stdout.splitlines():
        kind, *words = line.split()
        if kind == "function":
            found.append(ControlFlowGraph(words[0], int(words[1], 16)))
        elif kind == "block":
            found[-1].blocks.append([int(word.rstrip("*"), 16) for word in words])
            found[-1].branches.update(int(word[:-1], 16) for word in words if word.endswith("*"))
        else:
            found[-1].edges.append((int(words[0]), int(words[1]), words[2]))
    return found


def format_observation(kind, count, *addresses):
    return " ".join([kind, str(count), *(f"{address:x}" for address in addresses)]) + "\n"


def infer_counts(binary, source, lines=()):
    """`source` is an output directory, or "time" or "branches". `lines` from format_observation() are added to it."""
    counts, function = Counts(), None
    for line in run(TOOLS / "infer_counts", binary, source, input="".join(lines)).stdout.splitlines():
        kind, *words = line.split()
        if kind == "count":
            counts.instructions[int(words[0], 16)] = float(words[1])
        elif kind == "sample":
            counts.samples[int(words[0], 16)] += int(words[1])
        elif kind == "call":
            counts.calls.append((function, int(words[0], 16), words[1], float(words[2])))
        elif kind == "branches":
            counts.branch_samples = words[0]
        elif kind == "function":
            function = words[0]
            counts.entries[function] = float(words[1])
        else:
            counts.split_half_overlap = float(words[0])
    return counts


def run_callgrind(command, directory, **options):
    """Runs a copy of the binary without debug information, since valgrind 3.19 cannot parse clang's."""
    copy = directory / Path(command[0]).name
    # objcopy corrupts BOLT's output, which has no debug information.
    has_debug_info = ".debug_info" in run("readelf", "--sections", command[0]).stdout
    run(*(["objcopy", "--strip-debug"] if has_debug_info else ["cp"]), command[0], copy)
    run("valgrind", "--tool=callgrind", "--dump-instr=yes", "--dump-line=no", "--skip-plt=no",
        "--collect-jumps=yes", "--compress-pos=no", "--compress-strings=no",
        f"--callgrind-out-file={directory}/counts", copy, *command[1:], **options)


def read_callgrind(directory, name):
    """How often each instruction of the binary ran, by address."""
    counts = Counter()
    inside = after_call = False
    for line in (directory / "counts").read_text().splitlines():
        if line.startswith("ob="):
            inside = Path(line[3:]).name == name
        elif inside and not after_call and (cost := re.fullmatch(r"0x(\w+) (\d+)", line)):
            counts[int(cost[1], 16)] += int(cost[2])
        after_call = line.startswith("calls=")
    return counts


def read_taken_jumps(directory, name):
    """How often each jump of the binary was taken, by its address. To callgrind, a tail call is no jump."""
    counts = Counter()
    for section in re.split(r"^ob=", (directory / "counts").read_text(), flags=re.M)[1:]:
        if Path(section.partition("\n")[0]).name == name:
            for count, address in re.findall(r"^(?:jump|jcnd)=(\d+).*\n0x(\w+)", section, re.M):
                counts[int(address, 16)] += int(count)
    return counts


def count_in_qemu(command, directory):
    """The same for an arm64 program at a fixed address. QEMU logs each block's code once, then each execution."""
    run("qemu-aarch64", "-L", SYSROOT, "-d", "in_asm,exec,nochain", "-dfilter", "0..0xffffff", "-D", directory / "log",
        *command)
    log = (directory / "log").read_text()
    blocks = (re.findall(r"^0x(\w+):", block, re.M) for block in re.findall(r"^IN:.*\n((?:0x.*\n)+)", log, re.M))
    code = {int(block[0], 16): [int(address, 16) for address in block] for block in blocks}
    counts = Counter()
    for start, execution_count in Counter(re.findall(r"^Trace .*\[\w+/(\w+)/", log, re.M)).items():
        counts.update(dict.fromkeys(code[int(start, 16)], execution_count))
    return counts


def make_exact_recording(binary, directory, function_pattern, *arguments, rate=1):
    """Runs `binary` under callgrind. The recording, in `directory`/out, has `rate` samples for each execution of an
    instruction in the functions whose names match `function_pattern`."""
    (directory / "exact").mkdir()
    run_callgrind([binary, *arguments], directory / "exact")
    counts = read_callgrind(directory / "exact", binary.name)
    samples = [make_sample((0, address), count=rate * counts[address])
               for function, address, _, _ in list_instructions(binary)
               if re.search(function_pattern, function) and counts[address]]
    return make_recording(directory / "out", binary, make_context(period=1000 // rate), *samples)


def list_executed_addresses(command, directory):
    """The address of each instruction that a non-PIE x86-64 program executes in its own code, in order."""
    run("qemu-x86_64", "-singlestep", "-d", "exec,nochain", "-dfilter", "0..0xffffff", "-D", directory / "log",
        *command)
    return [int(address, 16) for address in re.findall(r"^Trace .*\[\w+/(\w+)/", (directory / "log").read_text(), re.M)]
