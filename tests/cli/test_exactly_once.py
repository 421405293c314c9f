"""A recording that is in several inputs counts once."""
import itertools
import re
import shutil

import pytest

from reports import report
from support import PROFILER, ROOT, export_folded, merge, read_files, read_summary, run
from synthetic_recordings import make_named_recording

SECOND, HOUR = 10**9, 3600 * 10**9
MARCH_1 = 1740787200 * SECOND


def make_hours(directory, count, *lines):
    """Consecutive chunks of one run. Recording N covers hour N of March 1, and has 8 samples of the function hN."""
    return [make_named_recording(directory / f"h{hour}", {f"h{hour}": 8}, ("chunks", 7, hour, hour + 1),
                                 ("start", MARCH_1 + hour * HOUR), ("duration", HOUR), *lines) for hour in range(count)]


def make_sum(output, *arguments):
    merge(output, *arguments)
    return output


def expect_hours(*hours):
    return {(f"h{hour}",): 8 for hour in hours}


def test_sums_of_sums_equal_sum_of_distinct_recordings(tmp_path):
    first, second, third = make_hours(tmp_path, 3)
    pair = make_sum(tmp_path / "pair", first, second)
    nested = make_sum(tmp_path / "nested", pair, second, third)
    expected = read_files(make_sum(tmp_path / "expected", first, second, third))
    for inputs in *itertools.permutations([pair, first, third]), [nested, pair, nested, third]:
        assert "count once" in merge(tmp_path / "actual", *inputs, "--overwrite").stderr
        assert read_files(tmp_path / "actual") == expected


def test_append_adds_only_new_intervals(tmp_path):
    (tmp_path / "intervals").mkdir()
    for hour, recording in enumerate(make_hours(tmp_path, 3)):
        recording.rename(tmp_path / "intervals" / f"profile-20250301-0{hour}0000.000")
        merge(tmp_path / "total", tmp_path / "intervals", "--append")
    assert "already has all" in merge(tmp_path / "total", tmp_path / "intervals", "--append").stderr
    assert export_folded(tmp_path / "total") == expect_hours(0, 1, 2)


def test_append_leaves_out_interval_only_while_it_is_recorded(tmp_path):
    intervals = tmp_path / "intervals"
    intervals.mkdir()
    for recording, name in zip(make_hours(tmp_path, 2), ["profile-20250301-000000.000", ".partial-2"]):
        recording.rename(intervals / name)
    run("flock", intervals, PROFILER, "merge", intervals, "-o", tmp_path / "total", "--append")
    assert export_folded(tmp_path / "total") == expect_hours(0)
    merge(tmp_path / "total", intervals, "--append")
    assert export_folded(tmp_path / "total") == expect_hours(0, 1)


def test_total_that_is_input_leaves_out_interval_while_it_is_recorded(tmp_path):
    total, finished, growing = make_hours(tmp_path, 3)
    intervals = tmp_path / "intervals"
    intervals.mkdir()
    finished.rename(intervals / "profile-20250301-010000.000")
    growing.rename(intervals / ".partial-2")
    run("flock", intervals, PROFILER, "merge", total, intervals, "-o", total, "--overwrite")
    assert export_folded(total) == expect_hours(0, 1)
    merge(intervals, intervals, "--overwrite")
    assert export_folded(intervals) == expect_hours(1, 2)


def test_total_with_first_checkpoints_of_interval_takes_later_intervals(tmp_path):
    first, second, third = make_hours(tmp_path, 3)
    total, intervals = make_sum(tmp_path / "total", first), tmp_path / "intervals"
    intervals.mkdir()
    make_sum(intervals / "profile-20250301-000000.000", first, second)
    third.rename(intervals / "profile-20250301-020000.000")
    assert "000000.000 is omitted" in merge(total, intervals, "--append").stderr
    assert export_folded(total) == expect_hours(0, 2)


