"""AArch64 code on any host: decoding against llvm-objdump, jump tables against the compilers' own assembly, and
an imported list of addresses."""
import json
import re
from collections import Counter

import pytest

import inference
from aarch64_tables import COMPILERS, SMALL_TABLES, compare_tables
from arm64 import CROSS_CLANG, CROSS_GCC
from firmware import decode_instructions, import_list, list_objdump_instructions
from support import PROFILER, PROFILING_FLAGS, PROGRAMS, TOOLS, build, run
from synthetic_recordings import parse_profile

pytestmark = pytest.mark.usefixtures("arm64_sysroot")

KINDS = [(r"bl 0x", "call"), (r"b 0x", "jump"), (r"(bc?\.\w+|[ct]bn?z) ", "conditional"), (r"ret", "return"),
         (r"blr", "indirect_call"), (r"br(a[ab]z?)? ", "indirect_jump"), (r"(udf|brk) ", "trap"), (r"nop", "nop"),
         ("", "plain")]

MISSING_FROM_CAPSTONE = """xpaclri; pacia1716; pacib1716; autia1716; autib1716; csdb; paciaz; paciasp; pacibz; pacibsp
    autiaz; autiasp; autibz; autibsp; bti; bti c; bti j; bti jc; retaa; retab; braaz x3; blrabz x4; brab x5, sp
    blraa x6, x7; pacia x1, sp; autdb x2, x3; pacizb x4; autdza x5; xpaci x6; xpacd x7; pacga x1, x2, x3
    cas w1, w2, [sp]; casal x1, xzr, [x3]; casab w1, w2, [x3]; caslh w1, w2, [x3]; ldaddal w0, w1, [x2]
    ldclrl x0, x1, [x2]; ldeorah w0, w1, [x2]; ldsetb w0, w1, [x2]; ldsmax x0, x1, [x2]; ldumin w0, w1, [x2]
    swpa w0, w1, [x2]; ldapr x0, [x1]; ldaprb w0, [x1]; ldapur w0, [x1, #-4]; stlurh w0, [x1, #6]; udf #3"""


def classify_instruction(text):
    return next(kind for form, kind in KINDS if re.match(form, text))


def assemble_code(directory, code):
    source = directory / "code.s"
    source.write_text(f".globl _start; .type _start, %function; _start: {code}\n.size _start, . - _start")
    compiler, *flags = COMPILERS["clang"]
    return build(source, directory / "code", *flags, "-march=armv9.3-a", "-nostdlib", compiler=compiler)


def test_libc_decoding_matches_llvm_objdump(tmp_path):
    image = build("library_calls.c", tmp_path / "calls", "-O2", "-static", compiler=COMPILERS["gcc"][0])
    actual = decode_instructions(image)
    reference = [(address, text) for _, address, text in list_objdump_instructions(image) if address in actual]
    assert len(reference) > 50_000
    for address, text in reference:
        kind, target, _ = actual[address]
        assert kind == classify_instruction(text), text
        assert kind not in ("call", "jump", "conditional") or f" {target:#x} " in text
    assert sum(text[0] in ".?" for _, _, text in actual.values()) < len(actual) / 200


def test_instructions_missing_from_capstone_are_disassembled(tmp_path):
    lines = re.split(r"\s*[;\n]\s*", MISSING_FROM_CAPSTONE)
    assert [(kind, text)
            for kind, _, text in decode_instructions(assemble_code(tmp_path, MISSING_FROM_CAPSTONE)).values()] == [
                (classify_instruction(line), line) for line in lines]


def test_unknown_instructions_preserve_address_and_kind(tmp_path):
    rows = decode_instructions(assemble_code(tmp_path, "whilelo p0.b, xzr, x2; bc.eq _start; setp [x0]!, x1!, x2; ret"))
    assert [kind for kind, _, _ in rows.values()] == ["plain", "conditional", "plain", "return"]
    assert re.search("whilelo|.inst 0x25221fe0 // SVE", rows[min(rows)][2]) and rows[min(rows) + 4][1] == min(rows)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("level", ["-O1", "-O2", "-Os"])
def test_jump_tables_match_compiler_assembly(tmp_path, compiler, level):
    found, expected = compare_tables(tmp_path, compiler, PROGRAMS / "switches.c", level, *SMALL_TABLES[compiler])
    assert found == expected and len(expected) == 6


def test_spilled_unbounded_and_relative_jump_tables_are_found(tmp_path):
    found, expected = compare_tables(tmp_path, "clang", PROGRAMS / "hard_tables.s")
    assert found == expected and len(expected) == 3


def test_imported_list_gives_call_counts_and_annotation(tmp_path):
    compiler, *flags = COMPILERS["clang"]
    image = build("shapes.c", tmp_path / "shapes", *flags, *PROFILING_FLAGS, "-no-pie", "-mbranch-protection=standard",
                  compiler=compiler)
    exact = inference.count_in_qemu([image, 500], tmp_path)
    import_list(tmp_path / "out", image, "".join(f"{address:#x} {count}\n" for address, count in exact.items()))
    calls = {key[::2]: count for key, count in parse_profile((tmp_path / "out" / "shapes.prof").read_text()).items()}
    assert calls["with_cold_part", "complain"] / calls["main", "with_cold_part"] == pytest.approx(1 / 50, rel=0.05)

    report = run(PROFILER, "report", tmp_path / "out", "--annotate", "main", "--json").stdout
    code = json.loads(report)["functions"][0]["instructions"]
    assert code[0]["text"] == "paciasp"
    assert all(item["self"] == exact[item["address"]] for item in code)
    assert {item.get("target") for item in code if item["text"].startswith("bl ")} >= {"tail_call", "printf@plt"}
    assert any(item.get("jump", item["address"]) < item["address"] for item in code)


def count_rule_results(binary):
    return Counter(run(TOOLS / "check_gap_rules", binary).stdout.split()[1::2])


def test_inferred_unwind_rules_agree_with_compiler_cfi(arm64_sysroot, arm64_programs):
    libraries = [arm64_sysroot / "lib/aarch64-linux-gnu/libc.so.6",
                 arm64_sysroot / "usr/lib/aarch64-linux-gnu/libstdc++.so.6"]
    for binary in *libraries, arm64_programs["frames_signed"], arm64_programs["frames_static"]:
        counts = count_rule_results(binary)
        assert counts["wrong"] == counts["unreadable"] == 0 and counts["right"] > counts["unknown"], binary


@pytest.mark.parametrize("compiler,flags", [
    (CROSS_GCC, []), (CROSS_GCC, ["-Wl,-z,force-bti,-z,pac-plt"]),
    ("clang-19", CROSS_CLANG), ("clang-19", [*CROSS_CLANG, "-Wl,-z,force-bti,-z,pac-plt"])])
def test_plt_stubs_are_symbolized(arm64_sysroot, tmp_path, compiler, flags):
    binary = build("paths.c", tmp_path / "paths", "-O1", "-no-pie", *flags, compiler=compiler)
    rows = [line.split() for line in run(TOOLS / "list_symbols", binary).stdout.splitlines()]
    stubs = {int(address, 16): (int(size, 16), name) for address, size, name, *_ in rows if name.endswith("@plt")}
    listing = run("aarch64-linux-gnu-objdump", "-d", "--disassemble=main", binary).stdout
    called = [int(address, 16) for address in re.findall(r"\tbl\t(\w+)", listing)]
    assert [stubs[address][1] for address in called if address in stubs] == \
        ["strtol@plt", "pthread_create@plt", "pthread_join@plt"]
    assert all(address + size in stubs for address, (size, _) in sorted(stubs.items())[:-1])
