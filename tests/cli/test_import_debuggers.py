"""Program counters as debuggers and probes log them, and OpenOCD's gmon.out."""
import struct
from collections import Counter

import pytest

from firmware import FLASH, build_firmware, import_list, list_objdump_instructions, read_entry_addresses
from support import PROFILER, build, export_folded, read_summary, run
from synthetic_recordings import export

STOPS = ["often", "poll", "often", "seldom", "often"]
EXPECTED = {("often",): 3, ("poll",): 1, ("seldom",): 1}

# What each tool prints for one sample. {other} is an address in the code that is no sample.
LOGS = {
    "openocd mdw": "> mdw 0xe000101c\n0xe000101c: {pc:08x} \n\n",
    "openocd reg": "> reg pc\npc (/32): {pc:#010x}\n\n> reg lr\nlr (/32): {other:#010x}\n",
    "openocd halt": "[stm32f1x.cpu] halted due to debug-request, current mode: Thread \n"
                    "xPSR: 0x61000000 pc: {pc:#010x} msp: 0x20004ff0\n",
    "openocd registers": "(14) lr (/32): {other:#010x}\n(15) pc (/32): {pc:#010x}\n(16) xPSR (/32): 0x61000000\n",
    "pyocd read32": "pyocd> read32 0xe000101c\ne000101c:  {pc:08x}    |..#,|\n",
    "pyocd reg": "Successfully halted device\npc = {pc:#010x} ({pc})\n",
    "pyocd registers": "      lr: {other:#010x}      r7: 0x00000000\n      pc: {pc:#010x}      r8: 0x00000000\n",
    "jlink mem32": "J-Link>mem32 E000101C 1\r\nE000101C = {pc:08X} \r\n",
    "jlink halt": "J-Link>h\nPC = {pc:08X}, CycleCnt = 00123456\nR0 = {other:08X}, R1 = 00000010\n"
                  "SP(R13)= 20004FF0, MSP= 20004FF0, PSP= 00000000, R14(LR) = {other:08X}\nJ-Link>g\n",
    "jlink server": "Read 4 bytes @ address 0xE000101C (Data = 0x{pc:08X})\n",
    "other register": "> mdw 0x80030084\n0x80030084: {pc:08x} \n",
    "jlink rreg": "R15 = {pc:#010x}\n",
    "gdb stop": "\nProgram received signal SIGINT, Interrupt.\n{pc:#010x} in {name} (n=100, count=3) at fw.c:240\n"
                "240\t    port = 5;\n",
    "gdb backtrace": "{pc:#010x} in {name} () at fw.c:12\n#0  {pc:#010x} in {name} () at fw.c:12\n"
                     "#1  {other:#010x} in reset () at fw.c:80\n",
    "gdb decimal": "(gdb) $1 = {pc}\n",
    "gdb pc and lr": "$1 = (void (*)()) {pc:#x} <{name}>\n$2 = {other}\n",
    "gdb examine address": "0xe000101c:\t{pc:#x} <{name}>\n",
    "gdb examine": "0xe000101c:\t{pc:#010x}\n",
    "timestamps": "[12:00:01.250] pc={pc:#x} lr={other:#x}\n",
}


@pytest.mark.parametrize("tool", LOGS)
def test_log_gives_one_sample_for_each_stop(tmp_path, image, entry_addresses, tool):
    text = "".join(LOGS[tool].format(pc=entry_addresses[name], name=name, other=entry_addresses["reset"])
                   for name in STOPS)
    result = import_list(tmp_path / "out", image, "Connecting to target via SWD, version 7.94\n" + text)
    assert export_folded(tmp_path / "out") == EXPECTED
    assert "debugger's log: 5 of its" in result.stderr


def test_counted_register_lines_are_not_perf_text(tmp_path, image, entry_addresses):
    text = "".join(f"{count:7} pc (/32): {entry_addresses[name]:#010x}\n" for (name,), count in EXPECTED.items())
    import_list(tmp_path / "out", image, text)
    assert export_folded(tmp_path / "out") == EXPECTED


def test_sleeping_core_and_frame_without_address_are_counted_as_lost(tmp_path, image, entry_addresses):
    often = entry_addresses["often"]
    import_list(tmp_path / "sleep", image, "E000101C = FFFFFFFF\n" * 9 + f"E000101C = {often:08X}\n")
    samples = read_summary(tmp_path / "sleep")["samples"]
    assert (samples["taken"], samples["counted"], samples["lost"]) == (10, 1, {"outside_image": 9})
    result = import_list(tmp_path / "gdb", image, f"poll (rounds=9) at fw.c:70\n{often:#x} in often () at fw.c:23\n")
    assert read_summary(tmp_path / "gdb")["samples"]["lost"]["no_address"] == 1
    assert "print/x $pc" in result.stderr
    import_list(tmp_path / "frames", image, f"#0  f<int, char> (a=1,\n    b=2) at f.cc:7\n#0  {often:#x} in often ()\n")
    assert read_summary(tmp_path / "frames")["samples"]["lost"]["no_address"] == 1


