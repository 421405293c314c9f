"""`export --target`, `--old-source` and `--new-source`: a profile of one release, moved to the next."""
import re
import shutil

import pytest

from llvm_ir import compile_with_profile, get_likely_arm_probability
from releases import build_release
from support import PROFILER, PROFILING_FLAGS, PROGRAMS, build, read_build_id, record, run
from synthetic_recordings import export, export_llvm_profile, parse_profile, strip_header

ROUNDS = 40_000_000
GCC_FLAGS = ["-O2", "-g"]
INSERTED_LINES = [("    if (round % 10", "    /* Two more\n       lines. */\n    if (round % 10"),
                  ("    } else {\n", "\n    } else {\n\n\n")]
SOURCE = (PROGRAMS / "release.c").read_text()
BLOCK = SOURCE[SOURCE.index("    /* begin */"):SOURCE.index("    /* end */")]
UPDATE = "NOINLINE unsigned long update("
HELPER_FILE = """extern volatile long sink;
__attribute__((noinline)) static void helper(unsigned long value)
{{
{body}}}
void {name}(unsigned long value) {{ helper(value); }}
"""
HELPER_MAIN = """volatile long sink;
void first(unsigned long), second(unsigned long);
int main(void) { for (long i = 0; i < 60000000; i++) first(i), second(i); }
"""
MOSTLY, RARELY, ALWAYS = (f"    if (value % {condition})\n        sink += value;\n"
                          for condition in ("100 < 90", "128 == 1", "9973 > 1"))


def record_release(directory, **options):
    release = build_release(directory, **options)
    record(directory / "out", "-e", "cpu-clock", "-F", "5000", "--", release.binary, ROUNDS)
    return release


@pytest.fixture(scope="module")
def old(tmp_path_factory, root_privileges):
    return record_release(tmp_path_factory.mktemp("old"))


def get_recording(release):
    return release.binary.parent / "out"


def get_source_options(old, new):
    return ["--old-source", old.source.parent.parent, "--new-source", new.source.parent.parent]


def export_moved(old, *options):
    """The parsed profile, and the printed percentages by their labels."""
    result = export_llvm_profile(get_recording(old), "--binary", "app", *options)
    shares = re.findall(r"([\d.]+)% (kept|moved|dropped|more inferred)", result.stderr)
    return parse_profile(result.stdout), {label: float(share) for share, label in shares}


def assert_same_shares(old, new, moved, *lines):
    """Each of `lines` is the old function, the new function and a comment."""
    unmoved, _ = export_moved(old)
    for old_function, new_function, comment in lines:
        expected = old.get_share(unmoved, old_function, comment)
        assert expected > 0.01 and new.get_share(moved, new_function, comment) == pytest.approx(expected, rel=1e-3)


def test_recorded_binary_as_target_changes_nothing(old):
    result = export_llvm_profile(get_recording(old), "--target", old.binary)
    assert "100.0% kept, 0.0% moved, 0.0% dropped; 0.0% more" in result.stderr
    assert strip_header(result.stdout) == strip_header((get_recording(old) / "app.prof").read_text())
    assert f"# target: app {read_build_id(old.binary)}\n" in result.stdout


@pytest.mark.parametrize("evidence", ["target", "sources", "both"])
def test_clang_applies_moved_and_renamed_function(old, tmp_path, evidence):
    new = build_release(tmp_path, *INSERTED_LINES, ("choose(", "choose_arm("))
    options = [*["--target", new.binary] * (evidence != "sources"),
               *get_source_options(old, new) * (evidence != "target")]
    messages = export(get_recording(old), "llvm", "-o", tmp_path / "moved.prof", *options).stderr
    assert re.search(r"[1-9][\d.]*% moved, 0.0% dropped", messages)
    module = compile_with_profile("clang-19", new.source, tmp_path / "moved.prof").stdout
    assert get_likely_arm_probability(module) == pytest.approx(0.9, abs=0.03)
    run(PROFILER, "check", new.binary, "--profile", tmp_path / "moved.prof", "--min-match", "99")
    run(PROFILER, "check", new.binary, "--profile", get_recording(old) / "app.prof", "--min-match", "99", status=1)


