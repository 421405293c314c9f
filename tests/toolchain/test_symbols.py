"""Symbol tables and inline stacks, for each compiler, linker and form of debug information."""
import functools
import itertools
import re

import pytest

from inline_stacks import (compare_with_llvm, decode_llvm_discriminator, decode_plain_discriminator,
                           list_instruction_addresses, read_inline_stacks)
from support import PROGRAMS, TOOLS, run
from synthetic_recordings import list_addresses

COMPILERS = {"gcc": ["-funroll-loops"], "clang-14": ["-fdebug-info-for-profiling"],
             "clang-19": ["-fdebug-info-for-profiling"]}
LINKERS = ["bfd", "gold", "lld"]
SOURCES = [PROGRAMS / "inline_levels.c", PROGRAMS / "inline_classes.cc"]


@pytest.fixture(scope="module")
def compile_objects(tmp_path_factory):
    @functools.cache
    def compile_with(compiler, *flags):
        directory = tmp_path_factory.mktemp("objects")
        run(compiler, "-c", "-O2", "-g", "-fPIE", "-fno-exceptions", *COMPILERS[compiler], *flags, *SOURCES,
            cwd=directory)
        return [directory / f"{source.stem}.o" for source in SOURCES]
    return compile_with


def link(output, *arguments, linker="bfd"):
    run("gcc", f"-fuse-ld={linker}", *arguments, "-o", output)
    return output


def write_sources(directory, **sources):
    for name, text in sources.items():
        (directory / f"{name}.c").write_text(text)
    return [directory / f"{name}.c" for name in sources]


def read_function_stacks(binary, *functions):
    return list(read_inline_stacks(binary, list_addresses(binary, *functions)))


def assert_equal_to_llvm(binary, compiler):
    addresses = list_instruction_addresses(binary)
    _, unexplained = compare_with_llvm(binary, addresses,
                                       decode_plain_discriminator if compiler == "gcc" else decode_llvm_discriminator)
    assert not unexplained
    names = {tuple(frame.name for frame in frames) for frames in read_inline_stacks(binary, addresses)}
    assert ("inner", "middle", "outer") in names


@pytest.mark.parametrize("compiler,version,linker,layout",
                         itertools.product(COMPILERS, [4, 5], LINKERS, ["-pie", "-no-pie"]))
def test_inline_stacks_match_llvm_symbolizer(compile_objects, tmp_path, compiler, version, linker, layout):
    binary = link(tmp_path / "app", layout, *compile_objects(compiler, f"-gdwarf-{version}"), linker=linker)
    assert_equal_to_llvm(binary, compiler)


@pytest.mark.parametrize("compiler,flags", [
    ("gcc", "-flto"), ("gcc", "-gdwarf-3"), ("gcc", "-fPIC -shared"), ("gcc", "-gdwarf64"),
    ("clang-19", "-flto -fuse-ld=lld"), ("clang-19", "-fPIC -shared"), ("clang-19", "-gdwarf64"),
    ("clang-19", "-gline-tables-only"), ("clang-19", "-fbasic-block-sections=all -fuse-ld=lld")])
def test_inline_stacks_match_llvm_symbolizer_with_other_flags(tmp_path, compiler, flags):
    run(compiler, "-O2", "-g", "-fno-exceptions", *COMPILERS[compiler], *flags.split(), *SOURCES, "-o", "app",
        cwd=tmp_path)
    assert_equal_to_llvm(tmp_path / "app", compiler)


@pytest.mark.parametrize("compiler,flags", [
    *itertools.product(["gcc", "clang-19"], ["-gsplit-dwarf -gdwarf-4", "-gsplit-dwarf -gdwarf-5"]),
    ("gcc", "-gz=zlib"), ("gcc", "-gz=zlib-gnu")])
def test_split_and_compressed_dwarf_give_same_inline_stacks(compile_objects, tmp_path, compiler, flags):
    plain = link(tmp_path / "plain", *compile_objects(compiler, "-gdwarf-5"))
    other = link(tmp_path / "other", *flags.split(), *compile_objects(compiler, *flags.split()))
    addresses = list_instruction_addresses(plain)
    assert list(read_inline_stacks(other, addresses)) == list(read_inline_stacks(plain, addresses))


