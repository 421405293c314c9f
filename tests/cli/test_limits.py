"""The limits of docs/limits.md, and inputs whose cost could be superlinear in their size. Every command runs with
rlimits on memory and CPU time, which such a cost would exceed."""
import os
import re
import struct

import pytest

from malformed_inputs import (assemble, assemble_go_program, encode_body, encode_field, encode_single_stack,
                              repeat_headers, write_recording)
from support import PROFILER, parse_folded, read_summary, run
from synthetic_recordings import make_recording, make_sample

START = 0x401000
INT64_MAX = 2**63 - 1


def run_limited(*arguments, **options):
    return run("prlimit", f"--as={256 << 20}", "--cpu=10", PROFILER, *arguments, **options)


def export_folded_limited(directory):
    return parse_folded(run_limited("export", directory, "--format", "folded", "-o", "-").stdout)


def read_rejection(*arguments, **options):
    message, = run_limited(*arguments, status=1, **options).stderr.splitlines()
    return message


@pytest.mark.parametrize("content, size, expected", [
    (lambda: b"", 2**30 + 1, "larger than the format's limit of 1 GiB"),
    (lambda: b"", 2**30, "truncated"),
    (lambda: encode_body([""]) + bytes(20 << 20), 1 << 20,
     "corrupt: a chunk's decompressed size differs from its header"),
    (lambda: encode_single_stack(), 1000, "corrupt: a chunk's decompressed size differs from its header"),
    (lambda: encode_body([""]) + encode_field(4, b"") * (5 << 20), None, "corrupt: the protobuf message is malformed"),
    (lambda: encode_single_stack(depth=65537), None, "a stack deeper than the limit of 65536 frames"),
    (lambda: encode_single_stack(inlined=2049), None, "an inline stack deeper than the limit of 2048 frames"),
    (lambda: encode_single_stack(counts=[INT64_MAX, 1], periods=[1, 1]), None, "more than the limit of 2^63 - 1"),
    (lambda: encode_single_stack(counts=[1, 1], periods=[5, 2**64 - 1]), None, "more than the limit of 2^63 - 1"),
])
def test_recording_over_limit_is_rejected(tmp_path, content, size, expected):
    message = read_rejection("report", write_recording(tmp_path, content(), size))
    assert f"{tmp_path}: the recording" in message and expected in message


def test_oversized_recording_file_is_rejected_unread(tmp_path):
    os.truncate(write_recording(tmp_path, encode_single_stack()) / "recording", 1 << 36)
    assert "longer than its header says" in read_rejection("report", tmp_path)


@pytest.mark.parametrize("depth, inlined", [(65536, 1), (1, 2048)])
def test_recording_at_limits_supports_every_view(tmp_path, depth, inlined):
    write_recording(tmp_path, encode_single_stack(depth, inlined, counts=[INT64_MAX], periods=[INT64_MAX]))
    assert export_folded_limited(tmp_path) == {("f",) * depth * inlined: INT64_MAX}
    for view in "--stdio", "--tree", "--callers", f"--diff={tmp_path}":
        assert "100.00%" in run_limited("report", tmp_path, view).stdout
    for kind in "pprof", "callgrind", "html":
        run_limited("export", tmp_path, "--format", kind)


def test_sum_overflow_is_rejected(tmp_path):
    parts = [
        write_recording(tmp_path / f"profile-20240101-00000{number}.000",
                        encode_single_stack(periods=[INT64_MAX - number])) for number in range(3)]
    assert "limit of 2^63 - 1" in read_rejection("report", tmp_path)
    assert "limit of 2^63 - 1" in read_rejection("merge", *parts, "-o", tmp_path / "sum")


