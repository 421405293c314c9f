"""What follows from the import of a Cortex-M3's samples: reports and exports."""
import re

import pytest

from export_readers import run_pprof
from firmware import build_firmware, import_list, list_objdump_instructions, read_entry_addresses
from reports import report, report_functions
from support import PROFILER, export_folded, run
from synthetic_recordings import export


@pytest.fixture(scope="module")
def imported(image):
    """600 samples in poll, 300 in mix as inlined into checksum, and 100 in dispatch, at 100 Hz."""
    addresses_by_mnemonic = {
        (name, text.split()[0]): address for name, address, text in list_objdump_instructions(image)}
    addresses = 600 * [addresses_by_mnemonic["poll", "tst.w"]] + 300 * [
        addresses_by_mnemonic["checksum", "mul"]] + 100 * [addresses_by_mnemonic["dispatch", "tbb"]]
    text = "".join(f"{row}. {address + 1:#x}\r\n" for row, address in enumerate(addresses, 1))
    import_list(image.parent / "out", image, text, "-F", "100")
    return image.parent / "out"


def test_flat_report_has_imported_counts(imported):
    assert {name: row["self"] for name, row in report_functions(imported).items() if row["self"]} == {
        "poll": 600, "mix": 300, "dispatch": 100}


def test_annotate_shows_source_and_thumb_code(imported):
    lines = report(imported, "--annotate", "poll").stdout.splitlines()
    assert any("100.00%" in line and "if (port & 0x70)" in line for line in lines)
    assert any("100.00%" in line and "tst.w r0, #0x70" in line for line in lines)
    assert any(" bl " in line and "<often>" in line for line in lines)
    assert report(imported, "--annotate", "dispatch").stdout.count(".byte") >= 5


def test_annotate_shows_source_without_disassembler(tmp_path):
    image = build_firmware(tmp_path / "fw", ["--target=riscv32-unknown-elf"], 0)
    import_list(tmp_path / "out", image, f"{read_entry_addresses(image)['often']:#x}\n")
    text = report(tmp_path / "out", "--annotate", "often").stdout
    assert "port = 0x12345678;" in text and "no instruction decoder" in text


def export_to_file(directory, kind):
    path = directory.parent / f"exported.{kind}"
    export(directory, kind, "-o", path)
    return path


def test_gprof_shows_imported_time(imported, image):
    text = run("gprof", "-b", "-p", image, export_to_file(imported, "gmon")).stdout
    rows = re.findall(r"^ *[\d.]+ +[\d.]+ +([\d.]+) .*?(\w+)$", text, re.M)
    assert {name: float(seconds) for seconds, name in rows if float(seconds)} == pytest.approx(
        {"poll": 6, "checksum": 3, "dispatch": 1})


def test_exports_contain_imported_samples(imported):
    assert export_folded(imported) == {("poll",): 600, ("checksum", "mix"): 300, ("dispatch",): 100}
    assert re.search(r"^ *600 .*firmware.c:poll",
                     run("callgrind_annotate", export_to_file(imported, "callgrind")).stdout, re.M)
    top = run_pprof(imported, "-top")
    assert re.search(r"^ *3s .* mix \(inline\)$", top, re.M)
    assert "checksum" in export_to_file(imported, "html").read_text()
    assert export_to_file(imported, "llvm").read_text() == (imported / "fw.elf.prof").read_text()


def test_report_of_import_has_no_recording_hint(imported):
    text = run(PROFILER, "report", imported).stdout
    assert "an imported list holds no complete stacks" in text and " -g" not in text and "Self" in text