@pytest.mark.parametrize("command", ["print $pc", "info registers rip", "x/i $pc"])
def test_log_of_real_gdb_is_imported(tmp_path, command):
    app = build("biased_branch.c", tmp_path / "app", "-O2", "-g", "-no-pie")
    (tmp_path / "script").write_text(f"break often\nbreak seldom\nrun 10\nwhile $_isvoid($_exitcode)\nstepi\n"
                                     f"{command}\nbacktrace\ncontinue\nend\n")
    import_list(tmp_path / "out", app, run("gdb", "-nx", "-batch", "-x", tmp_path / "script", app).stdout)
    assert export_folded(tmp_path / "out") == {("often",): 9, ("seldom",): 1}


def make_openocd_gmon(samples, order="<", rate=100):
    """The range ends 1 after the last sample, so a bin is a little wider than 2 bytes. Bins are little-endian."""
    low, high = min(samples), max(samples) + 1
    bin_count = min((high - low) // 2, 128 * 1024)
    bins = Counter((pc - low) * bin_count // (high - low) for pc in samples)
    return struct.pack(f"{order}4sI12xB4I15sc", b"gmon", 1, 0, low, high, bin_count, rate, b"seconds", b"s") + \
        struct.pack(f"<{bin_count}H", *(min(bins[index], 65535) for index in range(bin_count)))


@pytest.mark.parametrize("target, order", [("thumbv7m-none-eabi", "<"), ("armebv7r-none-eabi", ">")])
def test_openocd_gmon_gives_the_same_recording_as_its_samples(tmp_path, target, order):
    image = build_firmware(tmp_path / "fw.elf", [f"--target={target}"])
    samples = [address for _, address, _ in list_objdump_instructions(image)[::3] for _ in range(1 + address % 5)]
    import_list(tmp_path / "gmon", image, make_openocd_gmon(samples, order))
    import_list(tmp_path / "list", image, "".join(f"{pc:#x}\n" for pc in samples), "-F", "100")
    assert (tmp_path / "gmon" / "recording").read_bytes() == (tmp_path / "list" / "recording").read_bytes()


def test_exported_gmon_is_imported_again(tmp_path):
    app = build("biased_branch.c", tmp_path / "app", "-O2", "-g")
    addresses = read_entry_addresses(app)
    import_list(tmp_path / "first", app, f"{addresses['often']:#x},70000\n{addresses['choose']:#x},3\n")
    export(tmp_path / "first", "gmon")
    result = run(PROFILER, "import", tmp_path / "first" / "app.gmon", "--elf", app, "-o", tmp_path / "second")
    assert export_folded(tmp_path / "second") == {("often",): 70000, ("choose",): 3}
    assert "full" not in result.stderr


def test_imprecise_or_corrupt_gmon_is_reported(tmp_path, image):
    out = tmp_path / "out"
    assert "do not tell functions apart" in import_list(out, image, make_openocd_gmon([FLASH, 0x20000000]),
                                                        status=1).stderr
    assert "truncated" in import_list(out, image, make_openocd_gmon([FLASH, FLASH + 40])[:-1], status=1).stderr
    assert "gmon file, which needs --elf" in run(PROFILER, "import", tmp_path / "out.txt", "-o", out, status=2).stderr
    messages = import_list(out, image, make_openocd_gmon([FLASH] * 70000 + [FLASH + (1 << 20)])).stderr
    assert "each bin covers 8 bytes" in messages and "1 bins are full" in messages


def test_export_names_exactly_the_functions_that_gprof_omits(tmp_path):
    names = ["first", "local", "split.isra.0", "global.part.0", "last"]
    (tmp_path / "fw.s").write_text(".globl first, global.part.0, last\n" + "".join(
        f".type {name}, @function\n{name}: .fill 16, 1, 0x90\n.size {name}, 16\n" for name in names))
    image = tmp_path / "fw"
    run("clang-19", "-nostdlib", "-static", "-fuse-ld=lld", f"-Wl,-e,first,-Ttext={FLASH:#x}", tmp_path / "fw.s",
        "-o", image)
    import_list(tmp_path / "out", image, "".join(f"{FLASH + 16 * index:#x},{9 - index}\n" for index in range(5)))
    assert "gprof may omit split.isra.0, last, with 12 of 35 samples" in export(tmp_path / "out", "gmon").stderr
    listed = run("gprof", "-b", "-p", image, tmp_path / "out" / "fw.gmon").stdout.split()
    assert [name for name in names if name not in listed] == ["split.isra.0", "last"]
