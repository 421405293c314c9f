"""Lists of program counters, as people save them."""
import os
import shutil

import pytest

from firmware import CORTEX_M3, FLASH, build_firmware, import_list, list_objdump_instructions
from support import AS_NOBODY, PROFILER, export_folded, read_summary, run
from synthetic_recordings import parse_profile

COUNTS = {"often": 7, "seldom": 2, "poll": 12}
EXPECTED = {(name,): count for name, count in COUNTS.items()}


def format_sample_lines(line_format, entry_addresses):
    addresses = [entry_addresses[name] for name, count in COUNTS.items() for _ in range(count)]
    return "".join(line_format.format(pc=pc, thumb=pc + 1, row=row) for row, pc in enumerate(addresses, 1))


def format_count_lines(line_format, entry_addresses):
    return "".join(line_format.format(pc=entry_addresses[name], count=count, name=name, row=row)
                   for row, (name, count) in enumerate(COUNTS.items(), 1))


@pytest.mark.parametrize("header, line_format", [
    ("", "{pc:#x}\n"), ("", "{pc:x}\n"), ("", "0X{pc:08X}\r\n"), ("", "{thumb:#x}\r"),
    ("\ufeff", "{pc:016x}\n"), ("PC samples\n\n", "{row}. {pc:#x}\n"), ("", "{row}) {pc:x}\n"),
    ("", "{row}: {pc:x}\n"), ("", "{row:6}\t{pc:x}\n"), ("Run 3 of 2024-05-01\n-----\n", "  {pc:#x}  \n\n"),
    ("# board 7\n", "{pc:#x} # busy\n// more\n"), ("", "PC: {pc:#x}\n"), ("", '"{pc:x}",\n'),
    ("", "{pc:#x} <f(int, char)>\n"), ("time,pc\n", "{row}.5,{pc:#x}\n"), ("```text\n", "{pc:x}\n```\n"),
    ("", "{pc:#x} fw.c:{row}\n"), ("", "sample {row}: 0x80030084 {pc:08x}\n"),
    ("", "2024-05-01 12:00:{row:02}.250 {pc:08x}\n"), ("", "{row}007 {pc:#x}\n"), ("", "stm32.cpu: {pc:#x}\n"),
    ("Entry pc: 0x8000000\n", "{pc:#x} # PC: {pc:#x}\n"), ("Samples, first run\n", "\t{pc:#x}\n"),
])
def test_import_accepts_one_address_per_line(tmp_path, image, entry_addresses, header, line_format):
    import_list(tmp_path / "out", image, (header + format_sample_lines(line_format, entry_addresses)).rstrip("\n"))
    assert export_folded(tmp_path / "out") == EXPECTED


@pytest.mark.parametrize("header, line_format", [
    ("", "{count:7} {pc:x}\n"), ("", "{pc:x} {count}\n"), ("", "{pc:#x},{count}\r\n"),
    ("", "{count};{pc:#x}\n"), ("", "{pc:#x}: {count}\n"), ("", "{row}. {pc:#x}\t{count}\n"),
    ("Firmware profile\n", "{count} {pc:x}\n"), ('"Program counter","Hit count"\n', '"{pc:#x}","{count}"\n'),
    ("sep=;\nindex;address;samples\n", "{row};{pc:x};{count}\n"), ("", "{count} {pc:#x} {name}\n"),
    ("core,pc,count\n", "1,{pc:#x},{count}.0\n"), ("pc,count\n", "{pc:#x},{count:.2E}\n"),
    ("", "pc={pc:#x} hits={count}\n"), ("", "{count:7} PC: {pc:#x}\n"),
    ("", "{count:7} {pc:#010x} in {name} () at fw.c:{row}\n"),
    ("", "PC {pc:#x}: {count}\n"), ("", "{count} {pc:#x} add\n"), ("", "{pc:#x} {count} 12.5%\n"),
    ("| count | pc |\n|---|---|\n", "| {count} | {pc:x} |\n"),
])
def test_import_accepts_address_and_count_per_line(tmp_path, image, entry_addresses, header, line_format):
    import_list(tmp_path / "out", image, header + format_count_lines(line_format, entry_addresses))
    assert export_folded(tmp_path / "out") == EXPECTED


