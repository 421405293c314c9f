"""From a stripped binary to a rebuild that acts on its profile: rustc, ThinLTO, and LLVM's other discriminators."""
import os
import re
import shutil

import pytest

from llvm_ir import compile_with_profile, get_call_weight, get_likely_arm_probability
from support import PROFILER, PROFILING_FLAGS, PROGRAMS, build, record, run, split_off_debug_file
from synthetic_recordings import (export, export_llvm_profile, list_instructions, make_recording,
                                  make_samples_in, parse_profile)

RUST_FLAGS = ["-Cdebuginfo=1", "-Cstrip=none", "-Zdebug-info-for-profiling"]
NIGHTLY = {**os.environ, "RUSTC_BOOTSTRAP": "1"}
FLOW_SENSITIVE = ["-mllvm", "-enable-fs-discriminator"]
needs_rust = pytest.mark.skipif(not shutil.which("cargo"), reason="the optional toolchain Rust is not installed")


def record_stripped(binary, directory):
    """Returns the profile's path, and what export said."""
    deployed = shutil.copy(binary, directory / "app")
    split_off_debug_file(deployed, directory / "symbols" / "app.debug")
    record(directory / "out", "-e", "cpu-clock", "-F", "5000", "--", deployed, 20_000_000)
    result = export(directory / "out", "llvm", "--binary=app", "--debug-dir", directory / "symbols")
    return directory / "out" / "app.prof", result.stderr


def assert_nine_to_one(module):
    assert 0.75 < get_likely_arm_probability(module) < 0.98


def read_match_percentage(binary, profile):
    findings = run(PROFILER, "check", binary, "--profile", profile, status=None).stdout
    return float(re.search(r"([\d.]+)% of its weight", findings)[1])


@pytest.mark.root
@needs_rust
def test_cargo_applies_profile_of_stripped_binary(tmp_path):
    (tmp_path / "src").mkdir()
    shutil.copy(PROGRAMS / "biased_branch.rs", tmp_path / "src" / "main.rs")
    (tmp_path / "Cargo.toml").write_text('[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n')
    binary = tmp_path / "target" / "release" / "app"

    def run_cargo(*flags):
        run("cargo", "build", "--release", "--offline", cwd=tmp_path, env={**NIGHTLY, "RUSTFLAGS": " ".join(flags)})

    run_cargo(*RUST_FLAGS)
    findings = run(PROFILER, "check", binary).stdout
    assert re.search("^ok +compiler +rustc.*\nok +line tables.*\nok +discriminators", findings, re.M)
    profile, messages = record_stripped(binary, tmp_path)
    assert "discriminators" not in messages
    run_cargo(*RUST_FLAGS, f"-Zprofile-sample-use={profile}", "--emit=llvm-ir,link")
    assert_nine_to_one("".join(path.read_text() for path in binary.parent.glob("deps/app-*.ll")))
    assert read_match_percentage(binary, profile) > 90
    assert re.search("^note +profile use +unknown.*rustc does not", run(PROFILER, "check", binary).stdout, re.M)


@pytest.mark.root
@needs_rust
def test_rustc_flags_in_run_summary_apply_profile(tmp_path):
    def run_rustc(*flags):
        run("rustc", "-O", *flags, PROGRAMS / "biased_branch.rs", cwd=tmp_path, env=NIGHTLY)
        return tmp_path / "biased_branch"

    messages = record(tmp_path / "out", "-e", "cpu-clock", "-F", "5000", "--", run_rustc(*RUST_FLAGS),
                      20_000_000).stderr
    flags = re.search(r"biased_branch \(nightly rustc\): (.*)", messages)[1].split()
    assert flags[:-1] == RUST_FLAGS
    run_rustc(*flags, "--emit=llvm-ir")
    assert_nine_to_one((tmp_path / "biased_branch.ll").read_text())
    other = run(PROFILER, "check", run_rustc(*RUST_FLAGS, "-Cmetadata=other"), "--profile",
                tmp_path / "out" / "biased_branch.prof", status=1).stdout
    assert "linkage name has changed" in other and "-Cmetadata" in other
    for weaker in [], ["-Cdebuginfo=line-tables-only"], ["-Cdebuginfo=1"], ["-Cstrip=symbols"]:
        findings = run(PROFILER, "check", run_rustc(*weaker), status=1).stdout
        assert re.search(f"^FIX.*{' '.join(RUST_FLAGS)}", findings, re.M)


