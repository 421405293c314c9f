"""The export command, and where it finds binaries and debug files, on recordings with chosen samples."""
import functools
import os
import random
import re
import shutil

import pytest

from inline_stacks import find_innermost_address
from support import PROFILER, PROFILING_FLAGS, build, export_folded, read_build_id, run, split_off_debug_file
from synthetic_recordings import (ANONYMOUS, OTHER, TIME, UNREAD, export, export_llvm_profile, list_addresses,
                                  make_recording, make_sample, make_samples_in)

SOURCE = "inline_levels.c"


@pytest.fixture(scope="module")
def build_app(tmp_path_factory):
    @functools.cache
    def build_with(*flags, compiler="clang-19"):
        common = ["-O2", "-g"] if compiler == "gcc" else PROFILING_FLAGS
        return build(SOURCE, tmp_path_factory.mktemp("built") / "app", *common, "-Wl,--build-id", *flags,
                     compiler=compiler)
    return build_with


def copy_binary(binary, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(binary, path)
    return path


@pytest.fixture
def app(build_app, tmp_path):
    return copy_binary(build_app(), tmp_path / "bin" / "app")


def make_outer_recording(binary, *more):
    return make_recording(binary.parent.parent / "out", binary, *make_samples_in(binary, "outer"), *more)


def test_folded_has_inlined_frames_kernel_time_and_unknown_code(app, tmp_path):
    main, leaf = list_addresses(app, "main"), find_innermost_address(app)
    out = make_recording(tmp_path / "out", app, ("other", ANONYMOUS, "jit;\x1b 1"),
                         make_sample((0, main[0]), (0, leaf), count=3), make_sample((0, main[1]), (0, leaf), count=4),
                         make_sample((0, leaf), (0, main[0]), in_kernel=1), make_sample(count=2, in_kernel=1),
                         make_sample((0, 1), (1, 0x1234), count=5))
    assert export(out, "folded", "-o", "-").stdout == \
        "[app];[jit:? 1] 5\n[kernel] 2\nmain;outer;middle;inner 7\nouter;middle;inner;main;[kernel] 1\n"
    assert export_folded(out, "--binary", "jit*") == {("[app]", "[jit:? 1]"): 5}
    assert "(sampled: app, jit" in export(out, "folded", "--binary", "absent", status=1).stderr


def test_folded_demangles_cxx_and_rust(tmp_path):
    names = {"_ZN6shapes7Counter7advanceEi.cold": "shapes::Counter::advance",
             "_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
             "_RNvNtCs1234_7mycrate6module4work": "mycrate::module::work", "step 12": "step_12"}
    source = tmp_path / "names.s"
    source.write_text("".join(f'.type "{name}", @function\n"{name}": ret\n' for name in names))
    binary = build(source, tmp_path / "names.so", "-shared", "-nostdlib")
    out = make_recording(tmp_path / "out", binary, *make_samples_in(binary, *names))
    assert set(export_folded(out)) == {(name,) for name in names.values()}


def test_export_does_not_sum_different_events(app, tmp_path):
    location = (0, list_addresses(app, "main")[0])
    out = make_recording(tmp_path / "out", app, make_sample(location, count=3), make_sample(location, count=5, event=1),
                         events=[("page-faults", OTHER), ("cpu-clock", TIME)])
    assert export_folded(out) == {("main",): 5}
    assert export_folded(out, "--event", "page-faults") == {("main",): 3}
    assert "it has page-faults, cpu-clock" in export(out, "folded", "--event", "cycles", status=1).stderr
    assert "gives no execution counts" in export(out, "llvm", "--event", "page-faults", status=1).stderr


def test_llvm_export_rejects_non_execution_event(app, tmp_path):
    out = make_recording(tmp_path / "out", app, *make_samples_in(app, "outer"), events=[("page-faults", OTHER)])
    assert "gives no execution counts" in export(out, "llvm", status=1).stderr
    assert os.listdir(out) == ["recording"] and export_folded(out)


@pytest.mark.parametrize("arguments,message", [
    ("", "--format is needed"), ("--format svg", "the formats are llvm, llvm-binary"),
    ("--formula", "unrecognized option")])
def test_export_usage_error_exits_with_status_2(tmp_path, arguments, message):
    assert message in run(PROFILER, "export", *arguments.split(), cwd=tmp_path, status=2).stderr


def test_export_reports_missing_input_and_unwritable_output(app, tmp_path):
    assert "no profile-* directory" in run(PROFILER, "export", "--format=llvm", cwd=tmp_path, status=1).stderr
    assert "cannot open the file 'recording'" in export(tmp_path, "llvm", status=1).stderr
    out = make_outer_recording(app)
    assert "--debug-dir" in export(out, "llvm", "--debug-dir", tmp_path / "absent", status=1).stderr
    assert "cannot write" in export(out, "llvm", "-o", tmp_path / "absent" / "file", status=1).stderr
    assert "No space left" in export(out, "llvm", "-o", "/dev/full", status=1).stderr


def test_export_defaults_to_newest_directory(app, tmp_path):
    for name, function in ("profile-20250102-000000", "outer"), ("profile-20250101-000000", "main"):
        make_recording(tmp_path / name, app, make_sample((0, list_addresses(app, function)[0])))
    (tmp_path / "profile-20250103-000000").mkdir()
    run(PROFILER, "export", "--format", "folded", cwd=tmp_path)
    assert (tmp_path / "profile-20250102-000000" / "profile.folded").read_text() == "outer 1\n"


def test_file_fifo_and_stdout_receive_same_profile(app, tmp_path):
    out = make_outer_recording(app)
    export(out, "llvm")
    text = (out / "app.prof").read_text()
    assert "\nouter:" in text and export_llvm_profile(out).stdout == text
    assert export(out, "llvm", "-o", "/dev/stdout").stdout == text
    export(out, "llvm", "-o", tmp_path / "file")
    assert (tmp_path / "file").read_text() == text
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        export(out, "llvm", "-o", tmp_path / "pipe")
        assert pipe.read() == text


def test_profile_file_names_are_sanitized_and_unique_per_build(build_app, app, tmp_path):
    second, third = build_app("-O1"), build_app("-Os")
    out = make_recording(tmp_path / "out", app, second, ("binary", third, "../\x1bx"),
                         *(line for index, binary in enumerate([app, second, third])
                           for line in make_samples_in(binary, "outer", index=index)))
    export(out, "llvm", "--binary", app)
    assert set(os.listdir(out)) == {"recording", ".exports", f"app.{read_build_id(app)[:8]}.prof"}
    export(out, "llvm")
    assert set(os.listdir(out)) == {"recording", ".exports", "_._?x.prof", "app.prof",
                                    *(f"app.{read_build_id(one)[:8]}.prof" for one in (app, second))}
    assert "select one" in export_llvm_profile(out, status=2).stderr


def test_export_explains_skipped_binaries_and_continues(build_app, app, tmp_path):
    bare = copy_binary(build_app("-g0"), tmp_path / "bare")
    out = make_outer_recording(app, bare, ("other", UNREAD, "locked", "permission was denied"),
                               copy_binary(build_app("-O1"), tmp_path / "idle"),
                               *make_samples_in(bare, "outer", index=1), make_sample((2, 5)))
    messages = export(out, "llvm").stderr
    assert "bare: no debug information; rebuild with -g" in messages and "locked: permission was" in messages
    assert set(os.listdir(out)) == {"recording", ".exports", "app.prof"}
    for name in "idle", "absent":
        messages = export(out, "llvm", "--binary", name, status=1).stderr
        assert "no samples" in messages and "(sampled: app, bare, locked)" in messages


@pytest.mark.parametrize("build_id", ["-Wl,--build-id", "-Wl,--build-id=none"])
@pytest.mark.parametrize("location", ["bin/app.dbg", "bin/.debug/app.dbg", "symbols/deep/down/app.dbg"])
def test_separate_debug_file_is_used_unless_build_differs(build_app, tmp_path, build_id, location):
    app = copy_binary(build_app(build_id), tmp_path / "bin" / "app")
    out = make_outer_recording(app)
    expected = export_llvm_profile(out).stdout
    (tmp_path / "symbols").mkdir()
    split_off_debug_file(app, tmp_path / location)
    assert export_llvm_profile(out, "--debug-dir", tmp_path / "symbols").stdout == expected
    run("objcopy", "--only-keep-debug", build_app(build_id, "-O1"), tmp_path / location)
    messages = export_llvm_profile(out, "--debug-dir", tmp_path / "symbols", status=1).stderr
    assert f"{tmp_path / location} is from another build" in messages


@pytest.mark.parametrize("location", [
    "symbols/app", "symbols/renamed", "symbols/a/b/app", "symbols/.build-id/{0:.2}/{1}.debug", "out/binaries/{0}"])
def test_moved_binary_is_found_and_different_build_is_rejected(build_app, app, tmp_path, location):
    out, build_id = make_outer_recording(app), read_build_id(app)
    expected = export_llvm_profile(out).stdout
    (tmp_path / "symbols").mkdir()
    app.unlink()
    assert f"cannot find {app}" in export_llvm_profile(out, status=1).stderr
    assert "--debug-dir" in export(out, "folded").stderr and set(export_folded(out)) == {("[app]",)}
    copy_binary(build_app("-O1"), app)
    assert f"{app} is from another build" in export_llvm_profile(out, status=1).stderr
    app.unlink()
    os.mkfifo(app)
    copy_binary(build_app(), tmp_path / location.format(build_id, build_id[2:]))
    assert export_llvm_profile(out, "--debug-dir", tmp_path / "symbols").stdout == expected


def test_binary_and_debug_file_are_found_in_any_debug_dir_order(build_app, tmp_path):
    app = copy_binary(build_app("-Wl,--build-id=none"), tmp_path / "bin" / "app")
    out = make_outer_recording(app)
    expected = export_llvm_profile(out).stdout
    split_off_debug_file(app, tmp_path / "debug" / "deep" / "app.dbg")
    copy_binary(app, tmp_path / "code" / "deep" / "app")
    app.unlink()
    for directories in ("code", "debug"), ("debug", "code"):
        assert export_llvm_profile(out, *(f"--debug-dir={tmp_path / name}" for name in directories)).stdout == expected


def test_stored_inline_stacks_are_used_after_binary_is_deleted(app):
    out = make_outer_recording(app, ("resolve",))
    expected = export_folded(out)
    app.unlink()
    assert ("outer", "middle", "inner") in expected and export_folded(out) == expected
    assert not export(out, "folded", "-o", "-").stderr


def test_debug_file_without_binary_gives_inline_stacks_but_no_profile(app, tmp_path):
    samples = make_samples_in(app, "outer")
    run("objcopy", "--only-keep-debug", app, tmp_path / "app.debug")
    run("strip", "--strip-debug", app)
    out = make_recording(tmp_path / "out", app, *samples, ("resolve",))
    app.unlink()
    assert ("outer", "middle", "inner") not in export_folded(out)
    assert ("outer", "middle", "inner") in export_folded(out, "--debug-dir", tmp_path)
    assert "but not its code" in export_llvm_profile(out, "--debug-dir", tmp_path, status=1).stderr


def test_dwz_file_is_found_or_reported_missing(build_app, tmp_path):
    app = copy_binary(build_app(compiler="gcc"), tmp_path / "bin" / "app")
    out = make_outer_recording(app)
    expected = export_llvm_profile(out).stdout
    run("dwz", "-m", "common", app, copy_binary(app, tmp_path / "twin"), cwd=app.parent)
    assert export_llvm_profile(out).stdout == expected
    copy_binary(app.parent / "common", tmp_path / "symbols" / ".dwz" / "common")
    (app.parent / "common").unlink()
    assert f"dwz file {app.parent}/common, which is missing" in export_llvm_profile(out, status=1).stderr
    assert export_llvm_profile(out, "--debug-dir", tmp_path / "symbols").stdout == expected


@pytest.mark.parametrize("section", [".debug_info", ".debug_abbrev", ".debug_line", ".symtab", ".rela.plt"])
def test_corrupt_binary_does_not_affect_other_profiles(build_app, app, tmp_path, section):
    intact = copy_binary(build_app("-O1"), tmp_path / "sound")
    out = make_outer_recording(app, intact, *make_samples_in(intact, "outer", index=1))
    header = re.search(rf" {section} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", app).stdout)
    offset, size = (int(field, 16) for field in header.groups())
    export(out, "llvm")
    expected = (out / "sound.prof").read_text()
    image, generator = app.read_bytes(), random.Random(section)
    for _ in range(8):
        corrupt = bytearray(image)
        for _ in range(6):
            corrupt[offset + generator.randrange(size)] = generator.randrange(256)
        app.write_bytes(corrupt)
        (out / "sound.prof").unlink()
        assert "signal" not in export(out, "llvm").stderr and (out / "sound.prof").read_text() == expected
