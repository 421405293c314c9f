"""The run summary, summary.json and export's messages. `merge` prints the same summary as `record`."""
import re
import shutil

import pytest

from reports import report
from support import PROFILER, PROFILING_FLAGS, build, read_build_id, read_summary, run, split_off_debug_file
from synthetic_recordings import (ANONYMOUS, OTHER, TIME, UNREAD, export, list_addresses, list_instructions,
                                  make_context, make_recording, make_sample)

SECOND = 10**9
LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"
REBUILD_HINT = re.compile("[Rr]ebuild|warning|-fprofile-sample-use|use it with|no discriminators")


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    directory = tmp_path_factory.mktemp("binaries")
    flags = {"app": PROFILING_FLAGS, "weak": ["-O2", "-g"], "bare": ["-O2"]}
    return {name: build("inline_levels.c", directory / name, *flags[name], "-Wl,--build-id") for name in flags}


def make_profile(directory, *rows, lines=(), **options):
    """Each row is (binary, the path at which it was sampled, sample count)."""
    declarations = [("binary", binary, path.rsplit("/")[-1], path) for binary, path, _ in rows]
    samples = [make_sample((index, list_addresses(binary, "outer")[0]), count=count)
               for index, (binary, _, count) in enumerate(rows)]
    make_recording(directory, *declarations, make_context(period=10**6), *samples, *lines, **options)
    (directory / "binaries").mkdir()
    for binary, _, _ in rows:
        shutil.copy(binary, directory / "binaries" / read_build_id(binary))
    return directory


def summarize(directory, *arguments):
    return run(PROFILER, "merge", "-o", directory.parent / "sum", directory, *arguments).stderr


def get_row_names(text):
    return re.findall(r"^ *[\d.]+% +\d+  (\S+)", text, re.M)


def test_kernel_time_has_separate_row(binaries, tmp_path):
    in_kernel = make_sample((0, list_addresses(binaries["weak"], "outer")[0]), count=990, in_kernel=1)
    directory = make_profile(tmp_path / "in", (binaries["weak"], LIBC, 2), lines=[in_kernel, make_sample(count=8)])
    text = summarize(directory)
    assert re.search(r"^ +99\.8% +998  \[kernel\]", text, re.M) and not REBUILD_HINT.search(text)
    assert [(row["name"], row["samples"]) for row in read_summary(tmp_path / "sum")["binaries"]] == \
        [("libc.so.6", 2), ("[kernel]", 998)]


def test_printed_flags_have_absolute_paths(binaries, tmp_path):
    make_profile(tmp_path / "in", (binaries["app"], "/opt/shop/app", 2000))
    summary = run(PROFILER, "merge", "in", "-o", "./a b", cwd=tmp_path).stderr
    assert f" -fprofile-sample-use='{tmp_path}/a b/app.prof'\n" in summary
    assert f"use it with -data='{tmp_path}/a b/app.fdata'\n" in export("a b", "bolt", cwd=tmp_path).stderr


def test_user_binaries_are_listed_first_and_only_they_get_hints(binaries, tmp_path):
    directory = make_profile(tmp_path / "in", (binaries["weak"], LIBC, 5000), (binaries["bare"], "/usr/bin/xz", 3000),
                             (binaries["app"], "/opt/shop/app", 2000))
    table, hint = summarize(directory).split("\nRebuild at -O2 or above, adding:\n")
    assert get_row_names(table) == ["app", "libc.so.6", "xz"] and not REBUILD_HINT.search(table)
    assert "-fpseudo-probe-for-profiling -flto=thin" in table.splitlines()[-1]
    assert hint == f"  app (clang): -g -fdebug-info-for-profiling -fprofile-sample-use={tmp_path}/sum/app.prof\n"
    assert not REBUILD_HINT.search(export(directory, "llvm").stderr)
    assert (directory / "libc.so.6.prof").exists()


@pytest.mark.parametrize("binary, path, arguments, has_hint", [
    ("bare", "/usr/local/bin/shop", [], True), ("bare", "/opt/shop/lib/libshop.so", [], True),
    ("weak", "/usr/bin/shop", [], True), ("weak", "/usr/lib/libshop.so.1", [], True),
    ("bare", "/usr/bin/xz", [], False), ("bare", "/lib64/libz.so.1", [], False), ("weak", LIBC, [], False),
    ("weak", LIBC, ["--binary", "libc*"], True)])
def test_system_binary_gets_no_rebuild_hint_unless_selected(binaries, tmp_path, binary, path, arguments, has_hint):
    directory = make_profile(tmp_path / "in", (binaries[binary], path, 1000))
    assert bool(REBUILD_HINT.search(summarize(directory, *arguments))) == has_hint
    assert bool(REBUILD_HINT.search(export(directory, "llvm", *arguments, status=None).stderr)) == has_hint


@pytest.mark.parametrize("debug_directory, has_hint", [("symbols", True), ("root/usr/lib/debug", False)])
def test_distribution_debug_file_does_not_imply_user_binary(binaries, tmp_path, debug_directory, has_hint):
    stripped = shutil.copy(binaries["app"], tmp_path / "shop")
    directory = make_profile(tmp_path / "in", (stripped, "/usr/bin/shop", 1000))
    split_off_debug_file(directory / "binaries" / read_build_id(stripped), tmp_path / debug_directory / "shop.debug")
    text = summarize(directory, "--debug-dir", tmp_path / debug_directory)
    assert "shop.prof" in text and bool(REBUILD_HINT.search(text)) == has_hint


