"""pprof, callgrind and gmon files, each read by its real consumer."""
import re

import pytest

from export_readers import read_callgrind_costs, read_gprof_costs, read_pprof_costs, run_callgrind_annotate, run_pprof
from firmware import CORTEX_M3, FLASH, build_firmware, import_list, read_entry_addresses
from inline_stacks import find_innermost_address
from support import PROFILER, PROFILING_FLAGS, PROGRAMS, build, run
from synthetic_recordings import (ANONYMOUS, OTHER, export, list_addresses, make_context, make_named_stacks,
                                  make_recording, make_sample)

JIT_BINARY = ("other", ANONYMOUS, "jit")


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return build("inline_levels.c", tmp_path_factory.mktemp("built") / "app", *PROFILING_FLAGS,
                 "-Wl,--build-id=0xabcdef12")


@pytest.fixture
def mixed_recording(app, tmp_path):
    """20 samples: inlined frames, a call between binaries, the kernel, and a truncated stack at another rate."""
    leaf = find_innermost_address(app)
    main = (0, list_addresses(app, "main")[0])
    return make_recording(tmp_path, app, JIT_BINARY, ("label", "zone", "west"),
                          make_context(command="app", cgroup="/web"), make_sample(main, (0, leaf), count=7),
                          make_sample(main, (1, 0x10), count=4, in_kernel=1), make_sample(count=1, in_kernel=1),
                          make_context("depth", "helper", period=2000), make_sample((0, leaf), count=8))


def line_of(text):
    return 1 + next(number for number, line in enumerate((PROGRAMS / "inline_levels.c").open()) if text in line)


def test_pprof_preserves_total_and_frames(mixed_recording):
    """Go's compiler reads only the counts, so they follow the periods: the truncated stack has 16 of 28 us."""
    assert read_pprof_costs(mixed_recording) == {
        "inner (inline)": (16, 16), "middle (inline)": (0, 16), "outer": (0, 16), "main": (0, 8),
        "[jit]": (0, 3), "[kernel]": (4, 4), "[cut stacks]": (0, 11)}
    assert re.search(r"File: app\nBuild ID: abcdef12\nType: cpu\n.* of 28us total", run_pprof(mixed_recording, "-top"))


def test_pprof_has_start_lines_and_labels(mixed_recording):
    starts = dict(re.findall(r"(\w+) \S*inline_levels.c:\d+ s=(\d+)", run_pprof(mixed_recording, "-raw")))
    assert starts == {"main": "200", **{name: str(line_of(f"unsigned {name}("))
                                        for name in ("inner", "middle", "outer")}}
    for label, total in [("command=helper", 11), ("cgroup=/web", 9), ("zone=west", 20)]:
        assert sum(own for own, _ in read_pprof_costs(mixed_recording, "-tagfocus", label).values()) == total


def test_pprof_addresses_match_disassembly(mixed_recording):
    assert re.search(r"^ +23us +23us +\w+: ", run_pprof(mixed_recording, "-disasm", "outer"), re.M)


def test_callgrind_has_inlined_calls_and_calls_between_binaries(mixed_recording, app):
    assert read_callgrind_costs(mixed_recording) == {"inner": 15, "[kernel]": 5}
    assert read_callgrind_costs(mixed_recording, "--inclusive=yes") == {
        "[root]": 12, "[cut stacks]": 8, "main": 11, "outer": 15, "middle": 15, "inner": 15, "[jit]": 4,
        "[kernel]": 5}
    text = run_callgrind_annotate(mixed_recording, "--tree=calling")
    assert re.search(r"^ *20 +PROGRAM TOTALS", text, re.M)
    assert re.search(r":main \[.*/app\]\n +7 +> .*:outer \(7x\).*\n +4 +> .*:\[jit\] \(4x\) \[jit\]", text)
    assert re.search(r"sum \+= middle\(sum \+ i\);\n *15 +=> .*:middle", text)


def test_callgrind_counts_recursion_once(tmp_path):
    stacks = {"main;fib;fib;fib": 6, "main;fib;fib;add": 2, "main;a;b;c": 3, "main;a;c;b;a": 1, "a": 1}
    make_recording(tmp_path, JIT_BINARY, *make_named_stacks(stacks))
    assert read_callgrind_costs(tmp_path, "--inclusive=yes") == {
        "[root]": 13, "main": 12, "fib": 8, "add": 2, "a": 5, "b": 4, "c": 4}


def test_callgrind_distinguishes_same_name_in_two_binaries(tmp_path):
    make_recording(tmp_path, JIT_BINARY, ("other", ANONYMOUS, "second"), ("name", 0, 1, "(1) init"),
                   ("name", 1, 1, "(1) init"), make_sample((0, 1), (1, 1), count=3))
    assert read_callgrind_costs(tmp_path, "--inclusive=yes") == {"[root]": 3, "(1) init": 3, "(1) init (2)": 3}


def test_gmon_without_debug_info_weights_by_period(tmp_path):
    app = build("inline_levels.c", tmp_path / "app", "-O2")
    main, outer = list_addresses(app, "main"), list_addresses(app, "outer")
    make_recording(tmp_path, app, make_context(period=10**6), make_sample((0, outer[0]), count=200000),
                   make_sample((0, outer[5]), count=1000, in_kernel=1),
                   make_context(period=4 * 10**6), make_sample((0, main[0]), count=100500))
    assert "no calls" not in export(tmp_path, "gmon").stderr
    unit, costs = read_gprof_costs(app, tmp_path)
    assert (unit, costs["outer"][0], costs["main"][0]) == ("0.002 seconds", 201, 402)


def test_gmon_of_non_time_event_has_no_call_counts(app, tmp_path):
    make_recording(tmp_path, app, make_sample((0, list_addresses(app, "outer")[0]), count=9),
                   events=[("faults", OTHER)])
    assert "samples but no calls" in export(tmp_path, "gmon").stderr
    assert read_gprof_costs(app, tmp_path) == ("1 samples", {"outer": (9, 0)})


def test_gmon_rejects_count_that_overflows_gprof(app, tmp_path):
    make_recording(tmp_path, app, make_sample((0, list_addresses(app, "outer")[0]), count=2**31))
    assert "gprof cannot hold" in export(tmp_path, "gmon", status=1).stderr


@pytest.mark.parametrize("target", [CORTEX_M3, ["--target=powerpc-none-eabi"], ["--target=aarch64_be-none-elf"]],
                         ids=["thumb", "big-endian-32", "big-endian-64"])
def test_gmon_matches_word_size_and_endianness_of_image(target, tmp_path):
    image = build_firmware(tmp_path / "image", target, FLASH)
    functions = read_entry_addresses(image)
    run("llvm-objcopy-19", "--add-symbol", "text_end=.text:0x1000,global,function", image)
    counts = {name: 70000 if number == 1 else number + 1 for number, name in enumerate(functions)}
    import_list(tmp_path / "out", image, "".join(f"{functions[name]:#x}\n" * counts[name] for name in counts))
    export(tmp_path / "out", "gmon")
    assert {name: own for name, (own, _) in read_gprof_costs(image, tmp_path / "out")[1].items()} == counts


def test_help_lists_every_format():
    names = run(PROFILER, "export", "--format", "none", status=2).stderr.split("formats are ")[1].split("\n")[0]
    assert re.findall(r"^  ([a-z-]+) ", run(PROFILER, "export", "--help").stdout.split("Formats")[1], re.M) == \
        names.split(", ")
