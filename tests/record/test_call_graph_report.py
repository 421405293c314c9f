"""`report` on live recordings of call_graph.c. A breakpoint takes one sample for each call, so counts are exact."""
import re
import shutil

import pytest

from reports import build_call_graph, find_row, record_leaf_calls, report, report_functions, report_json, report_paths
from support import PROFILER, build, export_folded, record, run

VIEWS = [[], ["--tree"], ["--callers"], ["--inlines"], ["--annotate", "a"]]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_call_graph(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def full_stacks(program):
    return record_leaf_calls(program.parent / "full", program, "-g")


@pytest.fixture(scope="module")
def shallow_stacks(program):
    return record_leaf_calls(program.parent / "shallow", program)


def strip_frames_above_main(tree):
    return {path[path.index("main") + 1:]: count for path, count in tree.items() if "main" in path}


def test_tree_preserves_calls_between_binaries(full_stacks):
    nodes = report_json(full_stacks, "--tree")["nodes"]
    index = [node["name"] for node in nodes].index("compare")
    assert [(node["binary"], node["samples"]) for node in nodes[index - 1:index + 1]] == \
        [("libc.so.6", 50), ("call_graph", 50)]


@pytest.mark.parametrize("view", ["--tree", "--callers"])
def test_threshold_hides_smaller_nodes(full_stacks, view):
    everything = report_paths(full_stacks, view, "--threshold", "0")
    assert report_paths(full_stacks, view, "--threshold", "20%") == \
        {path: count for path, count in everything.items() if count >= 200}


def test_shares_are_weighted_by_period_and_counts_are_not(program, tmp_path):
    record_leaf_calls(tmp_path / "p", program, "-g")
    record_leaf_calls(tmp_path / "p", program, "-g", "--append", period=10, arguments=["more"])
    d = report_functions(tmp_path / "p")["d"]
    assert d["children"] == 150 + 105 and d["children_share"] == pytest.approx(100 * 1200 / 2900, abs=0.001)


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_reports_share_of_complete_stacks(full_stacks, shallow_stacks, view):
    assert "1000 samples" in (text := report(full_stacks, *view).stdout)
    assert "\n100.0% of stacks reached the root." in text
    assert "\n0.0% of stacks reached the root; record with -g" in report(shallow_stacks, *view).stdout
    assert report_json(shallow_stacks, *view)["stacks"] == {"complete": 0, "cut": 1000, "full": False}


def test_truncated_stacks_are_under_marker_and_hide_children_column(shallow_stacks, program, tmp_path):
    assert re.search(r"\n +Self +Command +Binary +Function\n.* leaf\n$", report(shallow_stacks).stdout)
    assert {path[0] for path in report_paths(shallow_stacks, "--tree")} == {"[cut stacks]"}
    assert report_paths(shallow_stacks, "--callers")["leaf", "leaves", "c", "b", "a", "[cut stacks]"] == 400
    mixed = record_leaf_calls(tmp_path / "p", program, "--depth", "20")
    truncated_count = report_json(mixed)["stacks"]["cut"]
    assert {path: count for path, count in report_paths(mixed, "--tree").items() if len(path) == 1} == \
        {("_start",): 1000 - truncated_count, ("[cut stacks]",): truncated_count}
    assert 0 < truncated_count < 100 and ("[cut stacks]",) in report_paths(mixed, "--tree", "--threshold", "50")


def test_comm_and_binary_filters_select_samples(program, tmp_path):
    renamed = shutil.copy(program, tmp_path / "a_name_of_over_15_bytes")
    directory = record_leaf_calls(tmp_path / "p", program, "-g")
    record_leaf_calls(directory, renamed, "-g", "--append", arguments=["more"])
    assert [line.split()[2] for line in report(directory).stdout.splitlines() if line.endswith(" leaf")] == \
        ["a_name_of_over_", "call_graph"]
    assert report_functions(directory)["leaf"]["self"] == 2900
    assert ": 1000 of 2900 samples" in report(directory, "--comm", "call*").stdout
    assert report_json(directory, "--comm", renamed.name)["total"] == sum(
        export_folded(directory, "--comm", "a_*").values()) == 1900
    assert {"leaf", "main"} < (own := report_functions(directory, "--binary", "call_graph")).keys()
    assert "libc.so.6" not in {function["binary"] for function in own.values()}
    assert "no samples match" in report(directory, "--binary", "libc*", status=1).stderr
    assert "sampled: " in report(directory, "--comm", "other", status=1).stderr


def test_report_sums_intervals_of_newest_directory_by_default(full_stacks, shallow_stacks, tmp_path):
    shutil.copytree(shallow_stacks, tmp_path / "profile-20250101-000000")
    for second, interval in enumerate([full_stacks, shallow_stacks], 1):
        shutil.copytree(interval, tmp_path / f"profile-20260101-000000/profile-20260101-00000{second}.000")
    assert "profile-20260101-000000: 2000 samples" in run(PROFILER, "report", cwd=tmp_path).stdout
    assert sum(export_folded(tmp_path / "profile-20260101-000000").values()) == 2000


def test_annotate_shows_traced_branch_ratios(tmp_path):
    binary = build("biased_branch.c", tmp_path / "app")
    record(tmp_path / "p", "-e", "cpu-clock", "--", binary, 60_000_000)
    ratio, = re.findall(r" j\w+ 0x\w+  ; taken ([\d.]+)%", report(tmp_path / "p", "--annotate", "choose").stdout)
    assert min(float(ratio), 100 - float(ratio)) == pytest.approx(10, abs=4)


def test_children_count_recursion_once(full_stacks):
    assert report_json(full_stacks)["total"] == 1000
    table = report_functions(full_stacks)
    expected = {"main": 1000, "leaf": 1000, "a": 600, "b": 700, "c": 600, "d": 150, "e": 150, "direct": 200}
    assert {name: table[name]["children"] for name in expected} == expected
    assert {name: function["self"] for name, function in table.items() if function["self"]} == {"leaf": 1000}
    assert find_row(report(full_stacks).stdout, "direct") == ["20.00%", "0.00%", "call_graph", "call_graph", "direct"]


def test_tree_shows_only_sampled_paths_with_exact_counts(full_stacks):
    tree = strip_frames_above_main(report_paths(full_stacks, "--tree", "--no-inline"))
    ends = {path[:-1]: count for path, count in tree.items() if path[-1:] == ("leaf",) and len(path[0]) == 1}
    assert ends == {tuple("abc"): 400, tuple("acb"): 200, tuple("dbe"): 100, tuple("edede"): 50}
    assert (tree["a", "b"], tree["d", "b"]) == (400, 100)
    assert [tree[("direct",) * depth] for depth in range(1, 21)] == list(range(200, 0, -10))


def test_callers_view_reverses_tree_paths(full_stacks):
    tree = report_paths(full_stacks, "--callers", "--threshold", "0")
    assert {path[::-1]: count for path, count in tree.items() if path[-1] == "_start"} == export_folded(full_stacks)
    assert tree["leaf", "leaves", "e", "b", "d"] == 100 and ("leaf", "leaves", "e", "b", "a") not in tree


def test_inlined_callers_are_marked_frames(full_stacks):
    assert find_row(report(full_stacks).stdout, "leaves (inlined)")[:2] == ["100.00%", "0.00%"]
    assert re.search(r" leaf\n.* {3}leaves \(inlined\)\n", report(full_stacks, "--callers").stdout)
    assert "leaves" not in report_functions(full_stacks, "--no-inline")


def test_annotate_attributes_inclusive_samples_to_call_sites(full_stacks):
    def list_calls(name):
        function, = report_json(full_stacks, "--annotate", name)["functions"]
        return sorted(item["calls"] for item in function["instructions"] if "calls" in item)

    assert list_calls("b") == [200, 500] and list_calls("e") == [50, 150]
    assert list_calls("direct") == [190, 200]
    text = report(full_stacks, "--annotate", "leaves").stdout
    assert "leaf(); /* The one call of leaf. */" in text and re.search(r"40\.00% .* call 0x\w+ <leaf>", text)
    assert set(re.findall(r"inlined into (\w+)$", text, re.M)) == {"b", "c", "e", "direct", "compare"}
    assert "skid" not in text