@pytest.mark.root
@pytest.mark.parametrize("kind,stage", [("thin", "main.o.4.opt.bc"), ("full", "rebuilt.0.4.opt.bc")])
def test_lld_lto_applies_profile_across_files(tmp_path, kind, stage):
    """`choose` lies in one file, and is inlined only at link time into `main` in another."""
    text = (PROGRAMS / "biased_branch.c").read_text().replace("__attribute__((noinline)) unsigned long choose",
                                                              "unsigned long choose")
    library, main = text.split("int main")
    (tmp_path / "library.c").write_text(library)
    (tmp_path / "main.c").write_text("#include <stdlib.h>\nextern volatile unsigned long biased_sink;\n"
                                     f"unsigned long choose(unsigned long, unsigned long);\nint main{main}")

    def link(output, *flags):
        common = ["clang-19", *PROFILING_FLAGS, f"-flto={kind}", "-fno-unroll-loops", *flags]
        run(*common, "-c", "main.c", "library.c", cwd=tmp_path)
        run(*common, "-fuse-ld=lld", "-Wl,--save-temps", "main.o", "library.o", "-o", output, cwd=tmp_path)
        return tmp_path / output

    profile, _ = record_stripped(link("first"), tmp_path)
    assert re.search(r"^main:.*\n(?: .*\n)*? [\d.]+: choose:", profile.read_text(), re.M)
    rebuilt = link("rebuilt", f"-fprofile-sample-use={profile}")
    # The counts lie under main, so only the link can have brought them to these calls.
    assert not re.search(r"call .*@often\(.*!prof", run("llvm-dis-19", tmp_path / "library.o", "-o", "-").stdout)
    module = run("llvm-dis-19", tmp_path / stage, "-o", "-").stdout
    assert 3 < get_call_weight(module, "often") / get_call_weight(module, "seldom") < 50
    assert read_match_percentage(rebuilt, profile) > 70


def write_one_line_branch(directory):
    """Only discriminators tell its arms apart."""
    text = (PROGRAMS / "biased_branch.c").read_text()
    start, end = text.index("    if (round % 10"), text.index("    return value;")
    (directory / "app.c").write_text(text[:start] + text[start:end].replace("\n", " ") + "\n" + text[end:])
    return directory / "app.c"


@pytest.mark.root
def test_flow_sensitive_discriminators_distinguish_arms_in_either_rebuild(tmp_path):
    source = write_one_line_branch(tmp_path)
    binary = build(source, tmp_path / "built", *PROFILING_FLAGS, *FLOW_SENSITIVE, "-ffunction-sections",
                   "-fdata-sections", "-Wl,--gc-sections", "-fuse-ld=lld")
    assert "flow-sensitive" in run(PROFILER, "check", binary).stdout
    profile, messages = record_stripped(binary, tmp_path)
    assert "no discriminators" not in messages and "app.profdata" in messages
    for flags in FLOW_SENSITIVE, []:
        assert_nine_to_one(compile_with_profile("clang-19", source, profile, *flags).stdout)


def test_flow_sensitive_object_does_not_affect_other_objects(tmp_path):
    (tmp_path / "other.c").write_text("int other(int x) { return x > 3 ? x * x : other(x + 1) + 2; }\n")
    other = build(tmp_path / "other.c", tmp_path / "other.o", *PROFILING_FLAGS, *FLOW_SENSITIVE, "-c")
    profiles = []
    for name, objects in ("plain", []), ("mixed", [other]):
        binary = build(write_one_line_branch(tmp_path), tmp_path / name, *PROFILING_FLAGS, *objects)
        functions = {function for function, *_ in list_instructions(tmp_path / "plain")}
        recording = make_recording(tmp_path / f"{name}-out", binary, *make_samples_in(binary, *functions))
        profiles.append({key for key in parse_profile(export_llvm_profile(recording).stdout)})
    assert "__llvm_fs_discriminator__" in run("nm", binary).stdout
    assert profiles[0] == profiles[1] and any("." in str(key[1]) for key in profiles[0])
