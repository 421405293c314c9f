"""Output directories with corrupt recordings, or with files that the profiler did not write."""
import os

from reports import report
from support import PROFILER, build, export_folded, run
from synthetic_recordings import export, make_named_recording, make_recording, make_samples_in


def test_corrupt_interval_is_skipped_and_reported(tmp_path):
    (tmp_path / "all").mkdir()
    intervals = [
        make_named_recording(tmp_path / f"all/profile-20250101-0{hour}0000.000", {"f": 2**hour}) for hour in range(3)]
    os.truncate(intervals[1] / "recording", 0)
    results = [report(tmp_path / "all"), export(tmp_path / "all", "folded"),
               run(PROFILER, "merge", tmp_path / "all", "-o", tmp_path / "combined"),
               run(PROFILER, "merge", *(tmp_path / "all").glob("[!.]*"), "-o", tmp_path / "each")]
    assert all(intervals[1].name in result.stderr and "skipped" in result.stderr for result in results)
    assert [export_folded(tmp_path / name) for name in ("all", "combined", "each")] == [{("f",): 5}] * 3
    rejection = run(PROFILER, "merge", tmp_path / "all", "-o", tmp_path / "all", "--overwrite", status=1)
    assert "1 could not be read" in rejection.stderr and all(interval.exists() for interval in intervals)
    for interval in intervals:
        os.truncate(interval / "recording", 0)
    assert "none of the intervals" in report(tmp_path / "all", status=1).stderr


def test_incomplete_append_is_ignored_but_truncated_recording_is_rejected(tmp_path):
    make_named_recording(tmp_path, {"f": 3})
    content = (tmp_path / "recording").read_bytes()
    (tmp_path / "recording").write_bytes(content + content[32:50])
    assert export_folded(tmp_path) == {("f",): 3}
    for size in 20, 32, 36, len(content) - 1:
        (tmp_path / "recording").write_bytes(content[:size])
        assert "truncated" in report(tmp_path, status=1).stderr


def test_overwrite_removes_only_profiler_files(tmp_path):
    app = build("spin.c", tmp_path / "app")
    output = make_recording(tmp_path / "output", app, *make_samples_in(app, "work"))
    for kind in "symbol-order", "section-order", "folded":
        export(output, kind)
    own_names = ["app.ld", "app.prof", "profile.html", "app.section-order"]
    for name in own_names:
        (output / name).write_text("mine")
    run(PROFILER, "merge", make_named_recording(tmp_path / "new", {"f": 1}), "-o", output, "--overwrite")
    assert sorted(os.listdir(output)) == sorted([*own_names, "recording", "summary.json"])
