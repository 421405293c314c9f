"""Execution counts from imported branch records. Single-stepping under QEMU supplies true records and exact counts."""
import bisect
import random
import re
from collections import Counter

import pytest
from pytest import approx

import inference
from branch_records import format_mapping, format_record
from support import PROFILER, build, merge, read_function_addresses, read_summary, run
from synthetic_recordings import export, list_instructions, make_context, make_recording, make_sample

TAKEN_EVENT = "br_inst_retired.near_taken:upp"
CYCLES = 2  # The kind of event.


class Execution:
    def __init__(self, binary, *arguments):
        self.binary = binary
        listed = list(list_instructions(binary))
        self.texts = {address: text for _, address, _, text in listed}
        sizes = {address: size for _, address, size, _ in listed}
        executed = inference.list_executed_addresses([binary, *arguments], binary.parent)
        self.addresses = [address for address in executed if address in sizes]
        self.exact = Counter(self.addresses)
        self.taken = [step for step, address in enumerate(self.addresses[:-1])
                      if self.addresses[step + 1] != address + sizes[address]]

    def find_addresses(self, pattern):
        return {address for address, text in self.texts.items() if re.match(pattern, text)}

    def import_records(self, directory, steps, event, depth=32, recorded=None, **options):
        """Samples the instruction of each of `steps`. A branch counter interrupts after it, and a timer before it."""
        recorded = recorded or self.taken
        lines = [format_mapping(self.binary)]
        for step in steps:
            end = bisect.bisect_left(recorded, step + (event != "cycles"))
            branches = [self.addresses[branch:branch + 2] for branch in reversed(recorded[max(end - depth, 0):end])]
            lines.append(format_record(self.addresses[step], branches, event, **options))
        return run(PROFILER, "import", "-", "--elf", self.binary, "-o", directory, input="".join(lines))

    def draw_timer_steps(self, count, latencies):
        weights = [latencies.get(address, 1) for address in self.addresses]
        return random.Random(1).choices(range(len(weights)), weights, k=count)


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return Execution(build("shapes.c", tmp_path_factory.mktemp("shapes") / "shapes", "-O2", "-g", "-no-pie"), 300)


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    binary = build("random_arms.c", tmp_path_factory.mktemp("arms") / "arms", "-O1", "-g", "-no-pie",
                   "-Wl,--emit-relocs")
    return Execution(binary, 10, 2000)


def get_arm_share(execution, counts):
    entries = read_function_addresses(execution.binary)
    return counts[entries["taken_arm"]] / counts[entries["choose"]]


def measure_overlap(execution, directory):
    counts = inference.infer_counts(execution.binary, directory).instructions
    total, true_total = sum(counts.values()), len(execution.addresses)
    return sum(min(counts[address] / total, count / true_total) for address, count in execution.exact.items())


@pytest.mark.parametrize("event, depth", [(TAKEN_EVENT, 32), (TAKEN_EVENT, 3), (None, 16)])
def test_record_at_every_taken_branch_gives_exact_counts(shapes, tmp_path, event, depth):
    shapes.import_records(tmp_path / "out", shapes.taken, event, depth)
    assert measure_overlap(shapes, tmp_path / "out") > 0.99
    summary = read_summary(tmp_path / "out")
    assert summary["branch_records"]["count"] == len(shapes.taken)
    assert summary["branch_records"]["dropped"]["filtered"] == 0


def test_counter_of_all_branches_is_recognized_by_its_samples(tmp_path):
    """One loop has 8 branches that fall through for each taken one, so its ranges are sampled 9 times as often."""
    (tmp_path / "loops.s").write_text(
        ".globl _start\n.type _start, @function\n_start: mov $1000, %ecx\n1: dec %ecx\n" + "js 3f\n" * 8 +
        "jnz 1b\nmov $1000, %ecx\n2: dec %ecx\njnz 2b\n3: mov $60, %eax\nxor %edi, %edi\nsyscall\n"
        ".size _start, . - _start\n")
    run("clang-19", "-nostdlib", "-static", tmp_path / "loops.s", "-o", tmp_path / "loops")
    loops = Execution(tmp_path / "loops")
    branches = loops.find_addresses("j")
    steps = [step for step, address in enumerate(loops.addresses) if address in branches]
    loops.import_records(tmp_path / "out", steps, "branches", depth=8)
    counts = inference.infer_counts(loops.binary, tmp_path / "out").instructions
    first, second = (counts[address] for address in sorted(loops.find_addresses("dec")))
    assert first / second == approx(1, rel=0.15)


