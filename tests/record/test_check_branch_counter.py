"""`check --branch-counter`. No guest counts branches, so other events stand in."""
import json
import re

from pytest import approx

from runners import KERNELS
from support import PROFILER, run

PIE_BASE = 0x555555554000  # Without address space randomization.


def get_severities(document):
    return {finding["topic"]: finding["severity"] for finding in document["findings"]}


def test_event_that_counts_each_branch_passes(guests):
    """The loop stores to `branch_marker` before each branch, and x86-64 reports the instruction after a store."""
    marker = PIE_BASE + int(re.search(r"(\w+) b branch_marker", run("nm", PROFILER).stdout)[1], 16)
    document = json.loads(guests(max(KERNELS)).run_shell(f"""
        trap 'echo 2 > /proc/sys/kernel/randomize_va_space' EXIT
        echo 0 > /proc/sys/kernel/randomize_va_space
        {PROFILER} check --json --branch-counter=mem:{marker:#x}:w""").stdout)
    measured = document["branch_counter"]
    assert document["passed"]
    assert {get_severities(document)[topic] for topic in ("overflow", "total", "ratio", "skid")} == {"ok"}
    assert measured["counted"] == approx(measured["executed"], rel=0.005) and measured["samples"] >= 1000
    assert measured["not_taken_percent"] == approx(75, abs=1) and measured["p90_skid"] == 0


def test_pmu_event_that_counts_instructions_fails(arm64):
    """QEMU counts one cycle for each instruction. Its `instructions` event does not overflow reliably."""
    result = arm64.run_shell(f"{PROFILER} check --json --branch-counter=cycles", status=1)
    document = json.loads(result.stdout)
    measured = document["branch_counter"]
    assert [get_severities(document)[topic] for topic in ("overflow", "total", "skid")] == ["ok", "fix", "note"]
    assert measured["counted"] / measured["executed"] == approx(256, rel=0.1)
    assert measured["median_skid"] == approx(128, abs=16) and "did not pass" in result.stderr


def test_machine_without_counter_is_refused(guests):
    findings = guests(max(KERNELS)).run_shell(f"{PROFILER} check --branch-counter", status=1).stdout
    assert re.search(r"^ok +processor +\S.*\nFIX +overflow +event branches is not supported.*\n\Z", findings, re.M)


def test_invalid_arguments_are_usage_errors():
    assert "unknown event" in run(PROFILER, "check", "--branch-counter=jumps", status=2).stderr
    assert "--branch-counter=EVENT" in run(PROFILER, "check", "--branch-counter", "r00c4", status=2).stderr
