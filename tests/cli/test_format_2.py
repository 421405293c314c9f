"""tests/data/format_2 was recorded by the release that defined format version 2, and every later one must read all of
it. Never regenerate it or its contents.tsv. Its first chunk is a finished run, and its second a checkpoint of a run
with other labels, after which the profiler was killed."""
import shutil

from reports import report_functions, report_json
from stored_recordings import count_chunks, count_samples_by_label, parse_columns, read_columns
from support import ROOT

STORED = ROOT / "tests" / "data" / "format_2"


def test_format_2_decodes_to_stored_contents():
    expected = parse_columns((STORED / "contents.tsv").read_text())
    actual = read_columns(STORED)
    assert count_chunks(STORED) == 2 and len(expected) == 51 and all(expected.values())
    assert {key: actual.get(key) for key in expected} == expected


def test_format_2_report_needs_no_binaries(tmp_path):
    shutil.copy(STORED / "recording", tmp_path)
    assert count_samples_by_label(tmp_path) == {"1": 1370, "2": 2740}
    assert report_json(tmp_path)["total"] == report_functions(tmp_path)["leaf"]["self"] == 4110