@pytest.mark.parametrize("evidence", ["target", "sources"])
def test_swapped_arms_keep_their_counts(old, tmp_path, evidence):
    likely, unlikely = re.search(r"condition \*/\n(.*?)    } else {\n(.*?)    }", SOURCE, re.S).groups()
    new = build_release(tmp_path, ("round % 10 != 0", "round % 10 == 0"),
                        (f"{likely}    }} else {{\n{unlikely}", f"{unlikely}    }} else {{\n{likely}"))
    moved, _ = export_moved(old, *(["--target", new.binary] if evidence == "target" else get_source_options(old, new)))
    assert_same_shares(old, new, moved, ("choose", "choose", "likely"), ("choose", "choose", "unlikely"))


@pytest.mark.root
def test_similar_blocks_and_static_functions_of_one_name_stay_apart(tmp_path):
    def build_program(directory, blocks, padding):
        directory.mkdir()
        for name, body, lines in ("first", "".join(blocks), padding), ("second", ALWAYS, "\n" * bool(padding)):
            (directory / f"{name}.c").write_text(HELPER_FILE.format(name=name, body=lines + body))
        (directory / "main.c").write_text(HELPER_MAIN)
        return build(directory / "main.c", directory / "app", *PROFILING_FLAGS, directory / "first.c",
                     directory / "second.c")

    binary = build_program(tmp_path / "old", [MOSTLY, RARELY], "")
    record(tmp_path / "out", "-e", "cpu-clock", "-F", "5000", "--", binary)
    target = build_program(tmp_path / "new", [RARELY, MOSTLY], "\n" * 10)
    moved = parse_profile(export_llvm_profile(tmp_path / "out", "--target", target).stdout)
    assert moved["helper", "13"] / moved["helper", "12"] < 0.05
    assert moved["helper", "15"] / moved["helper", "14"] == pytest.approx(0.9, abs=0.05)
    assert moved["helper", "4"] / moved["helper", "3"] > 0.95


@pytest.mark.parametrize("specifier", ["static", "NOINLINE"])
def test_lines_follow_function_that_was_split_off(old, tmp_path, specifier):
    helper = f"{specifier} void count_round(unsigned long round, unsigned long value)\n{{\n{BLOCK}}}\n\n"
    new = build_release(tmp_path, (BLOCK, "    count_round(round, value); /* call */\n"), (UPDATE, helper + UPDATE))
    moved, _ = export_moved(old, "--target", new.binary)
    assert_same_shares(old, new, moved, ("update", "count_round", "fifth"), ("update", "count_round", "two thirds"),
                       ("mix", "mix", "quarter"))
    assert new.get_share(moved, "update", "call") == pytest.approx(1, rel=0.2)
    assert moved["count_round", "head"] == pytest.approx(moved["choose", "head"], rel=0.2)


def test_lines_follow_function_that_was_merged_into_caller(old, tmp_path):
    body = re.search(r"static unsigned long mix.*?{\n(.*?)    return value \+ 77;\n}\n", SOURCE, re.S)
    new = build_release(tmp_path, (body[0], ""), ("    value = mix(round, value);\n", body[1] + "    value += 77;\n"))
    moved, _ = export_moved(old, "--target", new.binary, *get_source_options(old, new))
    assert_same_shares(old, new, moved, ("mix", "update", "quarter"))


def test_discriminators_follow_changed_macro(old, tmp_path):
    new = build_release(tmp_path, ("CLAMP(value) (", "CLAMP(value) (sink == 99 && counters[0] ? seldom(value) : "))
    moved, _ = export_moved(old, "--target", new.binary)
    unmoved, _ = export_moved(old)
    offset, scale = new.find_offset("update", "macro"), moved["choose", "head"] / unmoved["choose", "head"]
    # Three more blocks precede the two calls.
    for callee, discriminator in ("slow_path", 1), ("fast_path", 2):
        expected = scale * unmoved["update", f"{offset}.{discriminator}", callee]
        assert moved["update", f"{offset}.{discriminator + 3}", callee] == pytest.approx(expected, rel=1e-3)


def test_new_lines_and_functions_get_implied_counts(old, tmp_path):
    audit = "NOINLINE void audit(unsigned long value)\n{\n    counters[7] += value * 3; /* new body */\n}\n\n"
    new = build_release(tmp_path, (UPDATE, audit + UPDATE),
                        ("        counters[3] -=", "        audit(round); /* new call */\n        counters[3] -="),
                        ("    /* end */", "    if (sink == 9)\n        report_failure(round); /* new failure */"))
    moved, shares = export_moved(old, "--target", new.binary)
    assert new.get_share(moved, "update", "new call") == pytest.approx(0.2, abs=0.05)
    assert new.get_share(moved, "audit", "new body") == pytest.approx(0.2, abs=0.05)
    assert moved["update", str(new.find_offset("update", "new call")), "audit"] == moved["audit", "head"]
    assert new.get_share(moved, "update", "new failure") < 0.001
    assert shares["more inferred"] > 0 and shares["dropped"] == 0


