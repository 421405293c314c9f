"""Names and stacks in code without symbols, section headers or CFI."""
import re
import shutil
from collections import Counter

import pytest

from sample_programs import FIXED, WITHOUT_CFI
from stripping import add_mini_debug_info, remove_section_headers
from support import (PROFILER, TOOLS, build, export_folded, get_breakpoint_options, read_function_addresses, run,
                     split_off_debug_file)
from synthetic_recordings import make_recording, make_sample

DEBUG_FRAME = ["-g", "-fno-omit-frame-pointer", *FIXED, *WITHOUT_CFI]


def assert_paths_are_exact(recorded, name=str):
    assert recorded.count_ending_with(*map(name, ["all_paths", "by_a", "leaf"])) == 1000
    assert recorded.count_ending_with(*map(name, ["all_paths", "by_b", "leaf"])) == 300
    assert recorded.count_ending_with(*map(name, ["all_paths", "by_b", "by_c", "leaf"])) == 70
    assert recorded.summary["stacks"]["complete"] == recorded.sample_count


@pytest.mark.one_kernel
def test_code_without_cfi_or_frame_pointers_is_unwound(machine, programs):
    assert_paths_are_exact(machine.record(*programs.get_breakpoint_options("paths_without_cfi"), "-g", "--trace", 0,
                                          "--", programs["paths_without_cfi"]))


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_frameless_leaf_keeps_its_caller_among_frame_pointers(host, tmp_path, compiler):
    program = build("paths.c", tmp_path / "app", *FIXED, *WITHOUT_CFI, "-fno-omit-frame-pointer",
                    "-momit-leaf-frame-pointer", compiler=compiler)
    assert_paths_are_exact(host.record(*get_breakpoint_options(program), "-g", "--", program))


def test_target_of_tail_call_is_unwound_after_its_first_call(host, tmp_path):
    program = build("tail_call_frame.s", tmp_path / "app", "-nostdlib", "-static")
    recorded = host.record(*get_breakpoint_options(program), "-g", "--", program)
    assert recorded.stacks == {("_start", "target", "leaf"): 1} and recorded.summary["stacks"]["complete"] == 1


@pytest.mark.parametrize("path", ["/lib/x86_64-linux-gnu/libc.so.6", "/usr/aarch64-linux-gnu/lib/libc.so.6"])
def test_inferred_rules_agree_with_cfi_of_libc(path):
    counts = Counter(run(TOOLS / "check_gap_rules", path, "forward").stdout.split()[1::2])
    assert not counts["misdecoded"] and counts["wrong"] < 0.005 * counts.total() < 0.1 * counts["right"], counts
    assert counts["right"] > 0.9 * counts.total(), counts


@pytest.mark.parametrize("location", ["binary", "debug_link", "debug_directory", "mini_debug_info", "nowhere"])
def test_debug_frame_is_found(host, tmp_path, location):
    program = build("opaque_frame.c", tmp_path / "app", *DEBUG_FRAME, compiler="gcc")
    options = get_breakpoint_options(program)
    if location == "debug_link":
        split_off_debug_file(program, tmp_path / "app.debug")
    elif location == "debug_directory":
        split_off_debug_file(program, tmp_path / "symbols/app.debug")
        options += ["--debug-dir", tmp_path / "symbols"]
    elif location == "mini_debug_info":
        add_mini_debug_info(program)
    elif location == "nowhere":
        run("strip", "--strip-debug", program)
    recorded = host.record(*options, "-g", "--", program)
    stack, = recorded.stacks
    if location == "nowhere":
        assert stack == ("opaque", "leaf") and recorded.summary["stacks"]["no_unwind_rule"] == 1
    else:
        assert stack[-4:] == ("main", "outer", "opaque", "leaf") and recorded.summary["stacks"]["complete"] == 1


@pytest.mark.parametrize("padding_mebibytes, is_read", [(4, True), (20, False)])
def test_mini_debug_info_has_expansion_limit(host, tmp_path, padding_mebibytes, is_read):
    program = build("opaque_frame.c", tmp_path / "app", *DEBUG_FRAME, compiler="gcc")
    options = get_breakpoint_options(program)
    add_mini_debug_info(program, padding_mebibytes << 20)
    stack, = host.record(*options, "-g", "--", program).stacks
    assert (stack[-1] == "leaf") == is_read


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_file_without_section_headers_has_dynamic_symbols(host, tmp_path, hash_style):
    program = build("paths.c", tmp_path / "app", "-O2", *FIXED, "-rdynamic", f"-Wl,--hash-style={hash_style}")
    options = get_breakpoint_options(program)
    remove_section_headers(program)
    assert_paths_are_exact(host.record(*options, "-g", "--", program))


def test_names_of_fde_ranges_reach_no_optimizer_or_linker(tmp_path):
    program = build("paths.c", tmp_path / "app", "-O2", *FIXED, "-Wl,--export-dynamic-symbol=leaf")
    caller, leaf = (read_function_addresses(program)[name] for name in ("by_a", "leaf"))
    run("strip", program)
    directory = make_recording(tmp_path / "in", program, make_sample((0, caller), (0, leaf), count=900),
                               make_sample((0, caller), count=900), ("resolve",))
    assert (f"[app+{caller:#x}]", "leaf") in export_folded(directory)
    for kind in "bolt", "symbol-order", "call-graph-order", "section-order", "ld-script":
        result = run(PROFILER, "export", directory, "--format", kind, "-o", "-", status=1)
        assert "the binary has no symbol table" in result.stderr and not result.stdout


@pytest.mark.parametrize("has_section_headers", [True, False])
def test_stripped_binary_has_function_for_each_fde(host, programs, tmp_path, has_section_headers):
    program, addresses = shutil.copy(programs["paths"], tmp_path / "app"), read_function_addresses(programs["paths"])
    run("strip", program) if has_section_headers else remove_section_headers(program)
    recorded = host.record(*programs.get_breakpoint_options("paths"), "-g", "--", program)
    assert_paths_are_exact(recorded, lambda name: f"[app+{addresses[name]:#x}]")
    annotation = run(PROFILER, "report", recorded.directory, "--stdio", "--annotate",
                     f"[app+{addresses['by_a']:#x}]").stdout
    assert re.search(rf"call .*<\[app\+{addresses['leaf']:#x}\]>", annotation) and " ret" in annotation

    (tmp_path / "symbols").mkdir()
    run("strip", "--strip-debug", programs["paths"], "-o", tmp_path / "symbols/app")
    assert {stack[-1] for stack in export_folded(recorded.directory, "--debug-dir", tmp_path / "symbols")} == {"leaf"}
