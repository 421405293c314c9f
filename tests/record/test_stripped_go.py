"""Go programs get names, lines and complete stacks from the runtime's own tables."""
import os
import re

import pytest

from go_toolchain import GO_VARIABLES, fetch_go
from stripping import remove_section_headers
from support import PROFILER, PROGRAMS, build, run

GO_ROOT = ("runtime.goexit", "runtime.main", "main.main", "main.repeat")
STRIPPED = "-ldflags=-s -w"


def build_go(go, output, *flags):
    run(go, "build", "-o", output, *flags, PROGRAMS / "go_frames.go", env={**os.environ, **GO_VARIABLES})
    return output


def count_starting_with(recorded, *names):
    return sum(count for stack, count in recorded.stacks.items() if stack[:len(names)] == names)


def assert_go_stacks(recorded):
    inlined_count = count_starting_with(recorded, *GO_ROOT, "main.compute", "main.mix")
    assert inlined_count >= 0.9 * recorded.count_through("main.mix") > 20
    assert count_starting_with(recorded, *GO_ROOT, "main.readStatistics", "runtime.ReadMemStats",
                               "runtime.systemstack") > 0
    assert recorded.summary["stacks"]["complete"] >= 0.9 * recorded.sample_count, recorded.summary["stacks"]


@pytest.mark.parametrize("variant", ["unstripped", "stripped", "no_section_headers", "go_1_24"])
def test_go_program_has_names_lines_and_complete_stacks(host, tmp_path, variant):
    program = build_go(fetch_go() if variant == "go_1_24" else "go", tmp_path / "app",
                       *([] if variant == "unstripped" else [STRIPPED]))
    if variant == "no_section_headers":
        remove_section_headers(program)
    recorded = host.record("-g", "--", program)
    assert_go_stacks(recorded)
    annotation = run(PROFILER, "report", recorded.directory, "--stdio", "--annotate", "main.compute").stdout
    assert re.search(r"go_frames.go:13 .*INLINED LINE.*\(inlined main.mix\)", annotation)


def test_cgo_stack_leads_from_c_to_goroutine(host, tmp_path):
    recorded = host.record("-g", "--", build_go("go", tmp_path / "app", STRIPPED, PROGRAMS / "go_frames_cgo.go"))
    assert_go_stacks(recorded)
    expected = (*GO_ROOT, "main.callC", "main._Cfunc_count_in_c", "runtime.cgocall", "runtime.asmcgocall", "count_in_c")
    assert count_starting_with(recorded, *expected) == recorded.count_through("count_in_c") > 20


@pytest.mark.parametrize("release", ["GO_1_26", "GO_1_27"])
def test_tables_of_recent_go_are_found_through_relocations(host, tmp_path, release):
    """lld leaves the pointers of a position-independent executable zero in the file."""
    program = build("go_module.s", tmp_path / "app", "-nostdlib", "-pie", "-s", "-fuse-ld=lld",
                    f"-Wa,-defsym,{release}=1")
    recorded = host.record("-g", "--", program)
    assert recorded.stacks[("[app]", "main.caller", "main.leaf", "main.inlined")] > 0.8 * recorded.sample_count > 50
