"""Pseudo-probe profiles: against llvm-profgen, and as clang takes them."""
import json
import os
import random
import re

import pytest
from pytest import approx

from inference import make_exact_recording
from llvm_ir import compile_with_profile, get_call_weight, get_likely_arm_probability
from llvm_profgen import generate_random_counts, run_llvm_profgen, write_profile_from_counts
from releases import build_release
from support import (PROFILER, PROFILING_FLAGS, PROGRAMS, build, merge, read_function_addresses, read_summary, run,
                     split_off_debug_file)
from synthetic_recordings import (export, export_llvm_profile, list_addresses, make_recording, make_samples_in,
                                  parse_profile)

PROBE_FLAGS = ["-O2", "-g", "-fpseudo-probe-for-profiling"]
SHARED_FLAGS = ["-shared", "-fPIC", "-nostdlib", "-fuse-ld=lld"]


def compile_to_ir(compiler, source, profile, *flags):
    result = run(compiler, *PROBE_FLAGS, f"-fprofile-sample-use={profile}", "-S", "-emit-llvm", "-o", "-", *flags,
                 PROGRAMS / source)
    assert not result.stderr
    return result.stdout


def write_source(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def export_sampled_functions(binary, *functions):
    return export_llvm_profile(make_recording(binary.parent / "out", binary, *make_samples_in(binary, *functions)))


def assert_equal_to_llvm_profgen(binary, counts, directory):
    text = write_profile_from_counts(binary, counts)
    ours, theirs = parse_profile(text), run_llvm_profgen(binary, counts, directory)
    checksums = {key: value for key, value in ours.items() if key[-1] == "!CFGChecksum" and key in theirs}
    assert checksums.items() <= theirs.items() and any(len(key) > 2 for key in checksums)
    ours, theirs = ({key: count for key, count in profile.items() if key[-1][0] != "!" and key[-1] not in (
        "head", "total") and count} for profile in (ours, theirs))
    scale = max(ours.values()) / max(theirs.values())
    assert {key: round(count / scale) for key, count in ours.items()} == theirs
    (directory / "ours").write_text(text)
    overlap = run("llvm-profdata-19", "overlap", "--sample", directory / "ours", directory / "theirs").stdout
    assert float(re.search(r"Whole program profile similarity: ([\d.]+)", overlap)[1]) > 99.9


@pytest.mark.parametrize("compiler,flags", [
    ("clang-14", "-no-pie"), ("clang-19", "-fno-unique-internal-linkage-names"), ("clang-22", "-O3"),
    ("clang-19", "-flto=thin -fuse-ld=lld -ffunction-sections -Wl,--gc-sections,-u,_ZN6shapes3runEi")])
def test_probe_counts_match_llvm_profgen(tmp_path, compiler, flags):
    binary = build("inline_levels.c", tmp_path / "app", *PROBE_FLAGS, PROGRAMS / "inline_classes.cc", "-fno-exceptions",
                   *flags.split(), compiler=compiler)
    assert_equal_to_llvm_profgen(binary, list(generate_random_counts(binary)), tmp_path)


def test_arm64_probe_counts_match_llvm_profgen(tmp_path):
    binary = build("inline_classes.cc", tmp_path / "app", *PROBE_FLAGS, "--target=aarch64-linux-gnu", *SHARED_FLAGS)
    generator = random.Random(1)
    functions = set(re.findall(r"^(\w+) (\w+) [tTW] ", run("nm", "-S", binary).stdout, re.M))
    counts = sorted((int(start, 16) + offset, 4, generator.randrange(1, 1000), 0)
                    for start, size in sorted(functions) for offset in range(0, int(size, 16), 4))
    assert_equal_to_llvm_profgen(binary, counts, tmp_path)


@pytest.mark.parametrize("compiler,debug_flag", [("clang-19", "-gline-tables-only"), ("clang-22", "-g")])
def test_clang_applies_probe_profile_after_lines_move(tmp_path, compiler, debug_flag):
    binary = build("biased_branch.c", tmp_path / "app", *PROBE_FLAGS, debug_flag, compiler=compiler)
    messages = export(make_exact_recording(binary, tmp_path, "choose|often|seldom|^main$", 2000), "llvm").stderr
    assert "warning" not in messages
    moved = write_source(tmp_path / "moved.c", (PROGRAMS / "biased_branch.c").read_text().replace("{\n", "{\n\n\n"))
    module = compile_to_ir(compiler, moved, tmp_path / "out/app.prof", "-mllvm", "-salvage-stale-profile=false")
    assert get_likely_arm_probability(module) == approx(0.9, abs=0.01)


@pytest.mark.parametrize("compiler", ["clang++-19", "clang++-22"])
def test_clang_applies_probe_counts_of_coroutine(tmp_path, compiler):
    binary = build("coroutine.cc", tmp_path / "app", "-std=c++20", *PROBE_FLAGS, compiler=compiler)
    messages = export(make_exact_recording(binary, tmp_path, "generate|likely_path|^main$", 100, 20), "llvm").stderr
    hinted_flags = " ".join(re.findall(r"coroutines only with (\S+ \S+)", messages)).split()
    module = compile_to_ir(compiler, "coroutine.cc", tmp_path / "out/app.prof", "-std=c++20", *hinted_flags)
    assert get_call_weight(module, "on_likely") / get_call_weight(module, "on_unlikely") == approx(9, rel=0.05)


def test_clang_applies_flow_sensitive_probe_profile_in_binary_format(tmp_path):
    flags = ["-mllvm", "-enable-fs-discriminator", "-mllvm", "-improved-fs-discriminator"]
    binary = build("biased_branch.c", tmp_path / "app", *PROBE_FLAGS, *flags, compiler="clang-22")
    export(make_exact_recording(binary, tmp_path, "choose|often|seldom|^main$", 2000), "llvm")
    profile = tmp_path / "out/app.profdata"
    assert get_likely_arm_probability(compile_to_ir("clang-22", "biased_branch.c", profile, *flags)) == approx(
        0.9, abs=0.01)
    assert "100.0% of its weight" in run(PROFILER, "check", binary, "--profile", profile).stdout


def test_folded_functions_share_probes(tmp_path):
    source = write_source(tmp_path / "folded.c", """volatile int sink;
        __attribute__((noinline)) void first(int value) { if (value % 4) sink = 1; }
        __attribute__((noinline)) void second(int value) { if (value % 4) sink = 1; }
        int main(void) { for (int i = 0; i < 900; i++) { first(i); if (i % 3 == 0) second(i); } return 0; }""")
    binary = build(source, tmp_path / "app", *PROBE_FLAGS, "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all")
    addresses = read_function_addresses(binary)
    assert addresses["first"] == addresses["second"]
    recording = make_exact_recording(binary, tmp_path, "first|second|^main$")
    profile = parse_profile(export_llvm_profile(recording).stdout)
    assert profile["first", "2"] / profile["second", "2"] == approx(3, rel=0.1)


def test_probes_are_read_from_debug_file(tmp_path):
    binary = build("biased_branch.c", tmp_path / "app", *PROBE_FLAGS, "-Wl,--build-id")
    expected = export_sampled_functions(binary, "choose").stdout
    split_off_debug_file(binary, tmp_path / "app.debug")
    run("objcopy", "--remove-section=.pseudo_probe*", binary)
    assert "!CFGChecksum" in expected and export_llvm_profile(tmp_path / "out").stdout == expected


@pytest.mark.parametrize("flag", ["-fsplit-machine-functions", "-fbasic-block-sections=all"])
def test_split_functions_give_line_profile_and_warning(tmp_path, flag):
    """clang 19 gives their probes wrong addresses. The profile here makes the arm that calls `seldom` cold."""
    binary = build("biased_branch.c", tmp_path / "app", *PROBE_FLAGS)
    text = re.sub(r"^ ([45]): .*", r" \1: 0", export_sampled_functions(binary, "choose").stdout, flags=re.M)
    profile = write_source(tmp_path / "first.prof", text)
    binary = build("biased_branch.c", tmp_path / "app", *PROBE_FLAGS, f"-fprofile-sample-use={profile}", flag)
    result = export_sampled_functions(binary, "choose")
    assert f"keyed by line: with {flag.split('=')[0]}" in result.stderr and "!CFGChecksum" not in result.stdout


def test_functions_of_one_name_get_their_own_probes(tmp_path):
    """`work` is static in two files. `hook` has a weak definition, whose probes remain without a symbol."""
    first = write_source(tmp_path / "first.c", """volatile int sink;
        __attribute__((noinline)) static void work(void) { sink = 1; }
        __attribute__((weak)) void hook(void) { sink = 2; }
        void second(void);
        int main(void) { work(); second(); hook(); return 0; }""")
    second = write_source(tmp_path / "second.c", """extern volatile int sink;
        __attribute__((noinline)) static void work(void) { sink = 3; if (sink) sink = 4; }
        void hook(void) { sink = 5; if (sink) sink = 6; }
        void second(void) { work(); }""")
    binary = build(first, tmp_path / "app", second, *PROBE_FLAGS, "-fno-unique-internal-linkage-names")
    ours = parse_profile(write_profile_from_counts(binary, [
        (int(address, 16), int(size, 16), 1, 0)
        for address, size in re.findall(r"^(\w+) (\w+) [tT] (?:work|hook)$", run("nm", "-nS", binary).stdout, re.M)]))
    assert ours["work", "1"] == 2 * ours["work", "2"] == 2 * ours["hook", "1"] == 2 * ours["hook", "2"]


@pytest.mark.parametrize("sampled,has_probes,warning", [
    (["outer", "main", "_ZN6shapes3runEi"], True, "in code without pseudo-probes (build every file with"),
    (["_ZN6shapes3runEi"], False, "most of the sampled code has no pseudo-probes")])
def test_partly_probed_binary_gets_profile_for_most_of_its_samples(tmp_path, sampled, has_probes, warning):
    plain = build("inline_classes.cc", tmp_path / "plain.o", "-O2", "-g", "-fdebug-info-for-profiling", "-c",
                  "-fno-exceptions")
    result = export_sampled_functions(build("inline_levels.c", tmp_path / "app", plain, *PROBE_FLAGS), *sampled)
    assert ("!CFGChecksum" in result.stdout) == has_probes and warning in result.stderr


@pytest.mark.parametrize("section", [".pseudo_probe", ".pseudo_probe_desc"])
def test_corrupt_probes_give_line_profile_and_warning(tmp_path, section):
    binary = build("biased_branch.c", tmp_path / "app", *PROBE_FLAGS)
    run("objcopy", f"--dump-section={section}={tmp_path}/section", binary)
    (tmp_path / "section").write_bytes((tmp_path / "section").read_bytes()[:-2])
    run("objcopy", f"--update-section={section}={tmp_path}/section", binary)
    result = export_sampled_functions(binary, "choose")
    assert f"keyed by line: the section {section} is corrupt" in result.stderr
    assert re.search(r"^ 3: \d+ often:", result.stdout, re.M) and "!CFGChecksum" not in result.stdout


def test_tail_merged_arm_gets_count_of_its_edge(tmp_path):
    """The two equal arms become one machine block without a probe."""
    source = write_source(tmp_path / "merged.c", """volatile int sink, other;
        __attribute__((noinline)) void step(int round) {
            if (round % 4) {
                sink = 1;
                if (round % 5) { other = sink * 7; other = sink + 3; other = sink ^ 9; } else sink = 2;
            } else {
                other = 3;
                if (round % 3) { other = sink * 7; other = sink + 3; other = sink ^ 9; } else other = 4;
            }
            sink = sink * 3 + other; sink = sink * 5 + other; sink = sink * 9 + other;
        }
        int main(void) { for (int round = 0; round < 600; round++) step(round); return 0; }""")
    binary = build(source, tmp_path / "app", *PROBE_FLAGS, "-mllvm", "-sink-common-insts=false")
    profile = parse_profile(export_llvm_profile(make_exact_recording(binary, tmp_path, "step|^main$")).stdout)
    theirs = run_llvm_profgen(binary, [(address, 0, 1, 0) for address in list_addresses(binary, "step")], tmp_path)
    assert ("step", "2") in theirs and ("step", "3") not in theirs
    assert profile["step", "3"] / profile["step", "1"] == approx(3 / 4 * 4 / 5, abs=0.03)
    assert profile["step", "7"] / profile["step", "1"] == approx(1 / 4 * 2 / 3, abs=0.03)


# A new first branch renumbers all probes of `choose`, and the likely arm is now taken in 1 of 10 rounds.
NEW_BRANCH = ("    if (round % 10 != 0) { ",
              "    if (sink == 77)\n        report_failure(1);\n    if (round % 10 == 0) { ")


def record_release(directory, round_count, *edits, flags=PROBE_FLAGS):
    release = build_release(directory, *edits, flags=flags)
    return release, make_exact_recording(release.binary, directory, "", round_count)


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return record_release(tmp_path_factory.mktemp("old"), 3000)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return record_release(tmp_path_factory.mktemp("new"), 1000, NEW_BRANCH)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return record_release(tmp_path_factory.mktemp("plain"), 1000, flags=PROFILING_FLAGS)


def read_likely_share(release, profile):
    """The share of the calls of `choose` that clang expects to call `often`, with its own stale matching off."""
    module = compile_to_ir("clang-19", release.source, profile, "-mllvm", "-salvage-stale-profile=false")
    module = module[re.search(r"^define .*@choose", module, re.M).start():]
    return get_call_weight(module, "often") / (get_call_weight(module, "often") + get_call_weight(module, "seldom"))


def check_profile(release, profile, status=None):
    result = json.loads(run(PROFILER, "check", release.binary, "--profile", profile, "--json", status=status).stdout)
    return result["profile"], " ".join(finding["message"] for finding in result["findings"])


def test_target_gets_its_checksums_probe_numbers_and_names(old, new, tmp_path):
    export(old[1], "llvm", "-o", tmp_path / "stale.prof")
    stale, _ = check_profile(new[0], tmp_path / "stale.prof")
    assert {(row["function"], row["cause"]) for row in stale["functions"]} >= {("choose", "checksum_changed")}
    assert "unique_suffix_changed" in str(stale["causes"]) and stale["pseudo_probes"]
    export(old[1], "llvm", "--target", new[0].binary, "-o", tmp_path / "moved.prof")
    assert check_profile(new[0], tmp_path / "moved.prof", status=0)[0]["match_share"] == approx(100)
    assert read_likely_share(new[0], tmp_path / "moved.prof") == approx(0.9, abs=0.03)


def test_target_of_same_build_leaves_profile_unchanged(old):
    assert parse_profile(export_llvm_profile(old[1], "--target", old[0].binary).stdout) == approx(
        parse_profile(export_llvm_profile(old[1]).stdout), abs=1)


def test_builds_with_different_checksums_are_matched_and_added(old, new, tmp_path):
    merge(tmp_path / "sum", old[1], new[1])
    assert read_likely_share(new[0], tmp_path / "sum/app.prof") == approx((0.9 * 3 + 0.1) / 4, abs=0.03)
    profile = parse_profile((tmp_path / "sum/app.prof").read_text())
    assert profile["choose", "4"] == approx(profile["choose", "1"], rel=0.03), "only the new build has this probe"


def test_sum_has_kind_of_newest_build(old, plain, tmp_path):
    for name, newest, oldest in ("probes", old, plain), ("lines", plain, old):
        for (release, _), mtime in (newest, 2e9), (oldest, 1e9):
            os.utime(release.binary, (mtime, mtime))
        binaries = [release.binary for release, _ in (newest, oldest)]
        recording = make_recording(tmp_path / name, *binaries, *make_samples_in(binaries[0], "choose"),
                                   *make_samples_in(binaries[1], "update", index=1))
        merge(tmp_path / f"{name}-sum", recording)
        row, = read_summary(tmp_path / f"{name}-sum")["sums"]
        text = (tmp_path / f"{name}-sum/app.prof").read_text()
        assert ("!CFGChecksum" in text) == (name == "probes") and ("\nupdate:" in text) == (name == "lines")
        assert [part["included"] for part in row["builds"]] == [True, name == "lines"]
        assert ("is left out: it has no pseudo-probes" in (row["warning"] or "")) == (name == "probes")


def test_probe_build_gives_line_profile_for_target_without_probes(old, plain, tmp_path):
    result = export(old[1], "llvm", "--target", plain[0].binary, "-o", tmp_path / "app.prof")
    assert "keyed by line" in result.stderr
    module = compile_with_profile("clang-19", plain[0].source, tmp_path / "app.prof").stdout
    assert get_likely_arm_probability(module) == approx(0.9, abs=0.03)


def test_lines_are_not_moved_to_probes(old, new, plain):
    assert "no recorded build has them" in export_llvm_profile(plain[1], "--target", new[0].binary, status=1).stderr
    trees = ["--old-source", old[0].source.parent, "--new-source", new[0].source.parent]
    assert "pass only --target" in export_llvm_profile(old[1], *trees, status=1).stderr


def test_check_reports_profile_of_other_kind(old, plain, tmp_path):
    export(old[1], "llvm", "-o", tmp_path / "probes.prof")
    export(plain[1], "llvm", "-o", tmp_path / "lines.prof")
    result, _ = check_profile(plain[0], tmp_path / "probes.prof", status=1)
    assert result["match_share"] == 0 and result["causes"][0]["cause"] == "no_pseudo_probes"
    assert "it is keyed by line, but" in check_profile(old[0], tmp_path / "lines.prof")[1]
    assert "keyed by line" not in check_profile(old[0], tmp_path / "probes.prof", status=0)[1]


def test_check_accepts_probes_with_line_tables_only(tmp_path):
    binary = build("biased_branch.c", tmp_path / "app", *PROBE_FLAGS, "-gline-tables-only")
    assert "replaced by pseudo-probes\n" in run(PROFILER, "check", binary).stdout
