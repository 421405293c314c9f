"""Several inputs, --since, --until, --half-life, --label and --binary, in report, export and merge."""
import os
import shutil
import time
from datetime import datetime, timezone

import pytest

from reports import report, report_functions, report_json
from stored_recordings import read_columns
from support import (PROFILER, PROFILING_FLAGS, ROOT, build, export_folded, merge, read_build_id, read_files,
                     read_summary, run)
from synthetic_recordings import (OTHER, TIME, UNREAD, export, export_llvm_profile, list_addresses, make_context,
                                  make_named_recording, make_named_stacks, make_recording, make_samples_in)

SECOND, HOUR, DAY = 10**9, 3600, 86400
MARCH_1 = int(datetime(2025, 3, 1, tzinfo=timezone.utc).timestamp())


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return build("inline_levels.c", tmp_path_factory.mktemp("built") / "app", *PROFILING_FLAGS, "-Wl,--build-id")


def make_times(start, duration=60):
    """Both arguments are in seconds."""
    return ("start", int(start * SECOND)), ("duration", duration * SECOND)


def make_timed_recording(directory, start, *lines, duration=60, count=100):
    """All samples are in a function that has the name of `directory`."""
    return make_named_recording(directory, {directory.name: count}, *make_times(start, duration), *lines)


def make_intervals(directory, count):
    """Interval N covers hour N of March 1, and samples the function hourN."""
    directory.mkdir()
    return [make_named_recording(directory / f"profile-20250301-{hour:02}0000.000", {f"hour{hour}": 10},
                                 *make_times(MARCH_1 + hour * HOUR, HOUR)) for hour in range(count)]


def list_functions(*arguments):
    return sorted(report_functions(*arguments))


def get_shares(*arguments):
    return {name: function["self_share"] for name, function in report_functions(*arguments).items()}


def read_numbers(directory, table, column):
    return [int(cell) for cell in read_columns(directory)[f"[{table}]", column]]


def test_several_inputs_equal_their_merge_in_any_order(app, tmp_path):
    outer = list_addresses(app, "outer")
    inputs = [
        make_recording(tmp_path / "a", app, *make_samples_in(app, "outer"), ("run", 7, outer[0], outer[1]),
                       *make_times(MARCH_1)),
        make_recording(tmp_path / "b", app, make_context(command="other", period=77),
                       *make_samples_in(app, "main", "outer"), ("label", "host", "b"), *make_times(MARCH_1 + HOUR)),
        make_named_recording(tmp_path / "c", {"f": 999}, *make_times(MARCH_1), events=[("page-faults", OTHER)])]
    for options in [], ["--half-life", "100m"]:
        merge(tmp_path / "sum", *inputs, "--overwrite", *options)
        for kind in "llvm", "bolt", "folded", "callgrind", "pprof", "html":
            outputs = []
            for arguments in [*inputs, *options], [*reversed(inputs), *options], [tmp_path / "sum"]:
                run(PROFILER, "export", *arguments, "--format", kind, "-o", tmp_path / "output")
                outputs.append((tmp_path / "output").read_bytes())
            assert outputs[0] == outputs[1] == outputs[2], kind
        assert report(*inputs, *options).stdout == report(*reversed(inputs), *options).stdout
        assert report_functions(*inputs, *options) == report_functions(tmp_path / "sum")


def test_export_of_several_inputs_writes_to_working_directory(app, tmp_path):
    inputs = [make_recording(tmp_path / name, app, *make_samples_in(app, name)) for name in ("outer", "main")]
    (tmp_path / "output").mkdir()
    for kind in "llvm", "folded":
        export(inputs[0], kind, inputs[1], cwd=tmp_path / "output")
    assert sorted(os.listdir(tmp_path / "output")) == ["app.prof", "profile.folded"]
    assert (tmp_path / "output" / "app.prof").read_text() == export_llvm_profile(*inputs).stdout
    assert [os.listdir(directory) for directory in inputs] == [["recording"]] * 2
    assert "absent" in report(*inputs, tmp_path / "absent", status=1).stderr


