"""Recording on arm64, in a guest whose processor has pointer authentication and a PMU that counts cycles."""
import json
import re

import pytest

from arm64 import CLANG_TARGET
from llvm_ir import compile_biased_branch
from sample_programs import assert_frames_are_unwound
from support import PROFILER, export_folded, run


def test_breakpoint_gives_exact_count_per_call_path(arm64, arm64_programs):
    recorded = arm64.record(*arm64_programs.get_breakpoint_options("paths"), "-g", "--", arm64_programs["paths"], 3)
    assert recorded.count_ending_with("all_paths", "by_a", "leaf") == 3000
    assert recorded.count_ending_with("all_paths", "by_b", "leaf") == 900
    assert recorded.count_ending_with("all_paths", "by_b", "by_c", "leaf") == 210
    assert recorded.summary["stacks"]["complete"] == recorded.sample_count == 4110
    assert recorded.lost_count == 0


@pytest.mark.parametrize("name", ["frames_gcc", "frames_signed", "frames_static"])
def test_unusual_frames_are_unwound(arm64, arm64_programs, name):
    recorded = arm64.record(*arm64_programs.get_breakpoint_options(name), "--trace", 0, "-g", "--",
                            arm64_programs[name])
    assert_frames_are_unwound(recorded, dynamic=name != "frames_static")


def test_plt_header_and_init_are_unwound(arm64, arm64_programs):
    """Breakpoints before and after each pushes its two words, and on the instruction that leaves it."""
    program, addresses = arm64_programs["frames_gcc"], []
    for section in ".plt", ".init":
        listing = run("aarch64-linux-gnu-objdump", "-d", "-j", section, program).stdout
        push, leave = (int(re.search(rf"(\w+):.*\t{name}", listing)[1], 16) for name in ("stp", "(br|ret)"))
        addresses += [push, push + 4, leave]
    events = [word for address in addresses for word in ("-e", f"mem:{address:#x}:x")]
    recorded = arm64.record(*events, "--trace", 0, "-g", "--", program)
    assert len(recorded.summary["events"]) == 6 and all(recorded.summary["events"].values())
    assert recorded.summary["stacks"]["complete"] == recorded.sample_count
    in_header = arm64.load(recorded.directory, "", "--event", events[3]).stacks
    assert {"main", "interrupted"} <= {stack[-2] for stack in in_header}


def find_callers(recorded, kernel_stacks, name):
    """The functions of busy_frames.c from which all stacks through a function come. Samples in the kernel are
    left out: while it starts or ends a signal handler, it has for a moment changed only some of the registers."""
    return {stack[stack.index("main") + 1] if "main" in stack else stack
            for stack in recorded.stacks if name in stack and stack not in kernel_stacks}


@pytest.mark.parametrize("name", ["busy_plain", "busy_signed"])
def test_pmu_samples_have_complete_and_correct_stacks(arm64, arm64_programs, name):
    recorded = arm64.record("-e", "cycles", "-c", 20011, "--trace", 0, "-g", "--", arm64_programs[name], 300)
    assert recorded.summary["event"] == "cycles" and recorded.lost_count == 0
    assert recorded.summary["stacks"]["complete"] >= 0.995 * recorded.sample_count > 2000, recorded.summary["stacks"]
    expected = {"on_timer": "await_signals", "compared": "sort", "strcmp@plt": "sort", "called_back": "run_jit_code",
                "__kernel_clock_gettime": "read_clock", "clock_gettime@plt": "read_clock"}
    if name == "busy_signed":
        expected["__far_away_veneer"] = "call_far"
    kernel_stacks = arm64.load(recorded.directory, "", "--binary", "[kernel]").stacks
    assert {name: find_callers(recorded, kernel_stacks, name) for name in expected} == \
        {name: {by} for name, by in expected.items()}
    in_handler = [stack for stack in recorded.stacks if "on_timer" in stack]
    assert any(stack[stack.index("on_timer") - 2] == "interrupted_leaf" for stack in in_handler)
    assert sum(count for stack, count in kernel_stacks.items()
               if ";enter_kernel;getppid;el0t_64_sync;el0t_64_sync_handler;el0_svc;" in ";".join(stack)) > 20


def test_32_bit_program_is_sampled_by_pmu_frequency(arm64, arm64_programs, tmp_path):
    recorded = arm64.record("-e", "cycles:pp", "-F", 5000, "--", arm64_programs["arm32"])
    assert recorded.stacks[("count",)] >= 0.9 * recorded.summary["stacks"]["leaf_only"] > 200
    assert recorded.lost_count == 0
    directory = arm64.download(recorded.directory, tmp_path / "profile")
    assert "is not precise" in run(PROFILER, "report", directory, "--annotate", "count", "--stdio").stdout


def test_pmu_event_beside_timer_is_left_out_if_it_measures_time(arm64, arm64_programs, tmp_path):
    recorded = arm64.record("-F", 9973, "--branch-event", "cycles", "--", arm64_programs["biased_branch"],
                            5_000_000)
    assert min(recorded.summary["events"][name] for name in ("cpu-clock", "cycles")) > 200
    assert "branch counter contradict" in recorded.get_binary("biased_branch")["warning"]
    directory = arm64.download(recorded.directory, tmp_path / "profile")
    assert 0.83 < compile_biased_branch("clang-19", directory / "biased_branch.prof", *CLANG_TARGET) < 0.96


def test_arm64_recording_gives_branch_probability_on_both_architectures(arm64, arm64_programs, tmp_path):
    recorded = arm64.record("-F", 9973, "--", arm64_programs["biased_branch"], 5_000_000)
    assert recorded.summary["event"] == "cpu-clock"
    assert recorded.summary["traces"]["mean_length"] > 30
    directory = arm64.download(recorded.directory, tmp_path / "profile")
    assert 0.83 < compile_biased_branch("clang-19", directory / "biased_branch.prof", *CLANG_TARGET) < 0.96

    run(PROFILER, "export", directory, "--format", "llvm", "--binary", "biased_branch", "-o", tmp_path / "again.prof")
    assert 0.83 < compile_biased_branch("clang-19", tmp_path / "again.prof", *CLANG_TARGET) < 0.96
    assert export_folded(directory) == recorded.stacks
    report = json.loads(run(PROFILER, "report", directory, "--json").stdout)
    assert report["total"] == recorded.sample_count and report["functions"][0]["binary"] == "biased_branch"
