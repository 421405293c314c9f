"""Lines, inline stacks and annotation for kernel frames, from a vmlinux or from a relocatable module."""
import os
import re

import pytest

from reports import report, report_json
from support import PROGRAMS, export_folded, read_build_id, run, split_off_debug_file
from synthetic_recordings import export, make_recording, make_sample

SOURCE = PROGRAMS / "kernel_code.c"
TEXT_START = 0xffffffff81000000
COMPILERS = {"gcc": ["gcc"], "compressed": ["gcc", "-gz"], "clang": ["clang-19"],
             "aarch64": ["clang-19", "--target=aarch64-linux-gnu"]}


def build_module(directory, compiler="gcc"):
    directory.mkdir()
    run(*COMPILERS[compiler], "-O2", "-g", "-fno-pic", "-c", SOURCE, "-o", directory / "code.o")
    run("ld.lld", "-r", "--build-id", directory / "code.o", "-o", directory / "my-module.ko")
    if compiler == "compressed":
        run("objcopy", "--compress-debug-sections", directory / "my-module.ko")
    (directory / "code.o").unlink()
    return directory / "my-module.ko"


def build_image(directory):
    directory.mkdir()
    run("gcc", "-O2", "-g", "-fno-pic", "-mcmodel=kernel", "-nostdlib", "-static", SOURCE, "-o", directory / "vmlinux",
        f"-Wl,--build-id,-Ttext-segment={TEXT_START:#x},-e,hot_path",
        "-Wl,--defsym=_stext=ADDR(.text),--defsym=imported=hot_path")
    return directory / "vmlinux"


def list_offsets(path):
    """Maps each function to the offsets of its bytes, in the layout that the kernel gives the text of a module."""
    sections = re.findall(r"^ *\[ *(\d+)\] (\S+) +\S+ +(\w+) \w+ (\w+) \w+ +AX +\d+ +\d+ +(\d+)",
                          run("readelf", "-SW", path).stdout, re.M)
    shifts, end = {}, 0
    for index, name, address, size, alignment in sections:
        if not name.startswith(".init"):
            start = -(-end // int(alignment)) * int(alignment)
            shifts[index], end = start - int(address, 16), start + int(size, 16)
    symbols = re.findall(r"(\w+) +(\d+) FUNC +\w+ +\w+ +(\d+) (\w+)$", run("readelf", "-sW", path).stdout, re.M)
    return {name: range(int(value, 16) + shifts[index], int(value, 16) + shifts[index] + int(size))
            for value, size, index, name in symbols if index in shifts}


def record_every_byte(directory, path, module, *lines):
    named = [(offset, name) for name, offsets in list_offsets(path).items() for offset in offsets]
    return make_recording(directory, ("kernel", module, read_build_id(path), "0.0-test"), *lines,
                          *(("name", 0, f"{offset:x}", name) for offset, name in named),
                          *(make_sample((0, offset)) for offset, _ in named))


def assert_lines_and_annotation(recording, debug_directory):
    assert set(export_folded(recording)) == {("hot_path",), ("rare_path",)}
    assert set(export_folded(recording, "--debug-dir", debug_directory)) == \
        {("hot_path",), ("hot_path", "mix"), ("rare_path",), ("rare_path", "mix")}
    function, = report_json(recording, "--debug-dir", debug_directory, "--annotate", "rare_path")["functions"]
    assert all(instruction["self"] == instruction["size"] for instruction in function["instructions"])
    assert "hot_path" in [instruction.get("target") for instruction in function["instructions"]]
    assert any("return hot_path(" in line["source"] for line in function["lines"] if line["self"])


@pytest.mark.parametrize("compiler", COMPILERS)
def test_module_is_linked_as_the_kernel_lays_it_out(tmp_path, compiler):
    module = build_module(tmp_path / "debug", compiler)
    recording = record_every_byte(tmp_path / "recording", module, "my_module")
    assert_lines_and_annotation(recording, tmp_path)
    assert "<imported>" in report(recording, "--debug-dir", tmp_path, "--annotate", "hot_path").stdout


def test_module_with_separate_debug_file(tmp_path):
    module = build_module(tmp_path / "debug")
    recording = record_every_byte(tmp_path / "recording", module, "my_module")
    run("objcopy", "--only-keep-debug", module, f"{module}.debug")
    run("objcopy", "--strip-debug", module)
    assert_lines_and_annotation(recording, tmp_path)


def test_module_address_keeps_its_name_where_the_file_has_another_function(tmp_path):
    module = build_module(tmp_path / "debug")
    make_recording(tmp_path, ("kernel", "my_module", read_build_id(module)), ("name", 0, 4, "moved"),
                   make_sample((0, 4)))
    assert export_folded(tmp_path, "--debug-dir", module.parent) == {("moved",): 1}


def test_kernel_image_offsets_count_from_stext(tmp_path):
    image = build_image(tmp_path / "debug")
    recording = record_every_byte(tmp_path / "recording", image, "")
    assert_lines_and_annotation(recording, image.parent)
    split_off_debug_file(image, image.with_name("vmlinux.debug"))
    assert_lines_and_annotation(recording, image.parent)


@pytest.mark.parametrize("path", ["boot/vmlinux-0.0-test", "lib/modules/0.0-test/vmlinux",
                                  "lib/modules/0.0-test/kernel/fs/my-module.ko"])
def test_debug_package_is_found_by_release(tmp_path, path, root_privileges):
    is_module = path.endswith(".ko")
    built = (build_module if is_module else build_image)(tmp_path / "built")
    recording = record_every_byte(tmp_path / "recording", built, "my_module" if is_module else "")
    script = f'mount -t tmpfs none /usr/lib/debug && install -D {built} /usr/lib/debug/{path} && exec "$@"'
    assert "hot_path;mix " in run("unshare", "--mount", "sh", "-c", script, "sh",
                                  *export(recording, "folded", "-o", "-").args).stdout


def test_debuginfod_is_queried_only_for_a_selected_kernel(tmp_path):
    image = build_image(tmp_path / "built")
    recording = record_every_byte(tmp_path / "recording", image, "")
    served = tmp_path / "server/buildid" / read_build_id(image)
    served.mkdir(parents=True)
    image.rename(served / "debuginfo")
    environment = {**os.environ, "DEBUGINFOD_URLS": f"file://{tmp_path}/server",
                   "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache")}
    assert " mix" not in report(recording, env=environment).stdout
    assert " mix" in report(recording, "--binary", "[kernel]", env=environment).stdout


def test_missing_debug_file_is_mentioned_only_by_annotation(tmp_path):
    make_recording(tmp_path, ("kernel", "", "aa" * 20, "0.0-test"), ("name", 0, 4, "schedule"), make_sample((0, 4)))
    assert export(tmp_path, "folded", "-o", "-").stderr == ""
    assert "cannot find /usr/lib/debug/boot/vmlinux-0.0-test" in report(tmp_path, "--annotate", "schedule").stdout
