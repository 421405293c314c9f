"""Traces taken in the kernel, on this kernel and on Debian's: breakpoints give exactly the known address ranges."""
import re
from collections import Counter, namedtuple

import pytest

from runners import quote
from support import TOOLS, run

AddressRange = namedtuple("Run", "binary first last target_binary target count half_count period")
CALL_COUNT = 100
FINISH = ("finish", "finish_end", None)


def read_ranges(machine, recorded):
    lines = machine.run_shell(quote(TOOLS / "list_ranges", recorded.directory)).stdout.splitlines()
    return [AddressRange(*(int(field) if field.isdigit() else field for field in line.split("\t"))) for line in lines]


class TraceResult:
    """One mode of tests/programs/traced.c. In `labeled_ranges`, an address is its label or its binary's name."""

    def __init__(self, machine, programs, mode, *options):
        recorded = machine.record(*programs.get_breakpoint_options("traced", "start"), *options, "--",
                                  programs["traced"], mode)
        symbols = re.findall(r"^(\w+) T (\w+)$", run("nm", programs["traced"]).stdout, re.M)
        labels = {int(address, 16): name for address, name in symbols}

        def get_label(binary, address):
            return labels.get(address, binary) if binary == "traced" else binary or None

        self.summary = recorded.summary["traces"]
        self.ends = {name: count for name, count in self.summary["ends"].items() if count}
        self.ranges = read_ranges(machine, recorded)
        self.labeled_ranges = Counter()
        for item in self.ranges:
            self.labeled_ranges[get_label(item.binary, item.first),
                                get_label(item.binary, item.last),
                                get_label(item.target_binary, item.target)] += item.count


def repeat_ranges(*ranges):
    return Counter(ranges * CALL_COUNT)


def make_entry_range(label):
    return ("start", "start", label)