def test_removed_code_is_dropped(old, tmp_path):
    new = build_release(tmp_path, (BLOCK, ""), ("        value = handler(value);       /* indirect */\n", ""),
                        (SOURCE[SOURCE.index("NOINLINE static"):SOURCE.index("int main")], ""))
    moved, shares = export_moved(old, "--target", new.binary)
    assert not any("handle_request" in key for key in moved)
    assert_same_shares(old, new, moved, ("update", "update", "first"), ("update", "update", "macro"))
    assert 10 < shares["dropped"] < 50
    assert shares["kept"] + shares["moved"] + shares["dropped"] == pytest.approx(100, abs=0.2)
    (tmp_path / "moved.prof").write_text(export_llvm_profile(get_recording(old), "--target", new.binary).stdout)
    run(PROFILER, "check", new.binary, "--profile", tmp_path / "moved.prof", "--min-match", "100")


def test_renamed_target_of_indirect_call_is_found_by_code(old, tmp_path):
    new = build_release(tmp_path, ("handle_request", "serve"), name="next-app")
    moved = parse_profile(export_llvm_profile(get_recording(old), "--target", new.binary).stdout)
    assert_same_shares(old, new, moved, ("handle_request", "serve", "handler"))
    assert [key[-1] for key in moved if len(key) == 3 and key[-1] in ("serve", "handle_request")] == ["serve"]


def test_unique_suffixes_are_added(old, tmp_path):
    new = build_release(tmp_path, flags=[*PROFILING_FLAGS, "-funique-internal-linkage-names"])
    moved, shares = export_moved(old, "--target", new.binary)
    symbol = re.search(r"\S*handle_request\S*__uniq\S*", run("nm", new.binary).stdout)[0]
    assert moved[symbol, "head"] == pytest.approx(moved["choose", "head"], rel=0.2) and shares["dropped"] == 0


@pytest.mark.parametrize("flags", [["-O1"], ["-O3", "-fno-inline"],
                                   ["-fno-debug-info-for-profiling", "-gno-column-info"]])
def test_target_may_be_compiled_differently(old, tmp_path, flags):
    new = build_release(tmp_path, *INSERTED_LINES, flags=[*PROFILING_FLAGS, *flags])
    moved, shares = export_moved(old, "--target", new.binary)
    assert_same_shares(old, new, moved, ("choose", "choose", "likely"), ("choose", "choose", "unlikely"),
                       ("update", "update", "fifth"), ("mix", "mix", "quarter"), ("update", "update", "macro"))
    assert shares["dropped"] < 10


def test_function_is_found_in_second_target(old, tmp_path):
    definition = re.search(r"NOINLINE unsigned long often.*?}\n", SOURCE, re.S)[0]
    (tmp_path / "library.c").write_text(definition.replace("NOINLINE ", "").replace("{\n", "{\n\n\n"))
    library = build(tmp_path / "library.c", tmp_path / "liboften.so", *PROFILING_FLAGS, "-shared", "-fPIC")
    new = build_release(tmp_path, (definition, "unsigned long often(unsigned long);\n"),
                        flags=[*PROFILING_FLAGS, library])
    assert ("often", "head") not in export_moved(old, "--target", new.binary)[0]
    moved, _ = export_moved(old, "--target", new.binary, "--target", library)
    assert moved["often", "4"] == pytest.approx(0.9 * moved["choose", "head"], rel=0.2)


@pytest.mark.root
def test_overloads_follow_changed_cxx_signatures(tmp_path):
    binaries = [build("overloads.cc", tmp_path / name, *PROFILING_FLAGS, f"-DKEY={key}", compiler="clang++-19")
                for name, key in (("app", "int"), ("next", "long"))]
    record(tmp_path / "out", "-e", "cpu-clock", "-F", "5000", "--", binaries[0])
    unmoved = parse_profile((tmp_path / "out" / "app.prof").read_text())
    moved = parse_profile(export_llvm_profile(tmp_path / "out", "--target", binaries[1]).stdout)
    for weight_type in "", "d":
        old_name, new_name = f"_ZN5Table6insertEi{weight_type}", f"_ZN5Table6insertEl{weight_type}"
        assert moved[new_name, "head"] == unmoved[old_name, "head"] > 0 and (old_name, "head") not in moved
    # One instantiation has become two.
    assert {(key[0], key[1][1]) for key in moved if "scramble" in str(key[1])} == \
        {("_ZN5Table6insertEl", "_ZL8scrambleIlET_S0_"), ("_ZN5Table6insertEld", "_ZL8scrambleIiET_S0_")}