@pytest.mark.parametrize("text", [
    'pc,count\n{a:#x},"1,234,567"\n{b:#x},89\nTotal,"1,234,656"\n', "{a:#x}\t1,234,567\n{b:#x}\t89\n",
    "1,234,567 {a:#x}\n89 {b:#x}\n1,234,656 total\n", "pc;count\n{a:#x};1.234.567\n{b:#x};89\nSum;1.234.656\n",
    "{a:#x};1 234 567\n{b:#x};89\n", "{a:#x},1\u202f234\u202f567\n{b:#x},89\n", "{a:#x} 1'234'567\n{b:#x} 89\n",
])
def test_thousands_separators_and_total_row_are_accepted(tmp_path, image, entry_addresses, text):
    import_list(tmp_path / "out", image, text.format(a=entry_addresses["often"], b=entry_addresses["poll"]))
    assert export_folded(tmp_path / "out") == {("often",): 1234567, ("poll",): 89}


@pytest.mark.parametrize("text, line, message", [
    ("{a:#x}\n\n0x80zz\n", 3, "'0x80zz' is not a hexadecimal address"),
    ("{a:#x}\n#REF!\n", 2, "'#REF!' is not"),
    ("0x80zz\n{a:#x}\n", 1, "'0x80zz' is not"),
    ("{a:#x}\n{a:#x} 5\n", 2, "2 cells where the list has 1"),
    ("{a:#x}\n0x10000000008000000\n", 2, "not a hexadecimal address"),
    ("{a:#x},5\n{b:#x},9\n{a:#x}\n", 3, "1 cell where the list has 2"),
    ("{a:#x},5\n{b:#x},9\n0x0,-1\n", 3, "'-1' is not a count"),
    ("pc,count\n{a:#x},1.000\n", 2, "'1.000' is not a count"),
    ("{a:#x},n/a\n{b:#x},7\n", 1, "whether 'n/a' is a count"),
    ("1.234 {a:#x}\n", 1, "whether '1.234' is a count"),
    ("{a:#x} 3\n{b:#x} 0\n{a:#x} 1\n", 1, "--columns pc,count if so"),
    ("{a:#x} often 12\n{b:#x} poll 7\n", 1, "whether '12' is a count"),
    ("{a:#x} 12 if port\n{b:#x} 7 else\n", 1, "whether '12' is a count"),
    ("PC: {a:#x}\nPC: {a:#x}\nPC: 0x80zz\n", 3, "malformed address"),
    ("1 {a:#x}\n2 {b:#x}\n", 1, "--columns count,pc if so, and --columns skip,pc if not"),
    ("100 {a:#x}\n250 {b:#x}\n390 {a:#x}\n", 1, "whether '100' is a count"),
    ("pc,core\n{a:#x},3\n{b:#x},0\n", 2, "whether '3' is a count"),
    ("{a:#x} {b:#x}\n", 1, "--pairs"),
    ("10 {a:#x}\n25 {b:#x}\n39 0x0\n41 0x2\n", 1, "whether '10' is a count"),
    ("n,pc\n1,{a:#x}\n2,{b:#x}\n3,{a:#x}\n4,{a:#x}\n", 2, "whether '1' is a count"),
    ("      0 {a:#x} 31\n      0 {b:#x} 7\n", 1, "whether '31' is a count"),
    ("{a:#x} (31)\n{b:#x} (7)\n", 1, "whether '(31)' is a count"),
    ("PC: {a:#x} often 31\nPC: {b:#x} poll 7\n", 1, "whether '31' is a count"),
    ("pc,count,core\n{a:#x},5,1\n{b:#x},,1\n", 3, "2 cells where the list has 3"),
    ("pc,count\n{a:#x},\n{b:#x},\n", 2, "the count that the header names is empty"),
    ("hits\tpc\tcore\n\t{a:#x}\t3\n\t{b:#x}\t7\n", 2, "the count that the header names is empty"),
    ("pc,count,name\n{a:#x},5,often\n{b:#x},1,234,poll\n", 3, "4 cells where the list has 3"),
    ("{a:#x} 5 9\n", 1, "whether '9' is a count"),
    ("{a:#x} 9223372036854775807\n{b:#x} 5\n", 2, "sum of the counts overflows"),
    ("just words\n", 1, "holds no address"),
])
def test_invalid_or_ambiguous_list_is_rejected_with_line_number(tmp_path, image, entry_addresses, text, line, message):
    result = import_list(tmp_path / "out", image, text.format(a=entry_addresses["often"], b=entry_addresses["poll"]),
                         status=1)
    assert f"out.txt: line {line}: " in result.stderr and message in result.stderr
    assert not (tmp_path / "out").exists()


