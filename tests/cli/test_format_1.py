"""tests/data/format_1 was recorded by the release that defined format version 1, and every later one must read all of
it. Never regenerate it or its contents.tsv."""
import shutil

import pytest

from reports import report, report_functions, report_json, report_paths
from stored_recordings import parse_columns, read_columns
from support import ROOT, export_folded
from synthetic_recordings import export

STORED = ROOT / "tests" / "data" / "format_1"


@pytest.fixture
def directory(tmp_path):
    shutil.copy(STORED / "recording", tmp_path)
    return tmp_path


def test_format_1_decodes_to_stored_contents(directory):
    expected = parse_columns((STORED / "contents.tsv").read_text())
    actual = read_columns(directory)
    assert len(expected) == 47 and all(expected.values())
    assert {key: actual.get(key) for key in expected} == expected


def test_format_1_report_needs_no_binaries(directory):
    unfiltered = report_json(directory)
    assert (unfiltered["event"], unfiltered["total"], unfiltered["lost"]) == ("cpu-clock", 91, 557)
    assert report_json(directory, "--event", "page-faults")["total"] == 9
    assert report_json(directory, "--cgroup", "/shop")["total"] == 59
    assert report_json(directory, "--comm", "worker")["total"] == 9
    inner = report_functions(directory)["inner"]
    assert (inner["self"], inner["inlined"], inner["file"], inner["line"]) == (4, True, "/src/inline_levels.c", 10)
    assert sum(count for path, count in report_paths(directory, "--tree").items()
               if path[-4:] == ("main", "outer", "middle", "inner")) == 5


def test_format_1_exports_to_stack_formats(directory):
    stacks = export_folded(directory)
    assert sum(stacks.values()) == 91 and stacks["left", "branch", "left", "branch"] == 5
    for kind in "pprof", "callgrind", "html":
        export(directory, kind)
    assert '{"key":"service","value":"shop"}' in (directory / "profile.html").read_text()


@pytest.mark.parametrize("change, message_text", [
    (lambda content: content[:12], "the recording is truncated"),
    (lambda content: content[:1500], "the recording is truncated"),
    (lambda content: content[:-1], "the recording is truncated"),
    (lambda content: content + b"\0", "the recording is corrupt"),
    (lambda content: content[:8] + b"\xff" + content[9:], "the recording has format version 255"),
])
def test_corrupt_recording_is_rejected_with_path(directory, change, message_text):
    (directory / "recording").write_bytes(change((STORED / "recording").read_bytes()))
    message, = report(directory, status=1).stderr.splitlines()
    assert f"{directory}: {message_text}" in message
