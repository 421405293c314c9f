"""JIT code in every kind of memory, and file code in memory that is not its file's."""
import struct
from pathlib import Path

import pytest

from stripping import PAGE_SIZE, make_zip
from support import PROFILER, PROFILING_FLAGS, build, export_folded, run

JIT_CHAINS = {("trampoline",), ("trampoline", "framed"), ("trampoline", "framed", "frameless"),
              ("trampoline", "framed", "called_back")}
JIT_FUNCTIONS = {"trampoline", "framed", "frameless", "called_back", "handler"}


def collect_jit_chains(recorded):
    """The user frames below main() and run_jit_code(), or all user frames if it has other callers. The
    first page fault on the code has none."""
    chains = set()
    for stack in recorded.stacks:
        indexes = [index for index, name in enumerate(stack) if name in JIT_FUNCTIONS]
        if indexes and not (stack[0] == "trampoline" and len(stack) > 1 and indexes == [0]):
            has_callers = stack[:indexes[0]][-2:] == ("main", "run_jit_code")
            chains.add(stack[indexes[0]:indexes[-1] + 1] if has_callers else stack[:indexes[-1] + 1])
    return chains


def record_jit_code(machine, program, memory):
    """Records until the code has enough samples with names."""
    recorded = machine.record_with_script(f"""
        $record -g -F 997 --trace 0 --checkpoint 0.1 -- {program} {memory} 100000 > $work/map 2> $work/log &
        profiler=$!
        wait_for_samples 100 {"handler" if memory == "interpreter" else "framed"}
        finish TERM
        rm $(cat $work/map)
    """)
    assert [binary["name"] for binary in recorded.summary["binaries"]].count("[anonymous]") == 1
    return recorded


def test_jit_frames_have_exact_callers_at_every_instruction(machine_and_programs):
    machine, programs = machine_and_programs
    recorded = machine.record("-g", "-F", 4999, "--trace", 0, "--", programs["jit_frames"], "memfd", 100)
    machine.run_shell(f"rm {recorded.output}")
    assert ("trampoline", "framed", "frameless") in collect_jit_chains(recorded) <= JIT_CHAINS


@pytest.mark.parametrize("memory", ["shared", "zero", "system_v", "private_memfd", "$work/linked_file"])
def test_jit_code_is_named_in_any_memory(host, programs, memory):
    """The last two count as files until a worker has seen that they are not ELF files."""
    chains = collect_jit_chains(record_jit_code(host, programs["jit_frames"], memory))
    assert chains - {("[memfd:jit]", "called_back"), ("[linked_file]", "called_back")} <= JIT_CHAINS


def test_jit_code_in_interpreter_frame_is_unwound(host, tmp_path):
    program = build("jit_frames.c", tmp_path / "php", "-O2", "-rdynamic", compiler="gcc")
    assert collect_jit_chains(record_jit_code(host, program, "interpreter")) == {("handler",)}


@pytest.mark.parametrize("command, hint", [("node", "--perf-basic-prof"), ("other", "/tmp/perf-PID.map")])
def test_unnamed_jit_code_gets_hint_for_its_runtime(host, programs, command, hint):
    recorded = host.record_with_script(f"""
        cp {programs["lifecycle"]} $work/{command}
        $record -- $work/{command} jit
    """)
    assert hint in recorded.messages and hint in run(PROFILER, "report", recorded.directory, "--stdio").stderr


def assert_moved_text_is_attributed(recorded, name):
    assert recorded.count_ending_with("main", "run_moved_text", "hot_loop", "burn") > 20
    assert "[anonymous]" not in [binary["name"] for binary in recorded.summary["binaries"]]
    assert "hot_loop" in recorded.machine.run_shell(f"cat {recorded.directory}/{name}.prof").stdout


@pytest.mark.parametrize("memory, part", [("anonymous", "whole"), ("memfd", "page"), ("private_memfd", "whole")])
def test_moved_text_of_executable_gets_profile(host, programs, memory, part):
    assert_moved_text_is_attributed(host.record("--", programs["moved_text"], memory, part), "moved_text")


@pytest.mark.one_kernel
def test_text_in_huge_page_gets_profile(guest, programs):
    assert_moved_text_is_attributed(guest.record_with_script(f"""
        echo 1 > /proc/sys/vm/nr_hugepages
        $record -- {programs["moved_text"]} hugetlbfs whole
        echo 0 > /proc/sys/vm/nr_hugepages
    """), "moved_text")


