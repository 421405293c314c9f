"""Kernel frames in synthetic recordings: views, filters, sums, and their effect on user programs' profiles."""
import pytest

from export_readers import read_pprof_costs, run_pprof
from reports import build_call_graph, report_functions, report_paths
from support import export_folded, merge, read_summary
from synthetic_recordings import ANONYMOUS, export, list_instructions, make_context, make_recording, make_sample

KERNEL, MODULE = ("kernel", "", "aa" * 20, "6.1.0"), ("kernel", "ext4", "bb" * 20, "6.1.0")


@pytest.fixture
def recording(tmp_path):
    """The program is named `e`, which the glob "[ext4]" would match."""
    return make_recording(tmp_path / "recording", ("other", ANONYMOUS, "e"), KERNEL, MODULE, ("name", 0, 1, "main"),
                          ("name", 1, 1, "vfs_read"), ("name", 1, 2, "kthread"), ("name", 2, 1, "ext4_read"),
                          make_sample((0, 1), count=5), make_sample((0, 1), (1, 1), count=20),
                          make_sample((0, 1), (1, 1), (2, 1), count=70), make_sample((1, 2), count=4),
                          make_sample((0, 1), (1, 0xffffffff)))


@pytest.mark.parametrize("glob, expected", [
    ("e", {("main",): 5}), ("[ext4]", {("main", "vfs_read", "ext4_read"): 70}),
    ("[kernel]", {("main", "vfs_read"): 20, ("kthread",): 4, ("main", "[kernel]"): 1})])
def test_binary_filter_selects_by_leaf(recording, glob, expected):
    assert export_folded(recording, "--binary", glob) == expected


@pytest.mark.parametrize("option, name", [("--binary", "[ext4]"), ("--binary", "[vdso]"), ("--comm", "[kthreadd]")])
def test_absent_name_in_brackets_is_no_character_class(tmp_path, option, name):
    recording = make_recording(tmp_path, ("other", ANONYMOUS, "e"), ("other", ANONYMOUS, "d"),
                               make_context(command="t"), make_sample((0, 1)), make_sample((1, 1)))
    assert "no samples" in export(recording, "folded", "-o", "-", option, name, status=1).stderr
    assert export_folded(recording, option, name + "*")


def test_kernel_frames_do_not_change_user_profiles(tmp_path):
    """The kernel is entered at every instruction, calls included."""
    program = build_call_graph(tmp_path)
    addresses = [address for _, address, _, _ in list_instructions(program)]
    user_samples = [make_sample((0, address), count=10 + address % 7) for address in addresses]
    without_frames = make_recording(tmp_path / "without", program, *user_samples,
                                    *(make_sample((0, address), count=50, in_kernel=1) for address in addresses))
    with_frames = make_recording(tmp_path / "with", program, KERNEL, *user_samples,
                                 *(make_sample((0, address), (1, 1), (1, 2), count=50) for address in addresses))
    for kind in "llvm", "bolt", "gmon":
        for directory in without_frames, with_frames:
            export(directory, kind, "-o", directory / kind)
        assert (with_frames / kind).read_bytes() == (without_frames / kind).read_bytes()


def test_every_view_and_export_shows_kernel_functions(recording):
    functions = report_functions(recording)
    assert [functions[name]["binary"] for name in ("vfs_read", "ext4_read")] == ["[kernel]", "[ext4]"]
    assert (functions["vfs_read"]["self"], functions["vfs_read"]["children"]) == (20, 90)
    assert report_paths(recording, "--tree")["main", "vfs_read", "ext4_read"] == 70
    assert report_paths(recording, "--callers")["ext4_read", "vfs_read", "main"] == 70
    assert read_pprof_costs(recording)["vfs_read"] == (20, 90)
    assert f"[ext4] {'bb' * 20}" in run_pprof(recording, "-raw")
    for kind in "callgrind", "html":
        assert "ext4_read" in export(recording, kind, "-o", "-").stdout


def test_pprof_main_binary_is_a_user_program(recording):
    assert "File: e\n" in run_pprof(recording, "-top")


def test_sum_adds_one_kernel_build_and_keeps_others_apart(recording, tmp_path):
    rebooted = make_recording(tmp_path / "rebooted", KERNEL, ("name", 0, 1, "vfs_read"), make_sample((0, 1), count=3))
    upgraded = make_recording(tmp_path / "upgraded", ("kernel", "", "cc" * 20, "6.1.1"), ("name", 0, 1, "vfs_write"),
                              make_sample((0, 1), count=2))
    merge(tmp_path / "sum", recording, rebooted, upgraded)
    functions = report_functions(tmp_path / "sum")
    assert (functions["vfs_read"]["self"], functions["vfs_write"]["self"]) == (23, 2)
    assert {row["build_id"]: row["samples"] for row in read_summary(tmp_path / "sum")["binaries"]
            if row["name"] == "[kernel]"} == {"aa" * 20: 28, "cc" * 20: 2}
    assert "(sampled: e, [kernel], [ext4])" in export(tmp_path / "sum", "folded", "--binary=typo", status=1).stderr
    assert [row["name"] for row in read_summary(tmp_path / "sum")["binaries"]] == ["e", "[ext4]", *2 * ["[kernel]"]]