def test_binary_archived_in_any_input_is_found(app, tmp_path):
    copy = shutil.copy(app, tmp_path / "app")
    old, *recent = (make_recording(tmp_path / str(day), copy, *make_samples_in(app, "outer"),
                                   *make_times(MARCH_1 + day * DAY)) for day in range(3))
    expected = export_llvm_profile(*recent).stdout
    (old / "binaries").mkdir()
    copy.rename(old / "binaries" / read_build_id(app))
    export_llvm_profile(*recent, status=1)
    assert "outer" in export_llvm_profile(*recent, old).stdout
    assert export_llvm_profile(*recent, old, "--since", "2025-03-02Z").stdout == expected


@pytest.mark.parametrize("options, zone, hours", [
    ("--since 2025-03-01T02:00Z", "EST5", [2, 3]),
    ("--until 2025-03-01T02:00:00+00:00", "EST5", [0, 1]),
    ("--since 2025-03-01T03:00 --until 2025-03-01T04:00", "CET-1", [2]),
    ("--since 20250301T063000.0+0530 --until 2025-02-28T22:00-05", "UTC", [1, 2]),
    ("--until 2025-02-28", "XXX2", [0, 1]),
    ("--since 2025-03-01 --until 2025-03-01", "XXX2", [2, 3]),
    ("--since 2025-03-01T03:00", "XXX0YYY,J1,J300", [2, 3]),  # Daylight saving time.
    ("--since 2025-03-01T01:59:59,9Z --until 9999-12-31", "UTC", [2, 3]),
    ("--since 1900-01-01 --until 2025-03-01T01:00:01Z", "UTC", [0]),
])
def test_time_range_selects_intervals(tmp_path, monkeypatch, options, zone, hours):
    monkeypatch.setenv("TZ", zone)
    intervals = make_intervals(tmp_path / "hours", 4)
    expected = [f"hour{hour}" for hour in hours]
    assert list_functions(tmp_path / "hours", *options.split()) == expected
    assert list_functions(*intervals, *options.split()) == expected
    assert not report(tmp_path / "hours", *options.split()).stderr.count("time range")


def test_relative_time_range_applies_to_merge_output(tmp_path):
    now = int(time.time())
    inputs = [make_timed_recording(tmp_path / name, now - age, ("counter", "samples.taken", 101),
                                   ("counter", "lost.map_full", 1))
              for name, age in (("month", 30 * DAY), ("day", DAY), ("hour", 2 * HOUR), ("minute", 60))]
    assert export_folded(*inputs, "--since", "1h") == {("minute",): 100}
    merge(tmp_path / "sum", *inputs, "--since", "1w", "--until", "1h")
    summary = read_summary(tmp_path / "sum")
    assert list_functions(tmp_path / "sum") == ["day", "hour"]
    assert summary["samples"] == {"taken": 202, "counted": 200, "lost": {"map_full": 2}, "unnamed_kernel": {}}
    assert [summary[key] for key in ("start_time", "end_time", "duration")] == [now - DAY, now - 2 * HOUR + 60, 120]


def test_intervals_outside_range_are_not_decoded(tmp_path):
    first, _ = make_intervals(tmp_path / "hours", 2)
    content = (first / "recording").read_bytes()
    (first / "recording").write_bytes(content[:-4] + bytes(4))  # The checksum.
    assert "is skipped" in report(tmp_path / "hours").stderr
    assert "is skipped" not in report(tmp_path / "hours", "--since", "2025-03-01T01:00Z").stderr