def test_clang_object_between_gcc_objects_is_symbolized(tmp_path):
    sources = write_sources(tmp_path, first="int first(int x) { return x + 1; }",
                            second="\nint second(int x) { return x * 3; }", main="\n\nint main(void) { return 0; }")
    for compiler, source in zip(["gcc", "clang-19", "gcc"], sources):
        run(compiler, "-O1", "-g", "-c", source, cwd=tmp_path)
    binary = link(tmp_path / "app", *(source.with_suffix(".o") for source in sources))
    for line, source in enumerate(sources, 1):
        assert {frames[0][:3] for frames in read_function_stacks(binary, source.stem) if frames} == \
            {(source.stem, str(source), line)}


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_cxx_functions_have_linkage_name_and_definition_line(compile_objects, tmp_path, compiler):
    binary = link(tmp_path / "app", *compile_objects(compiler, "-gdwarf-5"))
    lines = SOURCES[1].read_text().splitlines()
    found = {frames[-1].name: lines[frames[-1].declared_line - 1]
             for frames in read_inline_stacks(binary, list_instruction_addresses(binary))
             if frames and "shapes" in frames[-1].name}
    assert "Counter::advance" in found["_ZN6shapes7Counter7advanceEi"]
    assert "Counter::Counter" in found["_ZN6shapes7CounterC2Ei"]
    assert "int hidden" in found["_ZN6shapesL6hiddenEi"]
    assert "int step" in found["_ZZN6shapes3runEiEN5Local4stepEi"]


@pytest.mark.parametrize("compiler,linker", itertools.product(["gcc", "clang-19"], LINKERS))
def test_discarded_function_does_not_shadow_live_code(tmp_path, compiler, linker):
    dropped = "".join(f"sink += {i};\n" for i in range(1500))
    sources = write_sources(
        tmp_path, app="volatile int sink;\nint main(void) { sink += 2; return sink * 3; }\n"
        f"void dropped(void) {{\n{dropped}}}\n")
    run(compiler, "-O1", "-g", "-ffunction-sections", "-Wl,--gc-sections", f"-fuse-ld={linker}", *sources,
        "-o", tmp_path / "app")
    stacks = read_function_stacks(tmp_path / "app", "main")
    assert {(frames[0].name, frames[0].line) for frames in stacks if frames} == {("main", 2)}


@pytest.mark.parametrize("compiler,linker", itertools.product(["gcc", "clang-19"], ["gold", "lld"]))
def test_folded_function_name_and_lines_are_consistent(tmp_path, compiler, linker):
    twin = "__attribute__((noinline)) int {}(int x) {{ sink = x; return sink * 7; }}\n"
    sources = write_sources(
        tmp_path, app="volatile int sink;\n" + twin.format("one") + twin.format("two") +
        "int main(int count, char **words) { return one(count) + two(count); }\n")
    run(compiler, "-O1", "-g", "-ffunction-sections", "-Wl,--icf=all", f"-fuse-ld={linker}", *sources,
        "-o", tmp_path / "app")
    found = {
        (frames[0].name, frames[0].line) for frames in read_function_stacks(tmp_path / "app", "one", "two") if frames}
    assert found in ({("one", 2)}, {("two", 3)})


def test_pseudo_probe_ids_are_not_read_as_discriminators(compile_objects, tmp_path):
    flags = "-fno-debug-info-for-profiling", "-fpseudo-probe-for-profiling"
    binary = link(tmp_path / "app", *compile_objects("clang-19", *flags))
    addresses = list_addresses(binary, "main", "outer")
    stored = run("llvm-symbolizer-19", "--verbose", f"--obj={binary}", *map(hex, addresses)).stdout
    assert any(int(value) & 7 == 7 for value in re.findall(r"Discriminator: (\d+)", stored))
    assert {frame[-2:] for frames in read_inline_stacks(binary, addresses) for frame in frames} == {(0, 1)}


def test_flow_sensitive_discriminators_preserve_base(compile_objects, tmp_path):
    binary = link(tmp_path / "app", *compile_objects("clang-19", "-mllvm", "-enable-fs-discriminator"))
    addresses = list_addresses(binary, "outer", "unrolled")
    assert not compare_with_llvm(binary, addresses, lambda stored: (stored & 255, 1))[1]
    assert compare_with_llvm(binary, addresses, decode_plain_discriminator)[1]


def list_symbols(binary):
    """(address, size, name, hot part's address, address forwarded to) for each function."""
    rows = (line.split() for line in run(TOOLS / "list_symbols", binary).stdout.splitlines())
    return [(int(address, 16), int(size, 16), name, int(hot, 16), int(target, 16))
            for address, size, name, hot, target in rows]