def test_sums_that_overlap_in_part_are_replaced_or_reported(tmp_path):
    hours = make_hours(tmp_path, 4)
    early, late = make_sum(tmp_path / "early", *hours[:2]), make_sum(tmp_path / "late", *hours[1:])
    # The larger sum must give way in the second case.
    for others in hours[:1], hours[2:]:
        assert export_folded(early, late, *others) == expect_hours(0, 1, 2, 3)
    assert f"{early} shares some of its recordings" in report(early, late).stderr
    assert export_folded(early, late) == export_folded(late, early) == expect_hours(1, 2, 3)
    assert "cannot be split" in merge(tmp_path / "sum", early, late, status=1).stderr
    assert "cannot be split" in merge(early, late, "--append", status=1).stderr
    assert not (tmp_path / "sum").exists() and export_folded(early) == expect_hours(0, 1)


def test_recordings_replace_sum_that_filter_would_have_to_split(tmp_path):
    hours = make_hours(tmp_path, 4)
    total = make_sum(tmp_path / "total", *hours)
    for option in ("--since=2025-03-01T01:00Z", "--since=2025-03-01T03:00Z", "--until=2025-03-01T01:00Z",
                   "--half-life=1h"):
        assert export_folded(total, *hours, option) == export_folded(*hours, option)
        assert not re.search("split|half-lives", report(total, *hours, option).stderr)
    assert export_folded(total, hours[3], "--since=2025-03-01T03:00Z") == expect_hours(3)


@pytest.mark.parametrize("lines", [[], [("chunks",)]], ids=["stored", "derived"])
def test_subsets_by_label_are_disjoint_parts_of_their_sum(tmp_path, lines):
    zones = [make_named_recording(tmp_path / zone, {zone: 3}, ("label", "zone", zone), *lines) for zone in "ab"]
    total = make_sum(tmp_path / "total", *zones)
    first, second = (make_sum(tmp_path / f"only-{zone}", total, "--label", f"zone={zone}") for zone in "ab")
    for inputs in [first, second], [first, total], [first, *zones]:
        assert export_folded(*inputs) == {("a",): 3, ("b",): 3}


def test_append_compares_only_selected_labels(tmp_path):
    zones = [make_named_recording(tmp_path / zone, {zone: 3}, ("label", "zone", zone)) for zone in "abc"]
    fleet, total = make_sum(tmp_path / "fleet", *zones), tmp_path / "total"
    for zone in "aabb":
        merge(total, fleet, "--append", f"--label=zone={zone}")
    assert "already has all" in merge(total, *zones, "--append", "--label=zone=a").stderr
    assert "cannot be split" in merge(total, fleet, "--append", "--label=zone=b", "--label=zone=c", status=1).stderr
    assert export_folded(total) == {("a",): 3, ("b",): 3}


def test_append_without_new_recordings_still_checks_filters(tmp_path):
    zones = [make_named_recording(tmp_path / zone, {zone: 3}, ("label", "zone", zone)) for zone in "abc"]
    total = make_sum(tmp_path / "total", *zones[:2])
    expected = read_files(total)
    for option, message in ("--label=zone=typo", "(labels: zone=a, zone=b)"), ("--binary=typo", "(sampled: gone)"):
        messages = merge(total, *zones[:2], "--append", option, status=1).stderr
        assert message in messages and "already has all" not in messages
    assert "zone=a, zone=b, zone=c" in merge(total, *zones, "--append", "--label=zone=typo", status=1).stderr
    assert "already has all" in merge(total, *zones, "--append", "--label=zone=b", "--binary=gone").stderr
    assert read_files(total) == expected


@pytest.mark.parametrize("name", ["format_1", "format_2"])
def test_recording_of_earlier_release_counts_once(tmp_path, name):
    stored = ROOT / "tests" / "data" / name
    copy = shutil.copytree(stored, tmp_path / "copy")
    total = make_sum(tmp_path / "total", stored)
    twice = make_sum(tmp_path / "twice", stored, copy, total)
    assert read_summary(twice)["samples"] == read_summary(total)["samples"]


def test_each_appended_import_is_another_recording(tmp_path):
    for count in 1, 2, 3:
        run(PROFILER, "import", "-", "-o", tmp_path / "total", "--append",
            input="app 1 1.0: 1000 cpu-clock: 401000 work (/missing/app)\n")
        shutil.copytree(tmp_path / "total", tmp_path / f"after{count}")
    assert sum(export_folded(*sorted(tmp_path.iterdir())).values()) == 3
