"""Stacks reach the root through every kind of frame, in programs built without frame pointers."""
import re
import shutil

import pytest

from sample_programs import assert_frames_are_unwound
from support import PROGRAMS, run


def assert_mostly_complete(recorded):
    assert recorded.summary["stacks"]["complete"] >= 0.97 * recorded.sample_count > 0, recorded.summary["stacks"]


@pytest.mark.parametrize("name", ["frames_gcc", pytest.param("frames_lld", marks=pytest.mark.one_kernel),
                                  pytest.param("frames_static", marks=pytest.mark.one_kernel)])
def test_unusual_frames_are_unwound(machine, programs, name):
    recorded = machine.record(*programs.get_breakpoint_options(name), "-g", "--", programs[name])
    assert_frames_are_unwound(recorded, dynamic=name != "frames_static")


@pytest.mark.parametrize("name", ["frames_gcc", "frames_lld"])
def test_lazy_plt_call_is_unwound_at_every_instruction(host, programs, name):
    listing = run("objdump", "-d", "-j", ".plt", programs[name]).stdout
    header, entry = (re.findall(r"^ +(\w+):.*\t(?:jmp|push)", block, re.M)
                     for block in re.findall(r"^\w+ <(?:.*plt-0x10|\.plt|qsort@plt)>:\n(?:.+\n)+", listing, re.M))
    assert len(header) == 2 and len(entry) == 3
    for address in header + entry:
        recorded = host.record("-e", f"mem:0x{address}:x", "-g", "--", programs[name])
        assert recorded.summary["stacks"]["complete"] == recorded.sample_count > 0
        assert any(stack[-2] == "main" for stack in recorded.stacks)


def test_vdso_is_unwound(machine, programs):
    """The share of samples in the vDSO depends on the clocksource, so the program runs until it has enough.
    Under emulation, a trace takes longer than the sampling period."""
    recorded = machine.record_with_script(f"""
        $record -g -F 499 --trace 0 --checkpoint 0.2 -- {programs["lifecycle"]} clock 100000 2> $work/log &
        profiler=$!
        wait_for_samples 200 read_clock --binary '*vdso*'
        finish TERM
    """)
    assert recorded.count_through("read_clock") >= recorded.get_binary("[vdso]")["samples"] > 20
    assert_mostly_complete(recorded)


@pytest.mark.one_kernel
def test_dynamic_linker_startup_is_unwound(machine, programs):
    recorded = machine.record("-e", "page-faults", "-c", 1, "-g", "--", programs["lifecycle"], "clock", 0)
    assert recorded.get_binary("ld-linux-x86-64.so.2")["samples"] > 20
    assert recorded.summary["stacks"]["complete"] >= recorded.sample_count - 2


def test_rust_program_is_unwound(host, tmp_path):
    if not shutil.which("rustc"):
        pytest.skip("the optional toolchain rustc is not installed")
    run("rustc", "-O", "-g", "-o", tmp_path / "spin", PROGRAMS / "spin.rs")
    recorded = host.record("-g", "--", tmp_path / "spin")
    expected = ("spin::main", "spin::outer", "spin::inner")
    assert all(recorded.count_through(name) > 0.9 * recorded.sample_count for name in expected)
    assert_mostly_complete(recorded)
