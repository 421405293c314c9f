"""Profiles of C++20 coroutines, and of other functions whose names or declarations need special handling."""
import re

import pytest
from pytest import approx

from inference import make_exact_recording
from llvm_ir import compile_with_profile, get_call_weight
from support import PROFILER, PROFILING_FLAGS, PROGRAMS, build, record, run
from synthetic_recordings import export, list_instructions, make_recording, make_samples_in, parse_profile

RAMP = "_Z8generatej"
CLANG_FLAGS = ["-std=c++20", *PROFILING_FLAGS]


def record_exact_counts(binary, directory):
    return make_exact_recording(binary, directory, "generate|likely_path|^main$", 1000, 20)


@pytest.mark.parametrize("compiler", ["clang++-19", "clang++-22"])
def test_clang_applies_coroutine_counts_and_resume_is_not_entry(tmp_path, compiler):
    binary = build("coroutine.cc", tmp_path / "app", *CLANG_FLAGS, compiler=compiler)
    messages = export(record_exact_counts(binary, tmp_path), "llvm").stderr
    profile = parse_profile((tmp_path / "out" / "app.prof").read_text())
    assert profile[RAMP, "head"] / profile["_Z14on_likely_pathj", "head"] < 5 / 18000
    hinted_flags = " ".join(re.findall(r"coroutines only with (\S+ \S+)", messages)).split()
    assert bool(hinted_flags) == (compiler == "clang++-19")
    module = compile_with_profile(compiler, "coroutine.cc", tmp_path / "out/app.prof", "-std=c++20",
                                  *hinted_flags).stdout
    assert get_call_weight(module, "on_likely") / get_call_weight(module, "on_unlikely") == approx(9, rel=0.05)
    assert ("use-profiled-call-graph" in run(PROFILER, "check", binary).stdout) == (compiler == "clang++-19")


@pytest.mark.root
def test_coroutine_resume_is_not_call_target(tmp_path):
    binary = build("coroutine.cc", tmp_path / "app", *CLANG_FLAGS, compiler="clang++-22")
    record(tmp_path / "out", "-e", "cpu-clock", "--", binary, 2_000_000, 20)
    profile = parse_profile((tmp_path / "out" / "app.prof").read_text())
    assert profile[RAMP, "total"] and not [key for key in profile if key[0] == "main" and RAMP in key[-1]
                                           and "coroutine_handle" in str(key)]


@pytest.mark.parametrize("compiler", ["clang++-19", "clang++-22"])
def test_inlined_resume_is_attributed_to_coroutine(tmp_path, compiler):
    source = tmp_path / "elided.cc"
    text = (PROGRAMS / "coroutine.cc").read_text().replace("__attribute__((noinline)) generator", "static generator")
    source.write_text(text)
    binary = build(source, tmp_path / "app", *CLANG_FLAGS, "-mllvm", "-inline-threshold=1000", compiler=compiler)
    assert ".resume" not in run("nm", binary).stdout
    export(record_exact_counts(binary, tmp_path), "llvm")
    profile = parse_profile((tmp_path / "out" / "app.prof").read_text())
    assert profile["_ZL8generatej", "5"] / profile["_ZL8generatej", "7"] == approx(9, rel=0.05)


def test_gcc_applies_coroutine_actor_counts(tmp_path):
    flags = ["-std=c++20", "-O2", "-g"]
    binary = build("coroutine.cc", tmp_path / "app", *flags, compiler="g++")
    assert "left out" not in export(record_exact_counts(binary, tmp_path), "gcc").stderr
    build("coroutine.cc", tmp_path / "app.o", *flags, "-c", f"-fauto-profile={tmp_path}/out/app.afdo",
          f"-fdump-tree-optimized={tmp_path}/dump", compiler="g++")
    dump = (tmp_path / "dump").read_text()
    likely, unlikely = (int(re.search(rf"count: (\d+)\]:\n(?:  .*\n)*?  {callee} \(", dump)[1])
                        for callee in ("on_likely_path", "on_unlikely_path"))
    assert likely / unlikely == approx(9, rel=0.1)


def test_gcc_lambda_line_offsets_are_relative_to_declaration(tmp_path):
    source = tmp_path / "app.cc"
    source.write_text("""volatile int sink;
        int main() {
            auto inlined = [](int value)
            {
                sink = value * 3;
            };
            auto called = [](int value) __attribute__((noinline))
            {
                sink = 1;
                sink = value * 5;
            };
            inlined(sink);
            called(sink);
        }""")
    binary = build(source, tmp_path / "app", "-O2", "-g", compiler="g++")
    called = next(function for function, _, _, _ in list_instructions(binary) if function.startswith("_ZZ4main"))
    export(make_recording(tmp_path / "out", binary, *make_samples_in(binary, "main", called)), "llvm")
    profile = parse_profile((tmp_path / "out" / "app.prof").read_text())
    name = called.split(".")[0]
    assert {(name, "2"), (name, "3"), ("main", ("10", "operator()"), "2")} <= set(profile)


def test_check_rejects_names_that_profile_loader_ignores(tmp_path):
    binary = build("coroutine.cc", tmp_path / "app", *CLANG_FLAGS, compiler="clang++-22")
    body = ":100:1\n 4: 10\n 5: 9\n 7: 1\n"
    assert "100.0% of its weight" in run(PROFILER, "check", binary, "--profile", "-", input=RAMP + body).stdout
    findings = run(PROFILER, "check", binary, "--profile", "-", input=f"{RAMP}.resume{body}", status=1).stdout
    assert " 0.0% of its weight" in findings and "100.0% is under names with a dot" in findings
