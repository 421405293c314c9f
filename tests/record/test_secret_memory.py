"""Memory that a process keeps secret is never read, and no copy of its other data stays in a BPF map."""
import json
import re
import subprocess
from pathlib import Path

import pytest

from support import PROFILER, run

SAMPLE_COUNT = 100


def record_traced(machine, programs, mode, kind, function="start"):
    return machine.record(*programs.get_breakpoint_options("traced", function), "-g", "--", programs["traced"], mode,
                          kind)


def test_branch_on_memfd_secret_memory_ends_trace(machine_and_programs):
    ends = record_traced(*machine_and_programs, "region", "memfd_secret").summary["traces"]["ends"]
    assert ends["unknown_condition"] == SAMPLE_COUNT


@pytest.mark.parametrize("kind,end", [
    ("locked", "unknown_condition"), ("wiped", "unknown_condition"), ("undumped", "system_call")])
def test_dontdump_memory_is_secret_only_if_locked_or_wiped_on_fork(host, programs, kind, end):
    assert record_traced(host, programs, "region", kind).summary["traces"]["ends"][end] == SAMPLE_COUNT


@pytest.mark.parametrize("kind,unwound_count", [("memfd_secret", 0), ("undumped", SAMPLE_COUNT)])
def test_stack_in_secret_memory_is_not_unwound(host, programs, kind, unwound_count):
    recorded = record_traced(host, programs, "stack", kind, "stack_leaf")
    assert recorded.sample_count == SAMPLE_COUNT and recorded.count_through("call_stack_leaf") == unwound_count


def read_array_maps(process):
    """Yields the values of each array map that `process` holds, as bytes."""
    descriptions = [path.read_text() for path in Path(f"/proc/{process}/fdinfo").iterdir()]
    array_types = r"^map_type:\t[26]$"  # BPF_MAP_TYPE_ARRAY and BPF_MAP_TYPE_PERCPU_ARRAY
    for description in descriptions:
        if re.search(array_types, description, re.M):
            map_id = re.search(r"^map_id:\t(\d+)", description, re.M)[1]
            for entry in json.loads(run("bpftool", "--json", "map", "dump", "id", map_id).stdout):
                for per_cpu in entry.get("values", [entry]):
                    yield bytes(int(byte, 16) for byte in per_cpu["value"])


def test_bpf_maps_retain_no_register_or_loaded_value(programs, tmp_path):
    marker = 0x5ec2e7_c0ffee_1234
    command = [
        PROFILER, "-o", tmp_path / "out", *programs.get_breakpoint_options("traced", "start"), "--table-memory", "1",
        "--map-entries", "256", "--", programs["traced"], "marker", f"{marker:x}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as profiler:
        assert profiler.stdout.readline() == b"exposed\n"
        values = list(read_array_maps(profiler.pid))
    assert profiler.returncode == 0
    # The interpreter's map alone has over 256 KiB for each CPU.
    assert sum(256 << 10 < len(value) < 1 << 20 for value in values) >= 1
    assert not any(marker.to_bytes(8, "little") in value for value in values)