def test_empty_time_range_names_recorded_times(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    intervals = make_intervals(tmp_path / "hours", 2)
    for result in (report(tmp_path / "hours", "--since", "7d", status=1),
                   merge(tmp_path / "sum", *intervals, "--until", "2025-01-01", status=1)):
        assert "recorded from 2025-03-01T00:00:00+0000 to 2025-03-01T02:00:00+0000" in result.stderr
    assert not (tmp_path / "sum").exists()


@pytest.mark.parametrize("name", ["format_1", "format_2"])
def test_time_range_applies_to_earlier_formats(name):
    stored = ROOT / "tests" / "data" / name
    start, = read_numbers(stored, "times", "start_time")
    before, after = (datetime.fromtimestamp(start / SECOND + offset, timezone.utc).isoformat() for offset in (-1, HOUR))
    assert report_json(stored, "--since", before, "--until", after) == report_json(stored)
    assert "there is no recording" in report(stored, "--until", before, status=1).stderr
    assert min(read_numbers(stored, "binaries", "first_seen")) == start


def test_recording_that_crosses_bound_is_reported(tmp_path):
    whole = make_timed_recording(tmp_path / "whole", MARCH_1, duration=3 * HOUR)
    result = report(whole, "--since", "2025-03-01T02:30Z")
    assert "100 samples" in result.stdout and "cannot be split" in result.stderr


def test_sum_that_crosses_bound_is_refused_or_reported(tmp_path):
    total = tmp_path / "total"
    for day in 0, 9:
        merge(total, make_timed_recording(tmp_path / f"day{day}", MARCH_1 + day * DAY), "--append")
    assert list_functions(total, "--since", "2025-03-01Z", "--until", "2025-03-10Z") == ["day0", "day9"]
    assert "does not keep the times of its parts" in report(total, "--since", "2025-03-09Z", status=1).stderr
    assert "is included whole" in report(total, "--since", "2025-03-02Z").stderr
    later = make_timed_recording(tmp_path / "later", MARCH_1 + 30 * DAY)
    result = report(total, later, "--since", "2025-03-09Z")
    assert "is omitted" in result.stderr and "day9" not in result.stdout


def test_recording_without_time_is_reported(tmp_path):
    timed = make_timed_recording(tmp_path / "timed", MARCH_1)
    imported = make_named_recording(tmp_path / "imported", {"imported": 100})
    result = report(timed, imported, "--until", "1h")
    assert f"{imported}: no time is recorded" in result.stderr and " imported\n" not in result.stdout
    assert "no input has a time" in report(imported, "--since", "1h", status=1).stderr
    assert "full weight" in report(timed, imported, "--half-life", "1h").stderr
    assert get_shares(timed, imported, "--half-life", "1h") == {"timed": 50, "imported": 50}


@pytest.mark.parametrize("arguments", [
    "--since yesterday", "--since 2025", "--since 202511", "--since 2025-02-30", "--until 2025-03-01T25:00",
    "--since 2025-03-01T10:00+", "--since 20250301-1430", "--since 2025-03-01T10:30.5", "--since=-1h", "--since=",
    "--since 1h --until 2h", "--half-life 0", "--label zone", "--label =west"])
def test_invalid_filter_is_usage_error(tmp_path, arguments):
    assert arguments.split()[0].split("=")[0] in report(tmp_path, *arguments.split(), status=2).stderr


def test_half_life_scales_periods_and_keeps_counts(app, tmp_path):
    outer = list_addresses(app, "outer")
    inputs = [make_recording(tmp_path / str(day), app, *make_named_stacks({f"day{day}": 100}),
                             ("run", 8, outer[day], outer[3]), ("counter", "target.cpu_nanoseconds", 4000),
                             *make_times(MARCH_1 + day * DAY)) for day in range(3)]
    merge(tmp_path / "sum", *inputs, "--half-life", "1d")
    assert sorted(read_numbers(tmp_path / "sum", "samples", "weight.period")) == [25000, 50000, 100000]
    assert read_numbers(tmp_path / "sum", "runs", "weight.period") == [2000, 4000, 8000]
    assert read_numbers(tmp_path / "sum", "runs", "weight.count") == [8] * 3
    summary = read_summary(tmp_path / "sum")
    assert (summary["samples"]["counted"], summary["duration"], summary["weighted_by_age"]) == (300, 105, True)
    assert "300 samples" in report(tmp_path / "sum").stdout and "weighted by age" in report(tmp_path / "sum").stdout
    # A running total gets the same weights.
    merge(tmp_path / "total", *inputs[:2], "--half-life", "1d")
    assert "span more" not in merge(tmp_path / "total", tmp_path / "total", inputs[2], "--half-life", "1d",
                                    "--overwrite").stderr
    assert export_folded(tmp_path / "total") == export_folded(tmp_path / "sum")
    assert "--overwrite" in merge(tmp_path / "total", inputs[2], "--half-life", "1d", "--append", status=2).stderr
    merge(tmp_path / "unweighted", *inputs)
    assert "span more than two half-lives" in report(tmp_path / "unweighted", "--half-life", "1d").stderr


def test_half_life_does_not_bias_periods_of_1(tmp_path):
    stacks = {f"f{index}": 1 for index in range(8)}
    # Weighting leaves two rows of each input with a period of 1, and the others with 0.
    inputs = [make_named_recording(tmp_path / str(host), stacks, make_context(period=1),
                                   *make_times(MARCH_1 + host / 1e6)) for host in range(64)]
    newest = make_timed_recording(tmp_path / "newest", MARCH_1 + 2 * DAY, make_context(period=1), count=128)
    shares = get_shares(*inputs, newest, "--half-life", "1d")
    assert shares.pop("newest") == pytest.approx(50, abs=0.3)
    # Each has a binomial count of mean 16 and standard deviation 3.5, in a total of 256.
    assert len(shares) == 8 and all(2 < share < 11 for share in shares.values())


def test_half_life_counts_from_newest_selected_input(app, tmp_path):
    inputs = [make_timed_recording(tmp_path / name, MARCH_1 + day * DAY, ("label", "version", version))
              for name, day, version in (("first", 0, 1), ("second", 1, 1), ("third", 100, 2))]
    for option in ("--label", "version=1"), ("--until", "2025-04-01"):
        assert export_folded(*inputs, "--half-life", "1d", *option) == {("first",): 100, ("second",): 200}
    retired = make_recording(tmp_path / "retired", app, make_context(period=10**6), *make_samples_in(app, "outer"),
                             *make_times(MARCH_1))
    assert "outer" in export_llvm_profile(retired, inputs[2], "--half-life", "1d").stdout


def test_label_filter_takes_any_value_of_all_keys(tmp_path):
    inputs = [make_named_recording(tmp_path / f"{zone}_{tier}", {f"{zone}_{tier}": 1}, ("label", "zone", zone),
                                   ("label", "tier", tier)) for zone in "abc" for tier in ("web", "db")]
    inputs.append(make_named_recording(tmp_path / "unlabeled", {"unlabeled": 1}))
    merge(tmp_path / "sum", *inputs)
    for directories in inputs, [tmp_path / "sum"]:
        assert list_functions(*directories, "--label", "zone=a") == ["a_db", "a_web"]
        assert list_functions(*directories, "--label=zone=a", "--label=tier=db", "--label=zone=c") == ["a_db", "c_db"]
        assert "zone=a, zone=b, zone=c)" in report(*directories, "--label", "zone=d", status=1).stderr
        assert "zone=d matches no" in report(*directories, "--label=zone=a", "--label=zone=d").stderr
    assert "labels: none" in report(inputs[-1], "--label", "zone=a", status=1).stderr


def test_label_filter_on_sum_equals_merge_of_selected_input(app, tmp_path):
    outer = list_addresses(app, "outer")
    common = [("counter", "samples.taken", 10 * len(outer)), ("duration", SECOND)]
    selected = make_recording(tmp_path / "a", app, *make_samples_in(app, "outer"), ("run", 7, outer[0], outer[1]),
                              ("label", "host", "a"), *common, ("resolve",))
    other = make_recording(tmp_path / "b", app, ("other", UNREAD, "private"), ("run", 900, outer[0], outer[2]),
                           *make_named_stacks({"f;g": 10 * len(outer)}, binary=1), ("label", "host", "b"), *common,
                           events=[("cpu-clock", TIME), ("page-faults", OTHER)])
    merge(tmp_path / "sum", selected, other)
    merge(tmp_path / "expected", selected)
    assert "estimates" in merge(tmp_path / "actual", tmp_path / "sum", "--label", "host=a").stderr
    assert read_files(tmp_path / "actual") == read_files(tmp_path / "expected")
    assert export_llvm_profile(tmp_path / "sum", "--label", "host=a").stdout == export_llvm_profile(selected).stdout


def test_label_filter_on_sum_keeps_counters_consistent(tmp_path):
    inputs = [make_timed_recording(tmp_path / host, MARCH_1, ("label", "host", host), ("counter", "samples.taken", 12),
                                   ("counter", "lost.map_full", 1), ("counter", "lost.by_perf", 1), count=count)
              for host, count in (("a", 5), ("b", 15))]
    merge(tmp_path / "sum", *inputs, "--half-life", "1d")
    merge(tmp_path / "subset", tmp_path / "sum", "--label", "host=a")
    summary = read_summary(tmp_path / "subset")
    assert summary["samples"]["taken"] == 5 + sum(summary["samples"]["lost"].values())
    assert (summary["labels"], summary["duration"], summary["weighted_by_age"]) == ({"host": "a"}, 60, True)


def test_diff_applies_filters_to_both_sides(tmp_path):
    for side, count in ("before", 10), ("after", 30):
        (tmp_path / side).mkdir()
        for hour, zone in enumerate("aab"):
            make_named_recording(tmp_path / side / f"profile-20250301-0{hour}0000.000", {f"hour{hour}": count},
                                 ("label", "zone", zone), *make_times(MARCH_1 + hour * HOUR))
    functions = report_functions(*(tmp_path / "after").iterdir(), "--diff", tmp_path / "before", "--label", "zone=a",
                                 "--since", "2025-03-01T01:00Z")
    assert {name: (row["before"], row["after"]) for name, row in functions.items()} == {"hour1": (10, 30)}


def test_binary_option_matches_soname_and_build(tmp_path):
    library = build("inline_levels.c", tmp_path / "libapp-2.5.so", *PROFILING_FLAGS, "-shared", "-fPIC",
                    "-Wl,--build-id,-soname,libapp.so.7")
    # A binary without an mtime is as in recordings of earlier releases.
    output = make_recording(tmp_path / "output", library, ("other", UNREAD, "libold.so.1.2.3"),
                            *make_samples_in(library, "outer"), *make_named_stacks({"old": 1}, binary=1))
    build_id = read_build_id(library)[:8]
    for glob in "libapp.so.7", "libapp.so*", f"libapp-2.5.so.{build_id}", f"libapp.so.7.{build_id}", f"*.{build_id}":
        assert {row["binary"] for row in report_functions(output, "--binary", glob).values()} == {library.name}
    assert "outer" in export_llvm_profile(output, "--binary", "libapp.so.7").stdout
    assert list_functions(output, "--binary", "libold.so.1") == ["old"]
    for glob in "libapp.so", "libapp.so.7.00000000", f"libold*.{build_id}", "libold.so":
        report(output, "--binary", glob, status=1)


def test_sum_keeps_times_of_each_build(app, tmp_path):
    inputs = []
    for day in 3, 1, 2:
        copy = shutil.copy(app, tmp_path / "app")
        os.utime(copy, (0, MARCH_1 + day))
        inputs.append(make_recording(tmp_path / str(day), copy, *make_samples_in(app, "outer"),
                                     *make_times(MARCH_1 + day * DAY)))
    merge(tmp_path / "sum", *inputs, make_timed_recording(tmp_path / "earlier", MARCH_1))
    actual = [read_numbers(tmp_path / "sum", "binaries", name)[0] for name in ("mtime", "first_seen", "last_seen")]
    assert actual == [(MARCH_1 + offset) * SECOND for offset in (1, DAY, 3 * DAY + 60)]