def test_thumb_bit_is_ignored(tmp_path, image, entry_addresses):
    import_list(tmp_path / "odd", image, format_sample_lines("{thumb:#x}\n", entry_addresses))
    import_list(tmp_path / "even", image, format_sample_lines("{pc:#x}\n", entry_addresses))
    assert (tmp_path / "odd" / "recording").read_bytes() == (tmp_path / "even" / "recording").read_bytes()


def test_columns_option_resolves_ambiguous_list(tmp_path, entry_addresses):
    image = build_firmware(tmp_path / "fw.elf", CORTEX_M3, 0)
    assert "which column" in import_list(tmp_path / "out", image, "10 40\n", status=1).stderr
    import_list(tmp_path / "out", image, "10 40\n", "--columns", "pc,count")
    assert export_folded(tmp_path / "out") == {("checksum",): 40}
    for columns in "count", "pc,pc", "pc,hits":
        import_list(tmp_path / "bad", image, "10 40\n", "--columns", columns, status=2)


def test_non_list_input_is_rejected_with_hint(tmp_path, image, entry_addresses):
    for content, message in [(f"{FLASH:#x}\n".encode("utf-16"), "iconv"), (b"", "holds no samples"),
                             (b"0x20000000\n", "outside the code of")]:
        assert message in import_list(tmp_path / "out", image, content, status=1).stderr
    assert "not an ELF file" in import_list(tmp_path / "out", __file__, "0x10\n", status=1).stderr
    assert "needs --elf" in run(PROFILER, "import", tmp_path / "out.txt", cwd=tmp_path, status=2).stderr


def test_unterminated_line_is_rejected_at_length_limit(tmp_path, image):
    result = run("sh", "-c", 'yes 8 | tr -d "\\n" | "$@"', "sh", PROFILER, "import", "-", "--elf", image,
                 "-o", tmp_path / "out", status=1, timeout=20)
    assert "standard input: line 1: the line is longer than 262144 bytes" in result.stderr


def test_addresses_outside_image_are_counted_as_lost(tmp_path, image, entry_addresses):
    text = format_sample_lines("{pc:#x}\r\n", entry_addresses) * 5000 + "0xfffffff9\r\n0x20000100\r\n"
    result = run(PROFILER, "import", "-", "--elf", image, "-o", tmp_path / "out", input=text)
    assert "2 samples lie outside the code" in result.stderr
    samples = read_summary(tmp_path / "out")["samples"]
    assert (samples["taken"], samples["counted"], samples["lost"]) == (105002, 105000, {"outside_image": 2})


def test_total_in_the_column_of_addresses_is_no_sample(tmp_path, image, entry_addresses):
    import_list(tmp_path / "out", image, format_sample_lines("{row},{pc:#x}\n", entry_addresses) + "Total,21\n")
    assert read_summary(tmp_path / "out")["samples"]["taken"] == 21