@pytest.mark.parametrize("flags, part", [
    (["-fuse-ld=bfd", "-Wl,-z,noseparate-code"], "whole"), (["-fuse-ld=lld"], "page"),
    (["-fuse-ld=lld", "-Wl,-z,max-page-size=65536"], "whole")], ids=["first_segment", "shifted_segments", "gaps"])
def test_moved_text_of_library_gets_profile(host, tmp_path, flags, part):
    library = build("moved_text.c", tmp_path / "libmoved.so", *PROFILING_FLAGS, "-shared", "-fPIC", *flags)
    run("gcc", library, "-o", tmp_path / "app")
    assert_moved_text_is_attributed(host.record("--", tmp_path / "app", "anonymous", part), "libmoved.so")


def build_embedded_library(directory, name):
    return build("embedded_loader.c", directory / f"lib{name}.so", *PROFILING_FLAGS, f"-DWORK={name}", "-shared",
                 "-nostdlib", f"-Wl,-z,noseparate-code,-e,enter_library,-soname,lib{name}.so.1")


def test_libraries_inside_zip_archive_are_named_and_archived(host, tmp_path):
    libraries = [build_embedded_library(tmp_path, name) for name in ("first", "second")]
    archive, offsets = make_zip(tmp_path / "app.apk", libraries)
    for library in libraries:
        library.unlink()
    recorded = host.record_with_script(f"""
        $record -g --checkpoint 0.1 -- {build("embedded_loader.c", tmp_path / "loader")} {archive} \\
            {offsets[0]} {archive} {offsets[1]} 2> $work/log &
        profiler=$!
        wait_for_samples 30 'main;enter_library;first'
        wait_for_samples 30 'main;enter_library;second'
        finish TERM
    """)
    archive.unlink()
    for name in "first", "second":
        profile = Path(recorded.directory, recorded.get_binary(f"lib{name}.so")["profile"])
        profile.unlink()
        run(PROFILER, "export", recorded.directory, "--format", "llvm", "--binary", f"lib{name}.so")
        assert f"\n{name}:" in profile.read_text()
        assert {stack[-1] for stack in export_folded(recorded.directory, "--binary", f"lib{name}.so")} >= {name}


def write_container(path, library, section_header_offset):
    """Writes `library` at the second page of `path`, with a hole before its section headers."""
    image = bytearray(library.read_bytes())
    field = slice(40, 48)  # e_shoff
    section_headers = image[struct.unpack("<Q", image[field])[0]:]
    image[field] = struct.pack("<Q", section_header_offset)
    with path.open("wb") as container:
        for offset, data in (0, image), (section_header_offset, section_headers):
            container.seek(PAGE_SIZE + offset)
            container.write(data)
    return path


def record_containers(host, containers, function):
    """Records the library in each of `containers`, until `function` has samples."""
    loader = build("embedded_loader.c", containers[0].with_name("loader"))
    arguments = " ".join(f"{container} {PAGE_SIZE}" for container in containers)
    return host.record_with_script(f"""
        $record -g --checkpoint 0.1 -- {loader} {arguments} 2> $work/log &
        profiler=$!
        wait_for_samples 30 {function}
        finish TERM
    """)


def test_holes_of_embedded_library_stay_holes(host, tmp_path):
    container = write_container(tmp_path / "pack", build_embedded_library(tmp_path, "first"), 64 << 20)
    recorded = record_containers(host, [container], "first")
    copy = Path(recorded.directory, "binaries", recorded.get_binary("libfirst.so.1")["build_id"]).stat()
    assert copy.st_size > 64 << 20 and copy.st_blocks * 512 < 8 << 20


def test_embedded_library_has_size_limit(host, tmp_path):
    container = write_container(tmp_path / "pack", build_embedded_library(tmp_path, "first"), 1 << 30)
    recorded = record_containers(host, [container], "pack")
    assert "the limit is 1 GiB" in str(recorded.get_binary("pack"))


def test_stripped_copy_in_larger_container_does_not_hide_symbols(host, tmp_path):
    library = build_embedded_library(tmp_path, "first")
    (tmp_path / "unstripped").write_bytes(bytes(PAGE_SIZE) + library.read_bytes())
    run("strip", library)
    (tmp_path / "stripped").write_bytes(bytes(PAGE_SIZE) + library.read_bytes() + bytes(16 * PAGE_SIZE))
    recorded = record_containers(host, [tmp_path / "stripped", tmp_path / "unstripped"], "enter_library")
    assert recorded.count_through("first") > 0
