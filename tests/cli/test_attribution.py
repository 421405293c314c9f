"""Views and exports agree on whose samples they show, and on what each sample weighs."""
import re

import pytest

from export_readers import run_pprof
from reports import build_call_graph, report, report_functions, report_json
from support import export_folded, run
from synthetic_recordings import (ANONYMOUS, export, list_addresses, list_instructions, make_context, make_named_stacks,
                                  make_recording, make_sample)

SECOND = 10**9
APP = ("other", ANONYMOUS, "app")


@pytest.fixture
def system_calls(tmp_path):
    """90 samples in the kernel below libc, 4 in kernel threads, 1 in libc and 5 in the program `e`."""
    return make_recording(tmp_path, ("other", ANONYMOUS, "e"), ("other", ANONYMOUS, "libc"), ("name", 0, 1, "main"),
                          ("name", 1, 1, "read"), make_sample((0, 1), (1, 1), count=90, in_kernel=1),
                          make_sample(count=4), make_sample((0, 1), (1, 1)), make_sample((0, 1), count=5))


@pytest.mark.parametrize("globs, expected", [
    (["libc"], {("main", "read"): 1}), (["[kernel]"], {("main", "read", "[kernel]"): 90, ("[kernel]",): 4}),
    (["e", "*kernel*"], {("main",): 5, ("main", "read", "[kernel]"): 90, ("[kernel]",): 4})])
def test_binary_filter_follows_the_binary_column(system_calls, globs, expected):
    arguments = [f"--binary={glob}" for glob in globs]
    assert export_folded(system_calls, *arguments) == expected
    assert report_json(system_calls, *arguments)["total"] == sum(expected.values())
    assert f"summary: {sum(expected.values())} " in export(system_calls, "callgrind", "-o", "-", *arguments).stdout


def test_kernel_is_listed_as_sampled_but_gets_no_profile(system_calls):
    assert "(sampled: e, libc, [kernel])" in report(system_calls, "--binary", "absent", status=1).stderr
    assert "the kernel gets no profile" in export(system_calls, "llvm", "--binary", "[kernel]", status=1).stderr


def test_pprof_main_binary_ignores_kernel_time(system_calls):
    assert "File: e\n" in run_pprof(system_calls, "-top")


@pytest.mark.parametrize("end", ["no_unwind_rule", "table_not_loaded", "table_memory_full", "unreadable_stack",
                                 "bad_return_address", "time_limit", "chain_ended"])
@pytest.mark.parametrize("truncated_count, is_full", [(5, True), (6, False)])
def test_every_truncation_reason_counts_as_truncated(tmp_path, end, truncated_count, is_full):
    make_recording(tmp_path, APP, *make_named_stacks({"main;work": 100 - truncated_count}), make_context(end),
                   *make_named_stacks({"work": truncated_count}))
    assert report_json(tmp_path)["stacks"]["full"] == is_full
    for view in [], ["--tree"]:
        text = report(tmp_path, *view).stdout
        assert ("\nChildren" in text) == is_full and "record with -g" not in text
    assert ("% of stacks reached the root; " in export(tmp_path, "folded").stderr) != is_full
    assert ("lower bounds" in export(tmp_path, "callgrind", "-o", "-").stdout) != is_full


def test_stack_at_maximum_depth_counts_as_truncated(tmp_path):
    make_recording(tmp_path, APP, make_context("depth"), make_sample(*[(0, 1)] * 1024))
    assert not report_json(tmp_path)["stacks"]["full"] and "record with -g" not in report(tmp_path).stdout


def make_timed_recording(directory, seconds, sample_count, *lines):
    directory.parent.mkdir(exist_ok=True)
    return make_recording(directory, APP, ("duration", seconds * SECOND), *lines,
                          *make_named_stacks({"work": sample_count}))


def assert_cost(after, before, comparison, heading, cost):
    text = report(after, "--diff", before).stdout
    assert f"Cost compares {heading}: {cost:.2f}x in all" in text and text.split()[-3] == f"{cost:.2f}x"
    result = report_json(after, "--diff", before)
    assert (result["comparison"], result["cost"], result["functions"][0]["cost"]) == (comparison, cost, cost)


