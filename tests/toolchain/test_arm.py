"""Arm and Thumb decoding, against llvm-objdump, and the counts that follow from it."""
import re

import pytest

from firmware import CORTEX_M3, FLASH, build_firmware, decode_instructions, import_list, list_objdump_instructions
from llvm_ir import compile_with_profile, parse_branch_weights
from support import TOOLS, build, run
from synthetic_recordings import parse_profile

TARGETS = ["thumbv7m-none-eabi", "thumbv6m-none-eabi", "armv7a-none-eabi", "thumbebv7m-none-eabi",
           "armebv7r-none-eabi", "armebv5te-none-eabi"]
CONDITION = "(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"
KINDS = [(r"\.", {"trap", "entry"}), (r"blx? 0x", {"call"}), (r"b(\.w)? 0x", {"jump"}),
         (rf"(b{CONDITION}(\.w)? 0x|cbn?z|bx{CONDITION} lr|pop{CONDITION}.*pc)", {"conditional"}),
         (r"bx lr|pop.*pc", {"return"}), (r"tb[bh]|(ldr|mov|add) pc,", {"indirect_jump"}),
         ("", {"plain", "nop"})]

THUMB_ASSEMBLY = """
    .syntax unified
    .thumb
    .globl reset
    .type reset, %function
reset:
    cbz r0, 2f
    mrs r1, primask
    blx r2
    itee lt
    movlt r0, #1
    ldrge r3, =0x47704770
    bge 2f
    tbh [pc, r0, lsl #1]
0:  .short (1f - 0b) / 2, (2f - 0b) / 2
1:  ldr pc, [sp], #4
2:  udf #0
    .ltorg
    .size reset, . - reset
"""


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("level", ["-O2", "-Oz"])
def test_decoding_matches_llvm_objdump(tmp_path, target, level):
    image = build_firmware(tmp_path / "fw", [f"--target={target}"], 0x90000000, level,
                           "-Wl,--unresolved-symbols=ignore-all")
    ours = decode_instructions(image)
    theirs = [(address, text) for _, address, text in list_objdump_instructions(image) if address in ours]
    assert {address for address, _ in theirs} >= {key for key, row in ours.items() if row[2][0] != "."}
    assert len(theirs) > 80
    for address, text in theirs:
        kind, destination, our_text = ours[address]
        assert kind in next(kinds for form, kinds in KINDS if re.match(form, text)), text
        assert text[0] in ".<" or our_text.split()[0] == text.split()[0], text
        if kind in ("call", "jump", "conditional") and " 0x" in text:
            assert f" {destination:#x} " in text


def test_it_blocks_jump_tables_and_literal_pools_are_decoded(tmp_path):
    (tmp_path / "a.s").write_text(THUMB_ASSEMBLY)
    image = build(tmp_path / "a.s", tmp_path / "fw", *CORTEX_M3, "-nostdlib", "-Wl,-e,reset,-Ttext=0x100")
    assert list(decode_instructions(image).values()) == [
        ("conditional", 0x11c, "cbz r0, #0x11c"), ("plain", 0, "mrs r1, primask"), ("indirect_call", 0, "blx r2"),
        ("plain", 0, "itee lt"), ("plain", 0, "movlt r0, #1"), ("plain", 0, "ldrge r3, [pc, #0x10]"),
        ("conditional", 0x11c, "bge #0x11c"), ("indirect_jump", 0x114, "tbh [pc, r0, lsl #1]"),
        ("entry", 0x118, ".short 0x0002"), ("entry", 0x11c, ".short 0x0004"),
        ("return", 0, "ldr pc, [sp], #4"), ("trap", 0, "udf #0"), ("plain", 0, "movs r0, r0"),
        ("trap", 0, ".word 0x47704770")]


@pytest.mark.parametrize("target", ["thumbv7m-none-eabi", "armv7a-none-eabi", "armebv7r-none-eabi"])
def test_switch_has_edge_to_each_case(tmp_path, target):
    image = build_firmware(tmp_path / "fw", [f"--target={target}"])
    graph = run(TOOLS / "infer_counts", image).stdout.split("dispatch")[1].split("guarded")[0]
    dispatch_node = [line for line in graph.splitlines() if line.startswith("block")].index("block", 1)
    assert len(re.findall(rf"^edge {dispatch_node} [1-9]", graph, re.M)) == 5
    assert f"edge {dispatch_node} 0 " not in graph


def test_imported_samples_give_branch_weights_in_ir(tmp_path):
    image = build_firmware(tmp_path / "fw", CORTEX_M3, FLASH)
    weights = {"often": 900, "seldom": 100}
    code = list_objdump_instructions(image)
    lines = [f"{address:#x} {weights[name]}" for name, address, _ in code if name in weights]
    poll = [(address, text) for name, address, text in code if name == "poll"]
    calls = [index for index, (_, text) in enumerate(poll) if text.startswith("bl ")]
    # The loop runs from one call to the jump that follows the other.
    for address, text in poll[calls[0]:calls[1] + 2]:
        callee = re.search("<(often|seldom)>", poll[calls[1]][1] if address > poll[calls[1]][0] else text)
        lines.append(f"{address:#x} {weights[callee[1]] if callee else 1000}")
    import_list(tmp_path / "out", image, "\n".join(lines))
    profile = parse_profile((tmp_path / "out" / "fw.prof").read_text())
    assert profile["poll", "5", "often"] / profile["poll", "7", "seldom"] == pytest.approx(9, rel=0.05)
    module = compile_with_profile("clang-19", "firmware.c", tmp_path / "out/fw.prof", *CORTEX_M3).stdout
    pairs = [weights for weights in parse_branch_weights(module).values() if len(weights) == 2]
    assert any(6 < max(pair) / max(1, min(pair)) < 12 for pair in pairs)