def make_exponential_name(levels):
    """f<a, b<a, a>, b<b<a, a>, b<a, a>>, ...>, where each argument refers twice to the one before."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return "_Z1fI1a1bIS0_S0_E" + "".join(f"S1_IS{digit}_S{digit}_E" for digit in digits[2:2 + levels]) + "Evv"


def test_name_with_exponential_demangling_stays_mangled(tmp_path):
    short, long = make_exponential_name(1), make_exponential_name(34)
    assert export_folded_limited(write_recording(tmp_path, encode_single_stack(name=short))) == {
        ("f<a, b<a, a>, b<b<a, a>, b<a, a> > >",): 1}
    assert export_folded_limited(write_recording(tmp_path, encode_single_stack(name=long))) == {(long,): 1}
    text = f"app 1 1.0: 1 cycles: {START:16x} {long}+0x0 ({tmp_path}/app)\n"
    run("objcopy", "--redefine-sym", f"_start={long}", assemble(tmp_path / "app"))
    run_limited("import", "-", "-o", tmp_path / "out", input=text)
    assert read_summary(tmp_path / "out")["binaries"][0]["build_id"]


HEADER = "app 1 1.0: 1 cycles:\n"


@pytest.mark.parametrize("text, expected", [
    (lambda: HEADER + f"\t{16:16x} f (/gone)\n" * 65537, "line 65538: the call chain is longer than the limit"),
    (lambda: HEADER + f"\t{16:16x} f (inlined)\n" * 2049, "an inline stack deeper than the limit of 2048"),
    (lambda: f"app 1 1.0: {INT64_MAX + 1} cycles: 10 f (/gone)\n", "line 1: the count exceeds the limit"),
    (lambda: f"app 1 1.0: {INT64_MAX} cycles: 10 f (/gone)\n" * 3, "more than the limit of 2^63 - 1"),
    (lambda: f"app 1 1.0: PERF_RECORD_LOST lost {INT64_MAX}\n" * 2, "line 2: the count exceeds the limit"),
])
def test_perf_script_over_limit_is_rejected(tmp_path, text, expected):
    assert expected in read_rejection("import", "-", "-o", tmp_path / "out", input=text())
    assert not (tmp_path / "out").exists()


def test_nested_parentheses_parse_in_linear_time(tmp_path):
    lines = (f"app 1 1.0: 1 cycles: 10 f{' (' * 130000} (/gone)\n" for _ in range(80))
    run_limited("import", "-", "-o", tmp_path, input="".join(lines))
    assert read_summary(tmp_path)["samples"]["counted"] == 80


def test_mapping_lookup_scales_to_many_mappings(tmp_path):
    """Each is in the oldest mapping. Only the last of its three offsets leads to the code."""
    app, count, base = assemble(tmp_path / "app", padding=300000), 150000, 0x7f0000000000
    mapping = "a 1 1.0: PERF_RECORD_MMAP 1/1: [{:#x}({:#x}) @ {:#x}]: x " + f"{app}\n"
    lines = [*(mapping.format(base, 2 * count, offset) for offset in (0x900000, 0x800000, 0x1000)),
             *(mapping.format(base + (number << 20), 4096, 0) for number in range(1, count)),
             *(f"a 1 1.0: 1 faults: {base + 2 * number:x} [unknown] ({app})\n" for number in range(count))]
    run_limited("import", "-", "-o", tmp_path / "out", "--elf", app, input="".join(lines))
    assert export_folded_limited(tmp_path / "out") == {("_start",): count}


def test_oversized_profile_is_rejected_unread(tmp_path):
    (tmp_path / "app.prof").touch()
    os.truncate(tmp_path / "app.prof", 2**30 + 1)
    assert "app.prof is larger than the limit of 1 GiB" in read_rejection(
        "check", assemble(tmp_path / "app"), "--profile", tmp_path / "app.prof")


def make_single_sample_recording(program, address=START):
    return make_recording(program.parent, program, make_sample((0, address)))


def test_dies_beyond_nesting_limit_are_skipped(tmp_path):
    program = assemble(tmp_path / "app", '.rept 200000; .byte 3; .asciz "f"; .quad _start; .byte 2; .endr\n'
                                         ".skip 200000")
    assert export_folded_limited(make_single_sample_recording(program)) == {("_start", *["f"] * 1001): 1}
    run_limited("export", tmp_path, "--format", "llvm")


def test_die_sibling_pointing_to_child_is_visited_once(tmp_path):
    program = assemble(tmp_path / "app", ".rept 60; .byte 4; .long . + 4 - unit; .endr; .byte 4; .long 0")
    assert export_folded_limited(make_single_sample_recording(program)) == {("_start",): 1}
    result = run_limited("report", tmp_path, "--inlines")
    assert result.stdout.split()[-5:-3] == ["1", "61"] and not result.stderr


def test_worker_out_of_memory_affects_only_its_binary(tmp_path):
    program = assemble(tmp_path / "app", ".rept 20000; .byte 5; .long 0; .endr\n.pushsection .debug_ranges\n"
                                         ".rept 20000; .quad 0, 1; .endr; .quad 0, 0\n.popsection")
    intact = assemble(tmp_path / "sound")
    make_recording(tmp_path, program, intact, make_sample((0, START)), make_sample((1, START)))
    result = run_limited("export", tmp_path, "--format", "folded", "-o", "-")
    assert parse_folded(result.stdout) == {("[app]",): 1, ("_start",): 1}
    assert re.search(r"app: worker \d+ ran out of memory", result.stderr) and "corrupt" not in result.stderr


def test_oversized_function_is_reported_and_not_decoded(tmp_path):
    directory = make_single_sample_recording(assemble(tmp_path / "app", padding=(64 << 20) - 1))
    messages = run_limited("export", directory, "--format", "llvm", status=1).stderr
    assert "app: function _start is larger than the limit of 64 MiB" in messages
    assert export_folded_limited(directory) == {("_start",): 1}
    assert "100.00%" in run_limited("report", directory, "--annotate", "_start").stdout
    (tmp_path / "app.prof").write_text("_start:1:1\n 0: 1\n")
    assert "of its weight matches" in run_limited("check", tmp_path / "app", "--profile", tmp_path / "app.prof",
                                                  status=None).stdout
    (tmp_path / "app").unlink()


def test_code_wrapping_address_space_is_not_decoded(tmp_path):
    program = assemble(tmp_path / "app", padding=4000)
    program.write_bytes(program.read_bytes().replace(struct.pack("<Q", START), struct.pack("<Q", 2**64 - 16)))
    result = run_limited("export", make_single_sample_recording(program, 2**64 - 16), "--format", "bolt", status=1)
    assert "app: " in result.stderr and "signal" not in result.stderr


def test_go_line_table_is_decoded_once_for_all_addresses_and_inline_levels(tmp_path):
    size = 1 << 20
    program = assemble_go_program(tmp_path / "app", size=size)
    make_recording(tmp_path, program, *(make_sample((0, START + size - 1 - index)) for index in range(20)))
    assert export_folded_limited(tmp_path) == {("main.f",) * 1001: 20}


def test_go_functions_that_share_a_long_name_are_listed_in_linear_time(tmp_path):
    program = assemble_go_program(tmp_path / "app", function_count=100_000, name_length=16 << 20, has_lines=False)
    result = run_limited("export", make_single_sample_recording(program), "--format", "folded", "-o", "-")
    assert parse_folded(result.stdout) == {("[app]",): 1} and "worker" not in result.stderr


def import_single_address(program, **options):
    return run_limited("import", "--elf", program, "-o", program.parent / "output", "-", input=f"{START:#x}\n",
                       **options)


def test_file_with_too_many_program_headers_is_rejected(tmp_path):
    program = repeat_headers(assemble(tmp_path / "app"), "program", 60_000)
    assert "program headers; the limit is 256" in import_single_address(program, status=1).stderr


def test_overlapping_sections_are_hashed_in_linear_time(tmp_path):
    import_single_address(repeat_headers(assemble(tmp_path / "app", padding=8 << 20), "section", 60_000))
    assert export_folded_limited(tmp_path / "output") == {("_start",): 1}
