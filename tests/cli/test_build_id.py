"""Different binaries with the same build ID."""
import shutil

from malformed_inputs import encode_body, write_recording
from sample_programs import COLLIDING_BUILD_ID, assert_separate_profiles
from support import PROFILER, export_folded, read_build_id, read_summary, run, split_off_debug_file
from synthetic_recordings import export_llvm_profile, list_addresses, make_recording, make_samples_in


def test_merge_separates_builds_with_colliding_build_id(tmp_path, colliding_builds):
    for program, function in zip(colliding_builds, ("first", "second")):
        app = shutil.copy(program, tmp_path / "app")
        part = make_recording(tmp_path / function, app, *make_samples_in(app, function))
        (part / "binaries").mkdir()
        app.rename(part / "binaries" / COLLIDING_BUILD_ID)
        run(PROFILER, "merge", part, "-o", tmp_path / "appended", "--append")
    run(PROFILER, "merge", tmp_path / "first", tmp_path / "second", "-o", tmp_path / "sum")
    assert_separate_profiles(tmp_path / "sum")
    assert_separate_profiles(tmp_path / "appended")


def test_export_rejects_file_with_same_build_id_and_different_code(tmp_path, colliding_builds):
    app = shutil.copy(colliding_builds[0], tmp_path / "app")
    output = make_recording(tmp_path / "output", app, *make_samples_in(app, "first"))
    (tmp_path / "symbols").mkdir()
    split_off_debug_file(shutil.copy(colliding_builds[1], tmp_path / "other"), tmp_path / "symbols/app.debug")
    run("strip", app)
    assert "second" not in export_llvm_profile(output, "--debug-dir", tmp_path / "symbols", status=1).stdout
    shutil.copy(colliding_builds[1], app)
    assert "same build ID but different code" in export_llvm_profile(output, status=1).stderr
    assert "first:" in export_llvm_profile(output, "--debug-dir", colliding_builds[0].parent).stdout


def test_merge_matches_recording_without_code_hash_by_build_id(tmp_path, colliding_builds):
    app = colliding_builds[0]
    old = write_recording(tmp_path / "old", encode_body(
        ["", "cpu-clock", read_build_id(app), "app", "complete"], events={"name": [1], "kind": [1]},
        binaries={"identity": [2], "name": [3]}, locations={"address": list_addresses(app, "first")[:1]},
        stacks={"caller": [0]}, samples={"stack": [1], "end": [4], "weight.count": [7], "weight.period": [7000]}))
    new = make_recording(tmp_path / "new", app, *make_samples_in(app, "first"))
    run(PROFILER, "merge", old, new, "-o", tmp_path / "sum")
    binary, = read_summary(tmp_path / "sum")["binaries"]
    assert binary["profile"] == "app.prof" and binary["samples"] == 7 + sum(export_folded(new).values())