def test_few_samples_give_one_line_and_no_rebuild_hint(binaries, tmp_path):
    directory = make_profile(tmp_path / "in", *((binaries[name], f"/srv/{name}", count)
                                                for name, count in [("weak", 3), ("bare", 2), ("app", 1)]))
    text = summarize(directory)
    assert text.splitlines()[2:] == [
        " 100.0%         6  in weak, bare, app (see summary.json)",
        "weak has too few samples for a useful profile; record it for longer, or while it is busy."]
    message, = export(directory, "llvm").stderr.splitlines()
    assert "weak.prof, app.prof" in message and "not enough samples" in message


def test_full_split_half_overlap_of_few_samples_is_insufficient(binaries, tmp_path):
    code = [(address, text) for name, address, _, text in list_instructions(binaries["app"]) if name == "outer"]
    branch, text = next((address, text) for address, text in code if text.startswith("j"))
    traces = [("run", 2, code[0][0], branch, int(text.split()[1], 16))]
    summarize(make_profile(tmp_path / "in", (binaries["app"], "/srv/app", 2), lines=traces))
    row, = read_summary(tmp_path / "sum")["binaries"]
    assert (row["agreement"], row["enough_samples"], row["record_times_longer"]) == (1, False, 10)


def test_summary_length_is_bounded_for_many_binaries(tmp_path):
    count = 10_000
    lines = [line for index in range(count)
             for line in (("other", UNREAD if index % 2 else ANONYMOUS, f"b{index}", "unreadable"),
                          make_sample((index, 1), count=100_000 if index < 60 else 1))]
    text = summarize(make_recording(tmp_path / "in", *lines))
    assert "JIT code that no perf map names" in text
    assert len(text.splitlines()) == 18 and f" and {count - 14 - 3} more (see summary.json)" in text


def test_jit_hint_names_runtime_of_thread_with_unnamed_code(tmp_path):
    text = summarize(make_recording(
        tmp_path / "in", ("other", UNREAD, "libnode.so", "unreadable"), ("other", UNREAD, "libjvm.so", "unreadable"),
        ("other", ANONYMOUS, "jit"), make_context(command="node"), make_sample((0, 1), count=9),
        make_context(command="pool-1-thread-1"), make_sample((1, 1)), make_sample((2, 1), count=90)))
    assert "run java with" in text


@pytest.mark.parametrize("kind", ["llvm", "bolt", "symbol-order", "gmon"])
@pytest.mark.parametrize("count, expected_quality", [(25, "not enough samples"), (5000, "enough samples")])
def test_export_prints_same_quality_as_run_summary(binaries, tmp_path, kind, count, expected_quality):
    directory = make_profile(tmp_path / "in", (binaries["app"], "/srv/app", count))
    quality = re.search(r"app\.prof \((.*)\)", summarize(directory))[1]
    assert quality.startswith(expected_quality)
    assert f"({quality})" in export(directory, kind).stderr
    assert f"({quality})" in export(directory, kind, "-o", tmp_path / "file").stderr
    assert (quality in export(directory, kind, "-o", "-").stderr) == (count == 25)


@pytest.mark.parametrize("event, counters, cpu_time, expected", [
    (("cpu-clock", TIME), {}, 1.5, " in 2.0 s (CPU time 1.50 s)"),
    (("cpu-clock", TIME), {"target.cpu_nanoseconds": 7 * SECOND}, 1.5, " in 2.0 s (CPU time 1.50 s)"),
    (("cpu-clock:u", TIME), {"target.cpu_nanoseconds": 7 * SECOND}, 7, " in 2.0 s (CPU time 7.00 s)"),
    (("page-faults", OTHER), {"target.cpu_nanoseconds": SECOND // 10}, 0.1,
     " in 2.0 s (CPU time 0.10 s, mostly sleeping or waiting)"),
    (("page-faults", OTHER), {}, None, " in 2.0 s")])
def test_summary_shows_cpu_time_and_wall_time(binaries, tmp_path, event, counters, cpu_time, expected):
    lines = [("duration", 2 * SECOND), *(("counter", *counter) for counter in counters.items())]
    directory = make_profile(tmp_path / "in", (binaries["app"], "/srv/app", 1500), lines=lines, events=[event])
    assert f"{expected}, 0 lost\n" in summarize(directory)
    assert f"{expected}.\n" in report(directory).stdout
    assert read_summary(tmp_path / "sum")["cpu_time"] == cpu_time


@pytest.mark.parametrize("lost_count, is_sleeping", [(0, True), (900, False)])
def test_lost_samples_are_not_reported_as_sleep(binaries, tmp_path, lost_count, is_sleeping):
    lines = [("duration", SECOND), ("counter", "lost.map_full", lost_count)]
    text = summarize(make_profile(tmp_path / "in", (binaries["app"], "/srv/app", 100), lines=lines))
    assert ("mostly sleeping" in text) == is_sleeping


def test_unreadable_binary_with_few_samples_shows_its_read_error(tmp_path):
    directory = make_recording(tmp_path / "part", ("other", UNREAD, "locked", "permission was denied"),
                               make_sample((0, 5), count=3))
    text = summarize(directory)
    assert "permission was denied" in text and "for longer" not in text