@pytest.mark.root
def test_gcc_applies_moved_profile(tmp_path):
    old = record_release(tmp_path / "old", flags=GCC_FLAGS, compiler="gcc-12")
    new = build_release(tmp_path / "new", *INSERTED_LINES, ("choose(", "choose_arm("), flags=GCC_FLAGS,
                        compiler="gcc-12")
    messages = export(get_recording(old), "gcc", "--target", new.binary, "-o", "moved.afdo", cwd=tmp_path).stderr
    assert f"-fauto-profile={tmp_path}/moved.afdo" in messages and " 0.0% dropped" in messages
    result = run("gcc-12", *GCC_FLAGS, f"-fauto-profile={tmp_path}/moved.afdo",
                 f"-fdump-tree-fixup_cfg3={tmp_path}/dump", "-c", new.source, "-o", tmp_path / "app.o")
    body = re.search(r"^;; Function choose_arm .*?^}", (tmp_path / "dump").read_text(), re.M | re.S)[0]
    blocks = re.findall(r"<bb \d+> \[count: (\d+)\]:(.*?)\n(?:\n|})", body, re.S)
    often, seldom = (next(int(count) for count, text in blocks if callee in text) for callee in ("often (", "seldom ("))
    assert not result.stderr and often / (often + seldom) == pytest.approx(0.9, abs=0.04)


def test_line_ends_and_byte_order_mark_of_sources_do_not_matter(old, tmp_path):
    new = build_release(tmp_path, *INSERTED_LINES)
    expected = export_moved(old, *get_source_options(old, new))
    new.source.write_bytes(b"\xef\xbb\xbf" + new.source.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert export_moved(old, *get_source_options(old, new)) == expected and expected[1]["moved"] > 0


def test_source_tree_of_another_version_is_refused(old, tmp_path):
    new = build_release(tmp_path, *INSERTED_LINES)
    old_tree, new_tree = old.source.parent, new.source.parent
    for trees, option in ((new_tree, new_tree), "--old-source"), ((old_tree, old_tree), "--new-source"):
        result = export_llvm_profile(get_recording(old), "--target", new.binary, "--old-source", trees[0],
                                     "--new-source", trees[1], status=1)
        assert f"{option} " in result.stderr and "does not have the sources" in result.stderr and not result.stdout
    (tmp_path / "empty").mkdir()
    assert "has none of the recorded build's source files" in \
        export_llvm_profile(get_recording(old), "--old-source", old_tree, "--new-source", tmp_path / "empty",
                            status=1).stderr


def test_unusable_target_is_refused_and_nothing_is_written(old, tmp_path):
    directory = shutil.copytree(get_recording(old), tmp_path / "out")
    (tmp_path / "other.c").write_text("int get_answer(void) { return 42; }\n")
    run("objcopy", "--only-keep-debug", build("release.c", tmp_path / "full", "-O1", "-g"), tmp_path / "app.debug")
    causes = {tmp_path / "app.debug": "no code",
              build("release.c", tmp_path / "by-gcc", *GCC_FLAGS, compiler="gcc-12"): "GCC compiled the target",
              tmp_path / "absent": "No such file", old.source: "not an ELF", tmp_path: "cannot open --target",
              build("release.c", tmp_path / "bare", "-O2"): "no debug information",
              build("release.c", tmp_path / "lines", "-O2", "-gline-tables-only"): "with a declaration line",
              build("release.c", tmp_path / "app.o", "-c", "-g"): "not linked",
              build(tmp_path / "other.c", tmp_path / "other.so", "-g", "-shared"): "has none of the code"}
    for target, cause in causes.items():
        assert cause in export(directory, "llvm", "--binary", "app", "--target", target, status=1).stderr
    assert (directory / "app.prof").read_text() == (get_recording(old) / "app.prof").read_text()
    assert "bolt-yaml" in export(directory, "bolt", "--target", old.binary, status=2).stderr
    assert "together" in export(directory, "llvm", "--old-source", tmp_path, status=2).stderr
