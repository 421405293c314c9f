"""LLVM profiles: against llvm-profgen, and as clang takes them."""
import itertools
import re

import pytest

from llvm_ir import compile_biased_branch, compile_with_profile
from llvm_profgen import generate_random_counts, run_llvm_profgen_by_duplication, write_profile_from_counts
from support import PROFILING_FLAGS, PROGRAMS, build, export_folded, read_summary, record, run
from synthetic_recordings import export_llvm_profile, list_instructions, make_recording, make_samples_in, parse_profile

CLANGS = ["clang-14", "clang-19"]
SOURCE = "inline_levels.c"
WITH_CLASSES = [PROGRAMS / "inline_classes.cc", "-fno-exceptions"]


@pytest.mark.parametrize("compiler,flags", [
    *itertools.product(CLANGS, ["-g", "-gline-tables-only"]), ("clang-19", "-O3 -gdwarf-4 -fuse-ld=lld"),
    ("clang-19", "-funique-internal-linkage-names")])
def test_profile_locations_match_llvm_profgen(tmp_path, compiler, flags):
    binary = build(SOURCE, tmp_path / "app", *PROFILING_FLAGS, *WITH_CLASSES, *flags.split(),
                   compiler=compiler)
    counts = list(generate_random_counts(binary))
    text = write_profile_from_counts(binary, counts)
    ours, theirs = ({key: count for key, count in profile.items() if key[-1] not in ("head", "total", "!Attributes")}
                    for profile in (parse_profile(text), run_llvm_profgen_by_duplication(binary, counts, tmp_path)))
    # Counts of 0 at line 0, and after the first line of an inlined call that never ran, are left out here.
    assert set(ours) <= set(theirs)
    for key in set(theirs) - set(ours):
        context = key[:-1]
        instance_counts = [count for other, count in theirs.items() if other[:len(context)] == context]
        assert theirs[key] == 0 and (float(key[-1]) > 65000 or (len(context) > 1 and not any(instance_counts)))
    # A location with a call has the count of that call here, and of its hottest instruction there.
    compared = set(ours) - {key[:-1] for key in ours}
    scale = max(map(ours.get, compared)) / max(map(theirs.get, compared))
    assert {key: round(ours[key] / scale) for key in compared} == {key: theirs[key] for key in compared}
    assert ("main", "65501") in ours and any(len(key) == 4 and "." in key[2][0] for key in ours)


def export_synthetic_profile(tmp_path, *flags, compiler="clang-19", functions=("outer", "main"), **options):
    binary = build(SOURCE, tmp_path / "app", *flags, compiler=compiler)
    return export_llvm_profile(make_recording(tmp_path / "out", binary, *make_samples_in(binary, *functions)),
                               **options)


def test_line_tables_without_profiling_info_are_rejected(tmp_path):
    result = export_synthetic_profile(tmp_path, "-O2", "-gline-tables-only", status=1)
    assert "add -fdebug-info-for-profiling" in result.stderr and not result.stdout


@pytest.mark.parametrize("flags,warning", [
    ("-g", "no discriminators"),
    ("-g -fdebug-info-for-profiling", None), ("-gline-tables-only -fdebug-info-for-profiling", None)])
def test_build_without_discriminators_gets_profile_and_warning(tmp_path, flags, warning):
    result = export_synthetic_profile(tmp_path, "-O2", *flags.split())
    assert parse_profile(result.stdout)["outer", "total"] > 0
    assert warning in result.stderr if warning else not result.stderr


def test_clones_and_cold_parts_merge_into_parent_function(tmp_path):
    source = tmp_path / "clones.c"
    source.write_text("""#include <stdlib.h>
        volatile int sink;
        __attribute__((noinline)) static void work(int count, int step) {
            for (int i = 0; i < count; i += step)
                if (++sink == -1)
                    abort();
        }
        int main(int count, char **words) { work(count, 3); }""")
    binary = build(source, tmp_path / "app", "-O3", "-g", compiler="gcc")
    parts = {function for function, *_ in list_instructions(binary) if function.startswith("work")}
    assert parts == {"work.constprop.0", "work.constprop.0.cold"}
    out = make_recording(tmp_path / "out", binary, *make_samples_in(binary, "main", *parts))
    profile = parse_profile(export_llvm_profile(out).stdout)
    assert {key[0] for key in profile} == {"main", "work"}
    assert ("work", "3") in profile and profile["main", "0", "work"] > 0