def test_diff_of_live_recordings_compares_rates(tmp_path):
    before, after = (make_timed_recording(tmp_path / str(seconds), seconds, 100 * seconds,
                                          ("counter", "target.live_nanoseconds", seconds * SECOND))
                     for seconds in (15, 4))
    assert_cost(after, before, "rate", "rates, as cpu-clock per second", 1)


def test_diff_of_intervals_without_the_live_counter_compares_rates(tmp_path):
    before = make_timed_recording(tmp_path / "old" / "profile-20260101-000000.000", 15, 1500)
    after = make_timed_recording(tmp_path / "new" / "profile-20260101-000015.000", 4, 800)
    assert_cost(after, before, "rate", "rates, as cpu-clock per second", 2)
    assert_cost(after.parent, before.parent, "rate", "rates, as cpu-clock per second", 2)


def test_diff_of_commands_compares_totals(tmp_path):
    before = make_timed_recording(tmp_path / "profile-20260101-000000", 4, 400)
    after = make_timed_recording(tmp_path / "profile-20260101-000100", 2, 200)
    assert_cost(after, before, "total", "the totals of cpu-clock", 0.5)
    assert "0.50x in all (1.00x per second)" in report(after, "--diff", before).stdout


def test_diff_noise_estimate_accounts_for_periods(tmp_path):
    """Thousands of samples of period 1 add no precision to a share that 20 heavy samples decide."""
    for name, heavy_count in ("before", 9), ("after", 11):
        make_recording(tmp_path / name, APP, make_context(period=1), *make_named_stacks({"wake": 5000}),
                       make_context(period=10**7), *make_named_stacks({"a": heavy_count, "b": 20 - heavy_count}))
    assert report_functions(tmp_path / "after", "--diff", tmp_path / "before")["a"]["noise"]


@pytest.mark.parametrize("periods, expected", [((500, 500), (6, 2)), ((1, 3_000_000), (6, 6_000_000)),
                                               ((1000, 4000), (6, 8))])
def test_folded_counts_are_scaled_by_period(tmp_path, periods, expected):
    make_recording(tmp_path, APP, make_context(period=periods[0]), *make_named_stacks({"wake": 6}),
                   make_context(period=periods[1]), *make_named_stacks({"crunch": 2}))
    assert export_folded(tmp_path) == {("wake",): expected[0], ("crunch",): expected[1]}
    assert report_functions(tmp_path)["crunch"]["self_share"] == \
        pytest.approx(100 * expected[1] / sum(expected), abs=0.001)
    assert ("use Nanoseconds" in export(tmp_path, "callgrind", "-o", "-").stdout) == (periods[0] != periods[1])


def test_callgrind_distinguishes_overloads(tmp_path):
    make_recording(tmp_path, APP, *make_named_stacks({"_Z5twicei": 3, "_Z5twicel": 1}))
    export(tmp_path, "callgrind")
    text = run("callgrind_annotate", "--show=Samples", "--show-percs=no", "--threshold=100",
               tmp_path / "profile.callgrind").stdout
    assert re.findall(r"^ *(\d+) +\S+:(twice.*) \[", text, re.M) == [("3", "twice"), ("1", "twice (2)")]


@pytest.mark.parametrize("other_binary, has_ratio", [(0, False), (1, True)])
@pytest.mark.parametrize("option", ["--comm=reader", "--pid=1", "--tid=2"])
def test_annotate_omits_branch_ratios_that_it_cannot_filter(tmp_path, option, other_binary, has_ratio):
    program = build_call_graph(tmp_path)
    first = list_addresses(program, "direct")[0]
    branch = next(address for name, address, _, text in list_instructions(program)
                  if name == "direct" and text[0] == "j")
    make_recording(tmp_path, program, APP, make_context(command="reader"), ("thread", 1, 2), make_sample((0, first)),
                   make_context(command="writer"), ("thread", 3, 4), make_sample((other_binary, first)),
                   ("run", 30, first, branch, first), ("run", 10, first, branch + 2))
    text = report(tmp_path, "--annotate", "direct", option).stdout
    assert ("taken 75.0% of 40" in text) == has_ratio == ("branch ratios are left out" not in text)
