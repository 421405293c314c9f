"""Synthetic recordings, to test everything downstream of sampling, and a parser of LLVM profiles."""
import hashlib
import re
from pathlib import Path

from support import PROFILER, TOOLS, run

TIME, OTHER = 1, 0  # enum event_kind
ANONYMOUS, UNREAD = 1, 2  # enum binary_kind


def list_instructions(binary):
    """(function, address, size, text) for each instruction of the .text section."""
    listing = run("objdump", "-d", "-j", ".text", "--insn-width=16", binary).stdout
    for function, body in re.findall(r"^\w+ <(.*)>:\n((?:.+\n)+)", listing, re.M):
        for address, code, text in re.findall(r"^ *(\w+):\t(.*)\t(.*)", body, re.M):
            yield function, int(address, 16), len(code.split()), text


def list_addresses(binary, *functions):
    return [address for function, address, _, _ in list_instructions(binary) if function in functions]


def make_sample(*stack, count=1, event=0, in_kernel=0):
    """`stack` is (binary, address) pairs from the root."""
    return ("sample", event, count, in_kernel, *(f"{binary}:{address:x}" for binary, address in stack))


def make_recording(directory, *lines, events=(("cpu-clock", TIME),)):
    """The lines are those of tests/tools/make_recording.c. A path stands for its binary."""
    lines = [("binary", line, line.name) if isinstance(line, Path) else line for line in lines]
    lines = [*(("event", *event) for event in events), *lines]
    directory.mkdir(exist_ok=True)
    run(TOOLS / "make_recording", directory, input="".join("\t".join(map(str, line)) + "\n" for line in lines))
    return directory


def make_context(end="complete", command="", cgroup="", period=1000):
    return ("context", end, command, cgroup, period)


def make_named_stacks(stacks, binary=0):
    """Samples in a binary without a file. `stacks` maps names from the root, joined by semicolons, to counts."""
    names = dict.fromkeys(name for stack in stacks for name in stack.split(";"))
    addresses = {name: int(hashlib.sha256(name.encode()).hexdigest()[:14], 16) for name in names}
    return [*(("name", binary, f"{address:x}", name) for name, address in addresses.items()),
            *(make_sample(*((binary, addresses[name]) for name in stack.split(";")), count=count)
              for stack, count in stacks.items())]


def make_samples_in(binary, *functions, index=0):
    return [make_sample((index, address), count=10) for address in list_addresses(binary, *functions)]


def export(directory, kind, *arguments, **options):
    return run(PROFILER, "export", directory, "--format", kind, *arguments, **options)


def export_llvm_profile(directory, *arguments, **options):
    return export(directory, "llvm", "-o", "-", *arguments, **options)


def strip_header(text):
    return re.sub(r"^#.*\n", "", text, flags=re.M)


def parse_profile(text):
    """Maps keys to counts. A key is the function, each inlined (location, callee), and then "total", "head",
    a location, a location and a call target, "!CFGChecksum" or "!Attributes"."""
    counts, path = {}, []
    for line in strip_header(text).splitlines():
        depth = len(line) - len(line.lstrip(" "))
        if not depth:
            name, total, head = line.rsplit(":", 2)
            path = [name]
            counts[name, "total"], counts[name, "head"] = int(total), int(head)
            continue
        location, first, *targets = line.split()
        location, path = location.rstrip(":"), path[:depth]
        if first.isdigit():
            counts[(*path, location)] = int(first)
            counts.update({(*path, location, name): int(count)
                           for name, count in (target.split(":") for target in targets)})
        else:
            name, total = first.split(":")
            path.append((location, name))
            counts[(*path, "total")] = int(total)
    return counts


def make_named_recording(directory, stacks, *lines, **options):
    """A recording of one binary without a file. `stacks` is as for make_named_stacks()."""
    return make_recording(directory, ("other", UNREAD, "gone"), *lines, *make_named_stacks(stacks), **options)


def make_server_recording(directory):
    """100 samples of 10 ms: two threads of one process, another process, and samples that have lost IDs."""
    def make_thread(pid, tid, process_command, command, cgroup="/web"):
        return ("thread", pid, tid, process_command), make_context(command=command, cgroup=cgroup, period=10**7)

    return make_recording(
        directory, ("other", UNREAD, "app"), ("other", UNREAD, "libz.so"),
        *make_thread(100, 102, "server", "job"), *make_named_stacks({"main;reply": 20}),
        *make_thread(100, 102, "server", "worker"), *make_named_stacks({"main;parse": 40}),
        *make_thread(100, 101, "server", "worker"), *make_named_stacks({"main;poll": 5}),
        make_sample(count=20, in_kernel=1),
        *make_thread(100, 0, "server", "worker"), *make_named_stacks({"main;parse": 3}),
        *make_thread(0, 0, "", "worker"), *make_named_stacks({"main;parse": 2}),
        *make_thread(200, 200, "", "cron", "/batch"), *make_named_stacks({"rotate": 10}, binary=1))
