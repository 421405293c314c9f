"""--by, --pid and --tid, on synthetic recordings."""
import re

import pytest

from export_readers import read_pprof_costs, run_pprof
from reports import report, report_groups, report_json
from support import export_folded, merge
from synthetic_recordings import (UNREAD, export, make_named_recording, make_named_stacks, make_recording, make_sample,
                                  make_server_recording)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return make_server_recording(tmp_path_factory.mktemp("threads"))


def list_groups(directory, key, *members, arguments=()):
    return [tuple(group[member] for member in members) for group in report_groups(directory, key, *arguments)]


def test_threads_are_sorted_by_share_and_named_by_their_main_command(server):
    assert [re.split(r"  +", line.strip()) for line in report(server, "--by", "thread").stdout.splitlines()[3:]] == [
        ["Share", "Samples", "CPU time", "PID", "TID", "Command", "Hottest function"],
        ["60.00%", "60", "0.60 s", "100", "102", "worker", "parse"],
        ["25.00%", "25", "0.25 s", "100", "101", "worker", "[kernel]"],
        ["10.00%", "10", "0.10 s", "200", "200", "cron", "rotate"],
        ["3.00%", "3", "0.03 s", "100", "-", "[other threads]", "parse"],
        ["2.00%", "2", "0.02 s", "-", "-", "[no ID]", "parse"]]


@pytest.mark.parametrize("key, expected", [
    ("process", [("server", 88), ("cron", 10), ("[no ID]", 2)]),
    ("command", [("worker", 70), ("job", 20), ("cron", 10)]),
    ("cgroup", [("/web", 90), ("/batch", 10)]),
    ("binary", [("app", 70), ("[kernel]", 20), ("libz.so", 10)])])
def test_shares_by_key(server, key, expected):
    assert list_groups(server, key, "name", "samples") == list_groups(server, key, "name", "share") == expected


def test_groups_follow_filters_and_threshold(server):
    assert list_groups(server, "thread", "tid", arguments=["--threshold", 10]) == [(102,), (101,), (200,)]
    assert list_groups(server, "command", "name", "samples", arguments=["--tid", 102]) == [("worker", 40), ("job", 20)]
    assert "Nothing reaches the threshold" in report(server, "--by", "thread", "--threshold", 100).stdout


def test_named_and_unnamed_kernel_samples_are_one_binary(tmp_path):
    make_recording(tmp_path, ("kernel", "", "abcd"), ("kernel", "ext4", "ef01"), *make_named_stacks({"schedule": 5}),
                   *make_named_stacks({"ext4_map_blocks": 2}, binary=1), make_sample(count=3, in_kernel=1))
    assert list_groups(tmp_path, "binary", "name", "samples") == [("[kernel]", 8), ("[ext4]", 2)]
    assert list_groups(tmp_path, "build", "build_id", "samples") == [("abcd", 5), (None, 3), ("ef01", 2)]


@pytest.mark.parametrize("arguments, total", [
    (["--pid", "100"], 88), (["-p", "100,200"], 98), (["--tid", "101", "--tid", "200"], 35),
    (["--pid", "100", "--tid", "101,200"], 25), (["--tid", "102", "--comm", "job"], 20)])
def test_id_filters_select_samples_for_report_and_export(server, arguments, total):
    assert report_json(server, *arguments)["total"] == sum(export_folded(server, *arguments).values()) == total


def test_id_filters_explain_what_they_leave_out(server):
    messages = report(server, "--tid", "101,7").stderr
    assert "--tid 7 matches no samples" in messages and "5 samples have no thread ID" in messages
    assert "--pid 101 matches no samples; `report --by process`" in report(server, "--pid", 101, status=1).stderr
    assert "no samples match" in report(server, "--pid", 200, "--tid", 101, status=1).stderr
    assert "do not apply to the format llvm" in export(server, "llvm", "--tid", 101, status=2).stderr


@pytest.mark.parametrize("arguments", [["--by", "thread"], ["--by", "process"], ["--pid", "1"], ["--tid", "1"]])
def test_recording_without_ids_names_the_option_to_record_with(tmp_path, arguments):
    result = report(make_named_recording(tmp_path, {"main": 1}), *arguments, status=1)
    assert "have no process or thread IDs; record with --per-thread" in result.stderr and not result.stdout


@pytest.mark.parametrize("arguments", [["--by", "core"], ["--by", "thread", "--tree"], ["--pid", "0"], ["--tid", "1,"],
                                       ["--pid", "nginx"], ["--tid", "4294967297"]])
def test_usage_errors(server, arguments):
    assert not report(server, *arguments, status=2).stdout


def test_equal_ids_are_added_unless_their_labels_differ(tmp_path):
    directories = [make_named_recording(tmp_path / name, {"main": count}, ("thread", 7, 7), ("label", "zone", "eu"),
                                        ("label", "host", name[0]))
                   for name, count in (("a1", 1), ("a2", 2), ("b", 4))]
    merge(tmp_path / "sum", *directories)
    assert [line.split()[1:] for line in report(tmp_path / "sum", "--by", "process").stdout.splitlines()[4:]] == \
        [["4", "0.00", "s", "7", "-", "host=b", "main"], ["3", "0.00", "s", "7", "-", "host=a", "main"]]
    assert {"key": "host", "value": "b"} in report_groups(tmp_path / "sum", "thread")[0]["labels"]


def test_thread_storm_keeps_the_busiest_threads_and_their_process(tmp_path):
    lines = [line for tid in range(10, 5010)
             for line in (("thread", 9, tid), make_sample((0, 1), count=3 if tid > 5000 else 1))]
    make_recording(tmp_path, ("other", UNREAD, "app"), *lines)
    groups = list_groups(tmp_path, "thread", "tid", "samples")
    assert groups[:10] == [(None, 5000 - 4096), *((tid, 3) for tid in range(5001, 5010))] and len(groups) == 4097
    assert list_groups(tmp_path, "process", "pid", "samples") == [(9, 5018)]


def test_pprof_has_ids_as_labels(server):
    assert read_pprof_costs(server, "-tagfocus=tid=102")["main"] == (0, 60)
    assert read_pprof_costs(server, "-tagfocus=pid=200")["rotate"] == (10, 10)
    assert re.search(r"tid: Total 95", run_pprof(server, "-tags", "-sample_index=samples"))