@pytest.mark.parametrize("linker", LINKERS)
def test_cold_parts_with_same_name_map_to_own_functions(tmp_path, linker):
    text = """#include <stdlib.h>
        {} __attribute__((noipa)) int twin(int x) {{ if (x == {}) abort(); return x + 1; }}
        int {}(int x) {{ return twin(x); }}"""
    sources = write_sources(tmp_path, one=text.format("static", 1, "one"),
                            two=text.format('__attribute__((visibility("hidden")))', 2,
                                            "two"), three=text.format("static", 3, "main"))
    binary = link(tmp_path / "app", "-O2", "-g", *sources, linker=linker)
    parts = [(address, hot) for address, _, name, hot, _ in list_symbols(binary) if name == "twin.cold"]
    files = [tuple(frames[-1].declared_file for frames in read_inline_stacks(binary, pair)) for pair in parts]
    assert sorted(files) == sorted((str(source), str(source)) for source in sources)


@pytest.mark.parametrize("linker,flags", [
    *((linker, "") for linker in LINKERS), ("bfd", "-Wl,-z,ibtplt"), ("lld", "-Wl,-z,force-ibt")])
def test_plt_stubs_are_symbolized_and_forward_to_local_definition(tmp_path, linker, flags):
    sources = write_sources(tmp_path, library="""
        int own(int x) { return x + 1; }
        int foreign(int), addressed(int);
        void *address(void) { return addressed; }
        int user(int x) { return own(x) + foreign(x) + addressed(x); }""")
    binary = link(tmp_path / "library.so", "-O1", "-fPIC", "-shared", *flags.split(), *sources, linker=linker)
    listing = run("objdump", "-d", "--disassemble=user", binary).stdout
    rows = {row[0]: row for row in list_symbols(binary)}
    called = [rows[int(address, 16)] for address in re.findall(r"call +(\w+)", listing)]
    assert [row[2] for row in called] == ["own@plt", "foreign@plt", "addressed@plt"]
    assert rows[called[0][4]][2] == "own" and called[1][4] == 0


def test_symbol_table_resolves_aliases_labels_and_ifuncs(tmp_path):
    sources = write_sources(tmp_path, app=r"""
        int __internal_name(void) { __asm__("inside: nop"); return 1; }
        int public(void) __attribute__((weak, alias("__internal_name")));
        static void *resolve(void) { return __internal_name; }
        int chosen(void) __attribute__((ifunc("resolve")));
        __asm__(".text; .type sizeless, @function; sizeless: nop; nop; ret");
        int main(void) { return chosen(); }""")
    sizes = {row[2]: row[1] for row in list_symbols(link(tmp_path / "app", "-fno-toplevel-reorder", *sources))}
    assert {"public", "resolve", "chosen@plt"} <= set(sizes) and sizes["sizeless"] == 3
    assert not {"__internal_name", "inside", "chosen"} & set(sizes)


def test_code_without_symbol_in_stripped_binary_is_unnamed(tmp_path):
    sources = write_sources(tmp_path, library="""
        __asm__(".text; .globl sizeless; .type sizeless, @function; sizeless: ret");
        static int unlisted(int x) { return x * 3; }
        int listed(int x) { return unlisted(x); }
        static int last(int x) { return x * 5; }""")
    binary = link(tmp_path / "library.so", "-fno-toplevel-reorder", "-fPIC", "-shared", *sources)
    hidden, listed = list_addresses(binary, "unlisted", "last"), list_addresses(binary, "listed")
    run("strip", binary)
    assert hidden and not any(read_inline_stacks(binary, hidden))
    assert {frames[0].name for frames in read_inline_stacks(binary, listed)} == {"listed"}


def test_thumb_firmware_at_address_zero_is_symbolized(tmp_path):
    sources = write_sources(tmp_path, firmware="""volatile int sink;
        void dropped(void) { sink = 1; sink = 2; sink = 3; sink = 4; sink = 5; sink = 6; sink = 7; sink = 8; }
        void _start(void) { for (;;) sink++; }""")
    run("clang-19", "--target=thumbv7m-none-eabi", "-O1", "-g", "-nostdlib", "-ffunction-sections",
        "-fuse-ld=lld", "-Wl,--gc-sections,-Ttext=0", *sources, "-o", tmp_path / "firmware")
    assert [(row[0], row[2]) for row in list_symbols(tmp_path / "firmware")] == [(0, "_start")]
    [[frame]] = read_inline_stacks(tmp_path / "firmware", [8])
    assert (frame.name, frame.line) == ("_start", 3)


def test_cold_part_without_symbol_type_is_linked(tmp_path):
    """clang 19 gives the parts of -fsplit-machine-functions the type STT_NOTYPE."""
    source = tmp_path / "split.c"
    source.write_text('int main(void) { return 0; }\n'
                      '__asm__(".text\\nmain.cold: .zero 4\\n.size main.cold, 4");\n')
    symbols = {name: (address, hot) for address, _, name, hot, _ in list_symbols(link(tmp_path / "app", source))}
    assert symbols["main.cold"][1] == symbols["main"][0]
