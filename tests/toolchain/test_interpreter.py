"""The interpreter, compiled for the host, against Zydis and against single-stepping."""
import json
import re
import shutil
import sys

import pytest

from runners import quote
from support import PROGRAMS, TOOLS, run


def find_library(program, prefix):
    return re.search(rf"(/\S+/{prefix}\S+)", run("ldd", shutil.which(program)).stdout)[1]


def check_decoding(*arguments):
    result = run(TOOLS / "decode_check", *arguments)
    totals = json.loads(result.stdout)
    assert totals["differences"] == 0, result.stderr
    return totals


def check_single_step_result(result):
    totals = json.loads(result.stdout)
    assert totals["wrong_paths"] == totals["wrong_values"] == 0, result.stderr
    return totals


@pytest.mark.parametrize("library", ["libc.so", "libLLVM"])
def test_library_instructions_decode_as_in_zydis(library):
    totals = check_decoding(find_library("clang-19", library))
    assert totals["instructions"] > 100_000
    assert sum(totals["unsupported"].values()) < totals["instructions"] / 1000, totals["unsupported"]


def test_random_opcodes_decode_as_in_zydis_or_end_trace():
    totals = check_decoding("--random", 4_000_000)
    assert sum(totals["unsupported"].values()) < totals["instructions"] / 4


@pytest.mark.parametrize("command", [
    ["clang++-19", "-O2", "-include", "regex", "-S", "-o", "-", PROGRAMS / "inline_classes.cc"],
    [sys.executable, "-c", "import json\nwhile True: json.loads(json.dumps({str(i): i / 3 for i in range(99)}))"],
    ["gzip", "-c", sys.executable],
], ids=["clang", "python", "gzip"])
def test_traces_agree_with_single_stepping(command):
    totals = check_single_step_result(run(TOOLS / "trace_check", 200, 32, *command))
    assert totals["traces"] >= 20 and totals["branches"] > 16 * totals["traces"]


@pytest.mark.parametrize("program", ["library_calls", "gzip"])
def test_traces_agree_with_single_stepping_on_arm64(arm64, arm64_programs, program):
    command = ["gzip", "-c", "/bin/busybox"] if program == "gzip" else [arm64_programs[program]]
    totals = check_single_step_result(arm64.run_shell(quote(TOOLS / "trace_check", 40, 16, *command)))
    assert totals["traces"] == 40 and totals["branches"] > 10 * totals["traces"]