def test_cycles_do_not_favor_the_slow_arm(arms, tmp_path):
    """The ranges alone give the arm of 10% about 14%."""
    steps = arms.draw_timer_steps(6000, dict.fromkeys(arms.find_addresses("div"), 300))
    arms.import_records(tmp_path / "cycles", steps, "cycles", depth=16)
    counts = inference.infer_counts(arms.binary, tmp_path / "cycles").instructions
    assert get_arm_share(arms, counts) == approx(get_arm_share(arms, arms.exact), abs=0.015)
    arms.import_records(tmp_path / "ranges", steps, None, depth=16)
    assert get_arm_share(arms, inference.infer_counts(arms.binary, tmp_path / "ranges").instructions) > 0.135


def test_sum_with_own_recording_weighs_each_by_its_executions(arms, tmp_path):
    """Three times as many rounds with 90% as with 10% give 70%, whatever the depth and the periods."""
    own = Execution(arms.binary, 90, 1000)
    ranges = Counter((own.addresses[before + 1], *own.addresses[step:step + 2])
                     for before, step in zip(own.taken, own.taken[1:]))
    repeat_count = round(16 * 600 / 1000 * len(own.addresses) / len(own.taken))  # 16 ranges a sample, at period 1000.
    make_recording(tmp_path / "own", arms.binary, make_context(period=600),
                   *(make_sample((0, address), count=count) for address, count in own.exact.items()),
                   *(("run", count * repeat_count, *addresses) for addresses, count in ranges.items()),
                   events=[("cycles", CYCLES)])
    steps = arms.draw_timer_steps(2000, {})
    arms.import_records(tmp_path / "imported", steps, "cycles", depth=8, period=100 * len(arms.addresses) // len(steps))
    merge(tmp_path / "sum", tmp_path / "own", tmp_path / "imported")
    counts = inference.infer_counts(arms.binary, tmp_path / "sum")
    assert get_arm_share(arms, counts.instructions) == approx(0.7, abs=0.03)
    calls = [count for _, _, callee, count in counts.calls if callee == "taken_arm"]
    assert calls == [approx(counts.entries["taken_arm"], rel=0.05)]
    annotation = run(PROFILER, "report", tmp_path / "sum", "--annotate", "choose").stdout
    assert [float(share) for share in re.findall(r"taken ([\d.]+)%", annotation)] == [approx(30, abs=3)]


@pytest.mark.parametrize("pattern", ["call", "call|ret", "j(?!mp)"])
def test_filtered_records_are_rejected_and_their_samples_count(arms, tmp_path, pattern):
    sources = arms.find_addresses(pattern)
    steps = arms.draw_timer_steps(500, {})
    arms.import_records(tmp_path / "filtered", steps, "cycles",
                        recorded=[step for step in arms.taken if arms.addresses[step] in sources])
    arms.import_records(tmp_path / "plain", steps, "cycles", depth=0)
    assert "-j any,u" in read_summary(tmp_path / "filtered")["binaries"][0]["warning"]
    filtered, plain = (inference.infer_counts(arms.binary, tmp_path / name) for name in ("filtered", "plain"))
    assert filtered.instructions == plain.instructions


def test_mispredictions_reach_both_formats_of_bolt(arms, tmp_path):
    """A quarter of the weight flags the conditional jump of `choose`."""
    entry = read_function_addresses(arms.binary)["choose"]
    jump = min(address for address in arms.find_addresses("j(?!mp)") if address > entry)
    steps = arms.taken[::7]
    arms.import_records(tmp_path / "flagged", steps, TAKEN_EVENT, period=1000, mispredicted={jump})
    arms.import_records(tmp_path / "clean", steps, TAKEN_EVENT, period=3000)
    merge(tmp_path / "sum", tmp_path / "flagged", tmp_path / "clean")
    records = [line.split() for line in export(tmp_path / "sum", "bolt", "-o", "-").stdout.splitlines()]
    [flagged] = [record for record in records if record[6] != "0"]
    assert flagged[1:3] == ["choose", f"{jump - entry:x}"] and int(flagged[6]) == approx(int(flagged[7]) / 4, abs=1)
    assert re.findall(r"cnt: (\d+), mis: (\d+)", export(tmp_path / "sum", "bolt-yaml", "-o", "-").stdout) == \
        [(flagged[7], flagged[6])]