def test_loop_with_calls_gives_exact_address_ranges(machine_and_programs):
    traced = TraceResult(*machine_and_programs, "loop")
    call, round_ = ("callee", "callee", "returned"), [("returned", "back", "again"), ("again", "again", "callee")]
    assert traced.labeled_ranges == repeat_ranges(make_entry_range("loop"), ("loop", "again", "callee"), call, *round_,
                                                  call, *round_, call, ("returned", "loop_end", "finish"), FINISH)
    assert traced.ends == {"system_call": CALL_COUNT}
    assert traced.summary["mean_length"] == 10 and traced.summary["runs_lost"] == 0
    assert all(item.period == item.count for item in traced.ranges)
    halves = {item.half_count / (item.count // CALL_COUNT) for item in traced.ranges}
    assert len(halves) == 1 and 10 < halves.pop() < 90


def test_trace_length_counts_taken_branches(host, programs):
    traced = TraceResult(host, programs, "loop", "--trace", 2)
    assert traced.labeled_ranges == \
        repeat_ranges(make_entry_range("loop"), ("loop", "again", "callee"), ("callee", "callee", None))
    assert traced.ends == {"length": CALL_COUNT}


def test_trace_length_zero_disables_traces(host, programs):
    recorded = host.record(*programs.get_breakpoint_options("traced", "start"), "--trace", 0, "--", programs["traced"],
                           "loop")
    assert recorded.sample_count == CALL_COUNT and not read_ranges(host, recorded)


def test_device_memory_is_not_read(machine_and_programs):
    traced = TraceResult(*machine_and_programs, "device")
    assert traced.labeled_ranges == repeat_ranges(make_entry_range("load"), ("load", "load_branch", None))
    assert traced.ends == {"unknown_condition": CALL_COUNT}


def test_mprotect_takes_effect_on_next_sample(machine, programs):
    traced = TraceResult(machine, programs, "protect")
    assert traced.labeled_ranges == repeat_ranges(make_entry_range("load"), ("load", "load_end", "finish"), FINISH,
                                                  make_entry_range("load"), ("load", "load", None))
    assert traced.ends == {"system_call": CALL_COUNT, "fault": CALL_COUNT}


@pytest.mark.one_kernel
def test_patched_code_is_decoded_again(machine_and_programs):
    assert TraceResult(*machine_and_programs, "patch").labeled_ranges == repeat_ranges(
        make_entry_range("load"), ("load", "load_end", "finish"), FINISH,
        make_entry_range("load"), ("load", "load_branch", "finish"), FINISH)


def test_code_patched_by_debugger_is_decoded_again(host, programs):
    assert TraceResult(host, programs, "poke").labeled_ranges == repeat_ranges(
        make_entry_range("load"), ("load", "load_end", "finish"), FINISH,
        make_entry_range("load"), ("load", "load_branch", "finish"), FINISH)


@pytest.mark.one_kernel
def test_rewritten_jit_code_is_decoded_again(machine_and_programs):
    last = 12 if machine_and_programs[0].name.startswith("arm64") else 7
    jit_code = [item for item in TraceResult(*machine_and_programs, "generate").ranges if item.binary != "traced"]
    assert sorted((item.first % 4096, item.last % 4096, item.count) for item in jit_code) == [
        (0, 4, CALL_COUNT), (0, last, CALL_COUNT), (last, last, CALL_COUNT)]


def test_thread_local_storage_is_emulated(machine_and_programs):
    assert TraceResult(*machine_and_programs, "canary").labeled_ranges == repeat_ranges(
        make_entry_range("canary"), ("canary", "canary_branch", "finish"), FINISH)


def test_pointer_authentication_tags_atomics_and_dc_zva_are_emulated(arm64, arm64_programs):
    assert TraceResult(arm64, arm64_programs,
                       "extensions").labeled_ranges == repeat_ranges(make_entry_range("extensions"),
                                                                     ("extensions", "signing_call", "signing"),
                                                                     ("signing", "signing_end", "signed_return"),
                                                                     ("signed_return", "extensions_end", "finish"),
                                                                     FINISH)


def test_store_to_unknown_address_ends_trace(host, programs):
    traced = TraceResult(host, programs, "store")
    assert traced.labeled_ranges == \
        repeat_ranges(make_entry_range("wild_store"), ("wild_store", "wild_store_end", None))
    assert traced.ends == {"unknown_store": CALL_COUNT}


@pytest.mark.one_kernel
def test_branch_target_in_data_is_not_recorded(machine, programs):
    traced = TraceResult(machine, programs, "data")
    assert traced.labeled_ranges == repeat_ranges(make_entry_range(None))
    assert [item.target for item in traced.ranges] == [0] and traced.ends == {"fault": CALL_COUNT}


@pytest.mark.one_kernel
def test_traces_cross_shared_library_boundary(machine, programs):
    crossings = Counter()
    for item in TraceResult(machine, programs, "library").ranges:
        crossings[item.binary, item.target_binary] += item.count
    # The first call may find libc's page not present yet.
    assert crossings["traced", "libc.so.6"] >= CALL_COUNT and crossings["libc.so.6", "traced"] >= CALL_COUNT - 1


@pytest.mark.parametrize("entries", [8, pytest.param(256, marks=pytest.mark.one_kernel)])
def test_every_range_is_counted_or_lost_under_concurrent_map_overflow(machine, programs, entries):
    recorded = machine.record(*programs.get_breakpoint_options("many_stacks"), "--depth", 1, "--map-entries", entries,
                              "--trace", 128, "--", programs["many_stacks"], 8, 2)
    traces = recorded.summary["traces"]
    counted = sum(item.count for item in read_ranges(machine, recorded))
    assert counted + traces["runs_lost"] == round(traces["count"] * (traces["mean_length"] + 1))
    assert counted > 0 and (traces["runs_lost"] > 0) == (entries == 8)


def test_five_millisecond_process_is_traced(host, programs):
    recorded = host.record("-e", "cpu-clock", "-F", 4000, "--", programs["spin"], 5)
    assert sum(item.count for item in read_ranges(host, recorded) if item.binary == "spin") >= 32
