"""Functions that a linker folds with --icf=all each get a profile, divided by the calls to them."""
import re

import pytest
from pytest import approx

from inference import make_exact_recording
from support import PROFILER, PROFILING_FLAGS, run
from synthetic_recordings import export_llvm_profile, parse_profile

TWIN = """extern volatile int sink;
static inline void store_{name}(int x) {{{padding}
    sink = x * 7; }}
__attribute__((noinline)) int {name}(int x) {{{padding}
    store_{name}(x);
    return sink + 3; }}
"""
MAIN = """volatile int sink;
int frequent(int), rare(int), unused(int);
int (*volatile pointer)(int) = rare;
int main(int count, char **arguments) {
    for (int i = 0; i < 1000; i++) {
        sink = CALLEE(i);
        if (i % 4 == 0)
            sink = rare(i);
    }
    return count > 5 ? unused(count) + 1 : 0;
}
"""
BUILDS = {
    "clang-lld": ["clang-19", *PROFILING_FLAGS, "-fuse-ld=lld"],
    "clang-gold": ["clang-19", *PROFILING_FLAGS, "-fuse-ld=gold"],
    "clang-lld-dwarf4": ["clang-19", *PROFILING_FLAGS, "-gdwarf-4", "-fuse-ld=lld"],
    "clang-lld-split": ["clang-19", *PROFILING_FLAGS, "-gsplit-dwarf", "-fuse-ld=lld"],
    "gcc-lld": ["gcc", "-O2", "-g", "-fuse-ld=lld"],
    "gcc-gold": ["gcc", "-O2", "-g", "-fuse-ld=gold"],
}


def export_from_callgrind(binary, directory):
    return export_llvm_profile(make_exact_recording(binary, directory, "^(main|rare|frequent|unused|_Z)")).stdout


def export_exact_profile(directory, command, callee="frequent"):
    for index, name in enumerate(["rare", "frequent", "unused"]):
        (directory / f"{name}.c").write_text(TWIN.format(name=name, padding="\n" * (10 * index)))
    (directory / "main.c").write_text(MAIN.replace("CALLEE", callee))
    run(*command, "-ffunction-sections", "-Wl,--icf=all", "main.c", "rare.c", "frequent.c", "unused.c", "-o", "app",
        cwd=directory)
    binary = directory / "app"
    assert len(set(re.findall(r"^(\w+) T (?:rare|frequent|unused)$", run("nm", binary).stdout, re.M))) == 1
    return export_from_callgrind(binary, directory)


@pytest.mark.parametrize("build_name", BUILDS)
def test_icf_counts_are_divided_by_call_sites(tmp_path, build_name):
    text = export_exact_profile(tmp_path, BUILDS[build_name])
    profile = parse_profile(text)
    assert profile["frequent", "head"] / profile["rare", "head"] == approx(4, rel=0.03)
    assert profile["frequent", "12"] / profile["rare", "2"] == approx(4, rel=0.03)
    assert profile["frequent", ("11", "store_frequent"), "11"] / profile["rare", ("1", "store_rare"), "1"] == \
        approx(4, rel=0.03)
    assert profile.get(("unused", "head"), 0) < profile["rare", "head"] / 1000
    assert {key[1:] for key in profile if key[0] == "main" and len(key) == 3 and key[2] != "unused"} == \
        {("2", "frequent"), ("4", "rare")}
    assert "100.0% of its weight" in run(PROFILER, "check", tmp_path / "app", "--profile", "-", input=text).stdout


def test_icf_entries_from_indirect_calls_are_divided_evenly(tmp_path):
    profile = parse_profile(export_exact_profile(tmp_path, BUILDS["clang-lld"], callee="pointer"))
    assert profile["frequent", "head"] == approx(profile["unused", "head"], rel=0.001)
    assert profile["rare", "head"] / profile["frequent", "head"] == approx((250 + 1000 / 3) / (1000 / 3), rel=0.1)


def test_clang_applies_entry_count_of_each_folded_function(tmp_path):
    (tmp_path / "app.prof").write_text(export_exact_profile(tmp_path, BUILDS["clang-lld"]))
    frequent, rare = (
        int(re.search(r'"function_entry_count", i64 (-?\d+)', run(
            "clang-19", *PROFILING_FLAGS, "-fprofile-sample-use=app.prof", "-S", "-emit-llvm", "-o", "-", source,
            cwd=tmp_path).stdout)[1])
        for source in ("frequent.c", "rare.c"))
    assert frequent / rare == approx(4, rel=0.03)


@pytest.mark.parametrize("build_name", ["clang-lld", "gcc-gold"])
def test_icf_shares_propagate_through_folded_templates(tmp_path, build_name):
    (tmp_path / "app.cc").write_text("""volatile int sink;
        template <class T> __attribute__((noipa, noinline)) void inner(int x) { sink = x * 7; }
        template <class T> __attribute__((noipa, noinline)) void outer(int x) { inner<T>(x); sink = x; }
        int main() {
            for (int i = 0; i < 1000; i++) {
                outer<char>(i);
                if (i % 4 == 0)
                    outer<long>(i);
            }
        }""")
    run(*BUILDS[build_name], "-ffunction-sections", "-Wl,--icf=all", "app.cc", "-o", "app", cwd=tmp_path)
    assert len(set(re.findall(r"^(\w+) W _Z5", run("nm", tmp_path / "app").stdout, re.M))) == 2
    profile = parse_profile(export_from_callgrind(tmp_path / "app", tmp_path))
    assert profile["_Z5innerIcEvi", "head"] / profile["_Z5innerIlEvi", "head"] == approx(4, rel=0.03)
    assert {key[2] for key in profile if key[0] == "_Z5outerIlEvi" and len(key) == 3} == {"_Z5innerIlEvi"}
