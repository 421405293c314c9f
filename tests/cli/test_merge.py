"""The merge command."""
import itertools
import os
import shutil
from pathlib import Path

import pytest

from support import PROFILING_FLAGS, build, export_folded, merge, read_build_id, read_files, read_summary, run
from synthetic_recordings import (export, OTHER, TIME, UNREAD, export_llvm_profile, list_addresses, make_context,
                                  make_named_recording, make_recording, make_sample, make_samples_in, parse_profile)

BRANCHES, CYCLES = ("branches", 4), ("cycles", 2)  # With their enum event_kind.


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    return [build("inline_levels.c", tmp_path_factory.mktemp("built") / "app", *PROFILING_FLAGS,
                  "-Wl,--build-id", level) for level in ("-O2", "-O1")]


def read_first_build_id(directory):
    return read_summary(directory)["binaries"][0]["build_id"]


def test_binary_option_selects_one_of_two_builds_at_same_path(builds, tmp_path):
    for number, binary in enumerate(builds):
        app = Path(shutil.copy(binary, tmp_path / "app"))
        make_recording(tmp_path / str(number), app, *make_samples_in(app, "outer"))
    merge(tmp_path / "sum", tmp_path / "0", tmp_path / "1")
    gone, present = (f"app.{read_build_id(binary)[:8]}" for binary in builds)
    rejection = export(tmp_path / "sum", "bolt", "-o", "-", "--binary", "app", status=2)
    assert gone in rejection.stderr and present in rejection.stderr and not rejection.stdout
    assert "outer" in export_llvm_profile(tmp_path / "sum", "--binary", present).stdout


def test_append_reports_profile_that_cannot_be_regenerated(builds, tmp_path):
    app = Path(shutil.copy(builds[0], tmp_path / "app"))
    part = make_recording(tmp_path / "part", app, *make_samples_in(app, "outer"))
    assert "lacks the new" not in merge(tmp_path / "sum", part, "--append").stderr
    later = make_recording(tmp_path / "later", app, *make_samples_in(app, "outer"))
    app.unlink()
    assert "app.prof could not be regenerated" in merge(tmp_path / "sum", later, "--append").stderr


def test_merge_is_commutative_and_associative(builds, tmp_path):
    first, second = builds
    main, outer = list_addresses(first, "main"), list_addresses(first, "outer")
    renamed = shutil.copy(first, tmp_path / "alias")
    parts = [
        make_recording(tmp_path / "a", first, *make_samples_in(first, "outer"), ("label", "host", "a"),
                       ("label", "service", "web"), ("run", 7, outer[0], outer[1]), ("resolve",)),
        make_recording(tmp_path / "b", second, renamed, *make_samples_in(second, "outer", "main"),
                       make_context(command="other", period=77), make_sample((1, main[0]), (1, outer[2]), event=1),
                       ("label", "service", "web"), ("resolve",),
                       events=[("cpu-clock", TIME), ("page-faults", OTHER)]),
        make_recording(tmp_path / "c", ("other", UNREAD, "locked", "denied"), first, make_sample((0, 5)),
                       *make_samples_in(first, "main", index=1), ("label", "service", "web"), ("resolve",),
                       events=[BRANCHES])]
    results = []
    for number, order in enumerate(itertools.permutations(parts)):
        flat, pair, nested = (tmp_path / f"{name}{number}" for name in ("flat", "pair", "nested"))
        merge(flat, *order)
        merge(pair, *order[1:])
        merge(nested, order[0], pair)
        results += [read_files(flat), read_files(nested)]
    assert all(result == results[0] for result in results)
    assert len([name for name in results[0] if name.endswith(".prof")]) == 2


def test_merge_weights_samples_by_period(builds, tmp_path):
    app = builds[0]
    slow = make_recording(tmp_path / "slow", app, make_context(period=9000), *make_samples_in(app, "outer"))
    fast = make_recording(tmp_path / "fast", app, make_context(period=1000), *make_samples_in(app, "main"))
    combined = make_recording(tmp_path / "combined", app, make_context(period=9000), *make_samples_in(app, "outer"),
                              make_context(period=1000), *make_samples_in(app, "main"))
    merge(tmp_path / "sum", slow, fast)
    assert parse_profile((tmp_path / "sum" / "app.prof").read_text()) == \
        pytest.approx(parse_profile(export_llvm_profile(combined).stdout), rel=1e-6, abs=1)


def test_merged_summary_has_common_labels(tmp_path):
    parts = [make_named_recording(tmp_path / host, {host: 1}, ("label", "host", host), ("label", "service", "web"))
             for host in "ab"]
    merge(tmp_path / "sum", *parts)
    assert read_summary(tmp_path / "sum")["labels"] == {"service": "web"}