def test_special_characters_in_names_are_sanitized(tmp_path):
    source = tmp_path / "odd.c"
    source.write_text("""volatile int sink;
        static inline void digit(void) __asm__("1st: 2");
        static inline void digit(void) { sink++; }
        void bracket(void) __asm__("[context]");
        __attribute__((noinline)) void bracket(void) { digit(); sink = 0; }
        int main(void) { bracket(); }""")
    binary = build(source, tmp_path / "app")
    out = make_recording(tmp_path / "out", binary, *make_samples_in(binary, "main", "[context]"))
    (tmp_path / "app.prof").write_text(export_llvm_profile(out).stdout)
    read_back = run("llvm-profdata-19", "merge", "--sample", "--text", tmp_path / "app.prof",
                    "-o", "-").stdout
    assert parse_profile(read_back) == parse_profile((tmp_path / "app.prof").read_text())
    assert "_1st__2:" in read_back and "_[context]:" in read_back


@pytest.mark.root
def test_clang_replays_inlining_and_promotes_merged_call(tmp_path):
    binary = build("merged_call.c", tmp_path / "app")
    record(tmp_path / "out", "-e", "cpu-clock", "--", binary, 100_000_000)
    profile = tmp_path / "out" / "app.prof"
    assert any(key[0] == "dispatch" and key[-1] == "common_target" and int(key[1]) > 65000
               for key in parse_profile(profile.read_text()))
    remarks = compile_with_profile("clang-19", "merged_call.c", profile, "-Rpass=pgo-icall-prom|sample-profile").stderr
    assert "Promote indirect call to common_target" in remarks
    assert re.search(r"'halve' inlined into 'dispatch'.*preinliner", remarks)


@pytest.mark.root
@pytest.mark.parametrize("options", [["--trace", "0"], []])
def test_record_and_rebuild_applies_profile(tmp_path, options):
    binary = build("biased_branch.c", tmp_path / "app")
    record(tmp_path / "out", "-e", "cpu-clock", "-F", "5000", *options, "--", binary, 30_000_000)
    for compiler in CLANGS:
        assert 0.82 < compile_biased_branch(compiler, tmp_path / "out" / "app.prof") < 0.96


@pytest.mark.root
@pytest.mark.parametrize("linker,layout", itertools.product(["bfd", "gold", "lld"], ["-pie", "-no-pie"]))
def test_hot_function_and_line_are_independent_of_linker(tmp_path, linker, layout):
    binary = build(SOURCE, tmp_path / "app", *PROFILING_FLAGS, f"-fuse-ld={linker}", layout)
    record(tmp_path / "out", "-e", "cpu-clock", "--", binary, 40_000)
    profile = parse_profile((tmp_path / "out" / "app.prof").read_text())
    stacks = export_folded(tmp_path / "out")
    assert max(stacks, key=stacks.get)[-1] in ("outer", "middle", "inner")
    assert profile["outer", "3.1"] > 5 * profile["outer", "5"]
    assert any(stack[-4:] == ("main", "outer", "middle", "inner") for stack in stacks)


@pytest.mark.root
def test_shared_library_gets_own_profile_and_clang_accepts_all(tmp_path):
    library = build(SOURCE, tmp_path / "libwork.so", *PROFILING_FLAGS, "-fPIC", "-shared", "-Dmain=work",
                    "-funique-internal-linkage-names")
    (tmp_path / "thin.c").write_text("int work(int, char **); int main(int c, char **v) { work(c, v); }")
    binary = build(tmp_path / "thin.c", tmp_path / "thin", *PROFILING_FLAGS, library)
    messages = record(tmp_path / "out", "-e", "cpu-clock", "--", binary, 30_000).stderr
    assert "-funique-internal-linkage-names" in messages
    top = read_summary(tmp_path / "out")["binaries"][0]
    assert re.search(rf"^ +[\d.]+% +{top['samples']} +libwork\.so +libwork\.so\.prof", messages, re.M)
    record(tmp_path / "short", "-e", "cpu-clock", "-F", "20000", "--", "true", status=None)
    for profile, compiler in itertools.product(tmp_path.glob("*/*.prof"), CLANGS):
        result = compile_with_profile(compiler, SOURCE, profile, "-Werror", "-Rpass-analysis=sample-profile")
        assert profile.name != "libwork.so.prof" or "Applied" in result.stderr
