"""What a profile omits, or cannot estimate properly, is reported with its share of the samples."""
import random
import re

from llvm_ir import compile_with_profile
from support import PROFILER, PROFILING_FLAGS, PROGRAMS, build, run
from synthetic_recordings import export, list_addresses, make_recording, make_sample


def build_mixed_binary(directory):
    """One function for each cause of omission, and `main`, which has none."""
    flags_by_function = {"no_debug_info": ["-O2"], "lines_only": ["-O2", "-gline-tables-only"],
                         "split": [*PROFILING_FLAGS, "-gsplit-dwarf"]}
    for name, flags in flags_by_function.items():
        (directory / f"{name}.c").write_text(f"int {name}(int x) {{ return x * {len(name)}; }}\n")
        run("clang-19", *flags, "-c", f"{name}.c", cwd=directory)
    (directory / "split.dwo").unlink()
    (directory / "assembly.s").write_text(""".text
        .type assembly, @function
        assembly: ret
        nop
        .size assembly, 2
        .fill 32, 1, 0xcc
        .section .note.GNU-stack, "", @progbits
    """)
    run("gcc", "-g", "-c", "assembly.s", cwd=directory)
    (directory / "main.c").write_text("""int puts(const char *);
        int dotted(int x) __asm__("core..dotted");
        int dotted(int x) { return x + 1; }
        int main(void) { return puts("") + 1; }
    """)
    run("clang-19", *PROFILING_FLAGS, "main.c", *directory.glob("*.o"), "-o", "app", cwd=directory)
    return directory / "app"


def test_omitted_samples_are_reported_by_cause(tmp_path):
    binary = build_mixed_binary(tmp_path)
    assembly = list_addresses(binary, "assembly")[0]
    stub = int(re.search(r"^(\w+) <puts@plt>", run("objdump", "-d", binary).stdout, re.M)[1], 16)
    causes = [(assembly + 2, "in code without a symbol"), (stub, "in PLT stubs"),
              (assembly + 1, "in alignment padding"),
              (list_addresses(binary, "no_debug_info")[0], "in code that has no debug information"),
              (list_addresses(binary, "split")[0], "in compile units whose .dwo"),
              (list_addresses(binary, "lines_only")[0], "in code with line tables only"),
              (assembly, "in assembly or compiler-generated"),
              (list_addresses(binary, "core..dotted")[0], "in functions with a dot")]
    recording = make_recording(
        tmp_path / "out", binary, make_sample((0, list_addresses(binary, "main")[0]), count=964),
        *(make_sample((0, address), count=count) for count, (address, _) in enumerate(causes, 1)))
    messages = export(recording, "llvm").stderr
    assert "3.6% of its samples are left out of the profile" in messages
    for count, (_, cause) in enumerate(causes, 1):
        assert f"0.{count}% {cause}" in messages
    assert "0.6% of its samples are left out of the profile" in export(recording, "bolt").stderr


def test_name_unusable_in_link_order_is_reported(tmp_path):
    source = tmp_path / "app.c"
    source.write_text('int odd(void) __asm__("odd#name");\nint odd(void) { return 1; }\nint main(void) { return 0; }\n')
    binary = build(source, tmp_path / "app")
    recording = make_recording(tmp_path / "out", binary,
                               make_sample((0, list_addresses(binary, "odd#name")[0]), count=1000),
                               make_sample((0, list_addresses(binary, "main")[0]), count=3000))
    assert "25.0% in functions whose names a linker would misread" in export(recording, "symbol-order").stderr


def test_complete_profile_has_no_warning(tmp_path):
    binary = build("biased_branch.c", tmp_path / "app")
    samples = [make_sample((0, address), count=1000) for address in list_addresses(binary, "main")]
    messages = export(make_recording(tmp_path / "out", binary, *samples), "llvm", "-o", "-").stderr
    assert messages == ""


def test_check_agrees_with_llvm_on_name_with_dot(tmp_path):
    """Rust's legacy mangling gives such names to all trait methods."""
    source = tmp_path / "app.c"
    source.write_text('int dotted(int x) __asm__("core..dotted");\nint dotted(int x) { return x + 1; }\n'
                      "int main(void) { return 0; }\n")
    (tmp_path / "app.prof").write_text("core..dotted:7000:7000\n 0: 7000\nmain:9000:3000\n 0: 3000\n")
    module = compile_with_profile("clang-19", source, tmp_path / "app.prof").stdout
    assert sorted(re.findall(r'"function_entry_count", i64 (-?\d+)', module)) == ["-1", "3001"]
    findings = run(PROFILER, "check", build(source, tmp_path / "app"), "--profile", tmp_path / "app.prof", status=1)
    assert "30.0% of its weight" in findings.stdout


def test_function_with_unsolvable_cfg_is_reported(tmp_path):
    """Branches to random targets make a graph without small separators, which no elimination order solves quickly."""
    block_count, generator = 4000, random.Random(1)
    blocks = "".join(f".L{index}: dec %edi\njz .L{generator.randrange(block_count)}\n" for index in range(block_count))
    source = tmp_path / "tangled.s"
    source.write_text(f".type tangled, @function\ntangled:\n{blocks}ret\n.size tangled, . - tangled\n")
    binary = build(source, tmp_path / "app", "-O2", "-Wl,-z,noexecstack", PROGRAMS / "biased_branch.c")
    recording = make_recording(tmp_path / "out", binary,
                               make_sample((0, list_addresses(binary, "tangled")[0]), count=2500),
                               make_sample((0, list_addresses(binary, "main")[0]), count=7500))
    assert "the control flow of tangled (25.0% of its samples) could not be solved" in export(recording, "bolt").stderr
