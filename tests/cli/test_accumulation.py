"""`merge`, `--append` and directories of intervals add recordings by one rule."""
from export_readers import count_by_release
from support import PROFILER, read_summary, run
from synthetic_recordings import make_named_recording

UNWEIGHTED_TEXT = "app 1 1.0: cpu-clock: 401000 work (/missing/app)\n"
WEIGHTED_TEXT = "app 1 1.0: 1000 cpu-clock: 401000 work (/missing/app)\n"


def test_merge_leaves_unlabeled_samples_unlabeled(tmp_path):
    parts = [make_named_recording(tmp_path / name, {"f": count}, *lines)
             for name, count, lines in (("labeled", 2, [("label", "release", "1")]), ("plain", 5, []))]
    run(PROFILER, "merge", parts[1], "-o", parts[0], "--append")
    assert count_by_release(parts[0]) == {"1": 2} and read_summary(parts[0])["labels"] == {}


def test_import_append_rejects_event_with_different_unit(tmp_path):
    run(PROFILER, "import", "-", "-o", tmp_path, input=WEIGHTED_TEXT)
    before = (tmp_path / "recording").read_bytes()
    rejection = run(PROFILER, "import", "-", "-o", tmp_path, "--append", input=UNWEIGHTED_TEXT, status=1)
    assert "another unit" in rejection.stderr and (tmp_path / "recording").read_bytes() == before