def test_merge_separates_events_and_defaults_to_most_sampled(tmp_path):
    few = make_named_recording(tmp_path / "few", {"few": 3}, events=[BRANCHES])
    many = make_named_recording(tmp_path / "many", {"many": 5})
    assert "--event branches" in merge(tmp_path / "sum", few, many).stderr
    assert export_folded(tmp_path / "sum") == {("many",): 5}
    assert export_folded(tmp_path / "sum", "--event", "branches") == {("few",): 3}
    # The order of a recording's own events is a choice, whichever of them has more samples.
    both = make_named_recording(tmp_path / "both", {"first": 1}, make_sample((0, 1), count=9, event=1),
                                events=[CYCLES, BRANCHES])
    assert "--event" not in merge(tmp_path / "alone", both).stderr
    assert read_summary(tmp_path / "alone")["event"] == "cycles"
    unweighted = make_named_recording(tmp_path / "unweighted", {"f": 1}, events=[("cpu-clock", CYCLES[1])])
    assert "another unit" in merge(tmp_path / "refused", many, unweighted, status=1).stderr


def test_merge_accumulates_into_existing_output(tmp_path):
    total, day = make_named_recording(tmp_path / "total", {"f": 2}), make_named_recording(tmp_path / "day", {"f": 1})
    for flags in [], ["--append"]:
        assert "both an input and the output" in merge(total, f"{total}/.", day, *flags, status=2).stderr
    assert "already contains a recording" in merge(total, day, status=1).stderr
    merge(total, total, day, "--overwrite")
    merge(total, make_named_recording(tmp_path / "next", {"f": 1}), "--append")
    assert export_folded(total) == {("f",): 4}


def test_merge_includes_intervals_and_prefers_unstripped_archived_binary(builds, tmp_path):
    app = shutil.copy(builds[0], tmp_path / "app")
    lines = [app, *make_samples_in(app, "outer")]
    single, hours = make_recording(tmp_path / "single", *lines), tmp_path / "hours"
    hours.mkdir()
    for hour in "01", "02":
        make_recording(hours / f"profile-20250101-{hour}0000.000", *lines)
    merge(tmp_path / "expected", single, hours)
    archived = f"binaries/{read_first_build_id(tmp_path / 'expected')}"
    for directory in single, hours:
        (directory / "binaries").mkdir()
    run("strip", app, "-o", single / archived)
    app.rename(hours / archived)
    merge(tmp_path / "each", *(f"{path}/" for path in hours.iterdir()))
    assert read_summary(tmp_path / "each")["samples"]["counted"] == 2 * sum(export_folded(single).values())
    for output, inputs in (tmp_path / "sum", (single, hours)), (hours, (hours, single, "--overwrite")):
        merge(output, *inputs)
        assert sorted(os.listdir(output)) == ["app.prof", "binaries", "recording", "summary.json"]
        assert (output / archived).read_bytes() == builds[0].read_bytes()
        assert (output / "app.prof").read_text() == (tmp_path / "expected" / "app.prof").read_text()
        assert sum(export_folded(output).values()) == 3 * sum(export_folded(single).values())


def test_merge_ignores_symlink_among_archived_binaries(builds, tmp_path):
    part = make_recording(tmp_path / "part", builds[0], *make_samples_in(builds[0], "outer"))
    merge(tmp_path / "first", part)
    (part / "binaries").mkdir()
    (part / "binaries" / read_first_build_id(tmp_path / "first")).symlink_to(builds[1])
    merge(tmp_path / "sum", part)
    assert not (tmp_path / "sum" / "binaries").exists()


def test_merged_stripped_recording_is_symbolized_again_with_debug_dir(builds, tmp_path):
    app = shutil.copy(builds[0], tmp_path / "app")
    outer = make_samples_in(app, "outer")[:-4]  # Padding has no name, which alone would have the binary read again.
    detailed = make_recording(tmp_path / "detailed", app, make_samples_in(app, "main")[0], ("resolve",))
    run("strip", "--strip-debug", app)
    stripped = make_recording(tmp_path / "stripped", app, *outer, ("resolve",))
    merge(tmp_path / "sum", detailed, stripped)
    assert ("outer", "middle", "inner") not in export_folded(tmp_path / "sum")
    assert ("outer", "middle", "inner") in export_folded(tmp_path / "sum", "--debug-dir", builds[0].parent)


def test_merge_reports_invalid_input_and_writes_no_output(tmp_path):
    good, corrupt = (make_named_recording(tmp_path / name, {"f": 1}) for name in ("good", "corrupt"))
    os.truncate(corrupt / "recording", 20)
    for bad, message in (corrupt, "truncated"), (tmp_path / "absent", "No such file"), (tmp_path, "'recording'"):
        messages = merge(tmp_path / "sum", good, bad, status=1).stderr
        assert str(bad) in messages and message in messages and not (tmp_path / "sum").exists()
    assert "any samples" in merge(tmp_path / "sum", make_recording(tmp_path / "empty"), status=1).stderr
    assert "name the directories" in merge(tmp_path / "sum", status=2).stderr
