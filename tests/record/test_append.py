"""`record --append`, and `merge` of live recordings."""
import shutil

import pytest

from export_readers import count_by_release
from stored_recordings import count_samples_by_label, read_columns
from support import PROFILER, PROFILING_FLAGS, ROOT, build, export_folded, merge, read_files, read_summary, record, run
from synthetic_recordings import parse_profile


@pytest.mark.parametrize("options", [[], ["--interval", "1h"]], ids=["single", "intervals"])
def test_append_preserves_per_sample_labels(tmp_path, programs, options):
    output = tmp_path / "output"
    for release in 1, 2:
        record(output, "--append", *options, "--label", f"release={release}", "--label", "team=web",
               *programs.get_breakpoint_options("paths"), "--", programs["paths"], release)
    run(PROFILER, "merge", output, "-o", tmp_path / "sum")
    for directory in output, tmp_path / "sum":
        assert count_by_release(directory) == {"1": 1370, "2": 2 * 1370}
        assert read_summary(directory)["labels"] == {"team": "web"}
        assert sum(export_folded(directory, "--label", "release=2", "--since", "1h").values()) == 2 * 1370
    binaries = read_columns(tmp_path / "sum")
    assert str(programs["paths"].stat().st_mtime_ns) in binaries["[binaries]", "mtime"]
    assert '"libc.so.6"' in binaries["[binaries]", "soname"]


def test_record_append_rejects_different_unit_before_sampling(tmp_path):
    without_period = "app 1 1.0: cpu-clock: 401000 work (/missing/app)\n"
    run(PROFILER, "import", "-", "-o", tmp_path / "output", input=without_period)
    rejection = record("output", "--append", "-e", "cpu-clock", "--", "touch", "ran", status=1, cwd=tmp_path)
    assert "another unit" in rejection.stderr and not (tmp_path / "ran").exists()


def test_append_to_format_1_preserves_existing_labels(tmp_path, programs):
    directory = shutil.copytree(ROOT / "tests/data/format_1", tmp_path / "output")
    old_stacks = export_folded(directory)
    assert count_samples_by_label(directory)["shop"] == 100
    record(directory, "--append", "--label", "service=new", *programs.get_breakpoint_options("paths"), "--",
           programs["paths"])
    counts = count_samples_by_label(directory)
    assert (counts["shop"], counts["new"]) == (100, 1370) and export_folded(directory) == old_stacks


def test_merge_of_live_recordings_sums_weighted_samples(tmp_path):
    app = build("inline_levels.c", tmp_path / "app", *PROFILING_FLAGS, "-Wl,--build-id")
    parts = [tmp_path / "one", tmp_path / "two"]
    for part, frequency in zip(parts, [1000, 4000]):
        record(part, "-e", "cpu-clock", "-F", frequency, "--", app, 20_000)
    assert "-fprofile-sample-use=" in merge(tmp_path / "sum", *parts).stderr
    one, two, both = (export_folded(directory) for directory in (*parts, tmp_path / "sum"))
    assert both == {stack: 4 * one.get(stack, 0) + two.get(stack, 0) for stack in {*one, *two}}
    for group, key in ("samples", "taken"), ("samples", "counted"), ("traces", "count"):
        assert read_summary(tmp_path / "sum")[group][key] == sum(read_summary(part)[group][key] for part in parts) > 0
    assert parse_profile((tmp_path / "sum" / "app.prof").read_text())["outer", "total"] > 0
    merge(tmp_path / "other", *reversed(parts))
    assert read_files(tmp_path / "other") == read_files(tmp_path / "sum")


def test_merge_weight_is_independent_of_trace_length(tmp_path):
    (tmp_path / "app.c").write_text("""volatile unsigned sink;
        __attribute__((noinline)) void one(void) { sink++; }
        __attribute__((noinline)) void two(void) { sink--; }
        int main(int count, char **words) {
            for (unsigned i = 0; i < 200000000; i++)
                if (*(volatile char *)words[1] == '1')
                    one();
                else
                    two();
        }""")
    binary = build(tmp_path / "app.c", tmp_path / "app")
    for arm, length in ("1", 4), ("2", 64), ("0", 0):
        record(tmp_path / arm, "-e", "cpu-clock", "-F", 1000, "--trace", length, "--", binary, arm)
    assert "no branch traces" not in merge(tmp_path / "sum", tmp_path / "1", tmp_path / "2").stderr
    profile = parse_profile((tmp_path / "sum" / "app.prof").read_text())
    by_time = read_summary(tmp_path / "2")["samples"]["counted"] / read_summary(tmp_path / "1")["samples"]["counted"]
    assert 0.4 < profile["two", "head"] / profile["one", "head"] / by_time < 2.5
    assert "1 of 2 input recordings have no branch traces" in \
        merge(tmp_path / "mixed", tmp_path / "1", tmp_path / "0").stderr