def test_pairs_option_imports_callers(tmp_path, image, entry_addresses):
    code = list_objdump_instructions(image)
    after_call = next(after[1] for call, after in zip(code, code[1:])
                      if call[0] == "poll" and "<often>" in call[2])
    often = entry_addresses["often"]
    for index, text in enumerate([f"{after_call + 1:#x} -> {often:#x} 5\n0xfffffff9 -> {often:#x} 2\n",
                                  f"pc,lr,count\n{often:x},{after_call:x},5\n{often:x},fffffff9,2\n",
                                  f"5 {entry_addresses['poll']:#x} {often:#x}\n2 0x0 {often:#x}\n"]):
        result = import_list(tmp_path / str(index), image, text, "--pairs")
        assert export_folded(tmp_path / str(index)) == {("poll", "often"): 5, ("often",): 2}
        assert "2 samples have a caller outside" in result.stderr
    for text in f"{often:#x} 5\n", f"pc,link\n{often:#x},{after_call:#x}\n":
        assert "which two columns" in import_list(tmp_path / "out", image, text, "--pairs", status=1).stderr


def test_import_supports_output_options_of_record(tmp_path, image, entry_addresses):
    out, text = tmp_path / "out", format_sample_lines("{pc:#x}\n", entry_addresses)
    import_list(out, image, text, "-F", "100")
    assert (read_summary(out)["event"], read_summary(out)["duration"]) == ("cpu-clock", pytest.approx(0.21))
    assert "--append" in import_list(out, image, text, status=None).stderr
    import_list(out, image, text, "--append", "-F", "100")
    import_list(out, image, "bad\n", "--overwrite", status=1)
    assert export_folded(out) == {stack: 2 * count for stack, count in EXPECTED.items()}
    assert "--binary other" in import_list(out, image, text, "--overwrite", "--binary", "other", status=1).stderr
    assert export_folded(out) == EXPECTED and not (out / "fw.elf.prof").exists()

    run("llvm-strip-19", image, "-o", tmp_path / "stripped.elf")
    assert "had no effect" in import_list(out, image, text, "--overwrite", "--debug-dir", out).stderr
    result = import_list(out, tmp_path / "stripped.elf", text, "--overwrite", "--debug-dir", image.parent)
    assert "had no effect" not in result.stderr
    assert export_folded(out) == EXPECTED and (out / "stripped.elf.prof").exists()


def test_import_needs_no_privileges(public_directory, image, entry_addresses):
    directory = public_directory / "import"
    directory.mkdir()
    directory.chmod(0o777)
    user = AS_NOBODY if os.geteuid() == 0 else []
    run(*user, shutil.copy(PROFILER, directory), "import", "-", "--elf", shutil.copy(image, directory), "-o",
        directory / "out", input=format_sample_lines("{pc:#x}\n", entry_addresses))
    assert export_folded(directory / "out") == EXPECTED and (directory / "out" / "fw.elf.prof").exists()


@pytest.mark.parametrize("target, start, has_decoder", [
    ("thumbv7m-none-eabi", 0, True), ("thumbv6m-none-eabi", FLASH, True),
    ("armv7a-none-eabi", 0x80000000, True), ("armebv7r-none-eabi", 0, True),
    ("x86_64-linux-gnu", 0x400000, True), ("riscv32-unknown-elf", 0, False),
    ("aarch64_be-none-elf", 0xffff000000080000, True), ("powerpc-unknown-linux", 0x10000, False),
])
def test_import_of_any_architecture_gives_names_and_profile(tmp_path, target, start, has_decoder):
    image = build_firmware(tmp_path / "fw", [f"--target={target}"], start)
    code = [(name, address) for name, address, text in list_objdump_instructions(image)
            if name in ("checksum", "often") and not text.startswith(".")]
    import_list(tmp_path / "out", image, "".join(f"{address:#x} 100\n" for _, address in code))
    stacks = export_folded(tmp_path / "out")
    assert stacks.keys() == {("checksum",), ("checksum", "mix"), ("often",)}
    assert stacks["often", ] == 100 * sum(name == "often" for name, _ in code)
    profile = parse_profile((tmp_path / "out" / "fw.prof").read_text())
    assert profile["often", "2"] > 0 and profile["often", "head"] > 0
    assert any(key[0] == "checksum" and key[1][-1] == "mix" for key in profile)
    assert ("raw samples" in (read_summary(tmp_path / "out")["binaries"][0]["warning"] or "")) != has_decoder
