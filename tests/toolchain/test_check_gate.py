"""`check` as a gate for CI: several binaries, thresholds, JSON, GCC's profiles, and the use of a profile."""
import json
import re
import struct

import pytest

from support import PROFILER, PROFILING_FLAGS, read_build_id, run
from synthetic_recordings import export, make_recording, make_samples_in

RECORD_OPTIONS = "-grecord-command-line"
SOURCES = {
    "common.c": """extern volatile int sink;
static inline int fold(int value)
{
    sink = value;
    int unused_by_code = value;
    return unused_by_code * 3 + sink;
}

int common(int count)
{
    int sum = sink;
    /* EDIT */
    for (int i = 0; i < count; i++) {
        sum += fold(i);

        sink ^= sum;
        sink -= fold(sum);
    }
    return sum;
}
""",
    "library.c": "volatile int sink;\nint common(int);\nint library(int count)\n{\n    return common(count) + 1;\n}\n",
    "main.c": "int library(int), common(int);\nint main(int count, char **words)\n{\n"
              "    return library(count) + common(count);\n}\n"}
PROFILE = "# A header.\nmain:1:1\n 2: 100\ncommon:1:1\n 2: 300\nlibrary:1:1\n 2: 600\n"


def check(*arguments, **options):
    return run(PROFILER, "check", *arguments, **options)


def check_json(*arguments, **options):
    result = check(*arguments, "--json", **options)
    document = json.loads(result.stdout)
    assert document["passed"] == (result.returncode == 0)
    return document


def list_losses(document):
    return [(item["function"], item["cause"], item["share"]) for item in document["profile"]["functions"]]


def write_sources(directory, edit=lambda text: text):
    directory.mkdir(exist_ok=True)
    for name, text in SOURCES.items():
        (directory / name).write_text(edit(text))
    (directory / "app.prof").write_text(PROFILE)
    return directory


def build_program(directory, *flags, compiler="gcc"):
    run(compiler, "-O2", "-g", *flags, *SOURCES, "-o", "app", cwd=directory)
    return directory / "app"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """An executable and a shared library, with common.c in both. Only the executable is built with the profile."""
    directory = write_sources(tmp_path_factory.mktemp("project"))
    clang = ["clang-19", *PROFILING_FLAGS, RECORD_OPTIONS]
    run(*clang, "-shared", "-fPIC", "library.c", "common.c", "-o", "libx.so.1", cwd=directory)
    (directory / "libx.so").symlink_to("libx.so.1")
    run(*clang, "-fprofile-sample-use=app.prof", "main.c", "common.c", "libx.so", "-o", "app", cwd=directory)
    return directory


def test_binaries_are_matched_together(project):
    alone = check_json("app", "--profile", "app.prof", cwd=project, status=1)
    assert alone["profile"]["match_share"] == 40 and list_losses(alone) == [("library", "missing_function", 60)]
    together = check_json("app", "libx.so", "libx.so.1", "--profile", "app.prof", "--min-match", "100", cwd=project)
    assert together["profile"]["match_share"] == 100 and not together["profile"]["causes"]
    assert [(binary["path"], binary["compiler"], binary["build_id"], binary["profile_use"]["share"])
            for binary in together["binaries"]] == [("app", "clang", read_build_id(project / "app"), 100),
                                                    ("libx.so", "clang", read_build_id(project / "libx.so"), 0)]


def test_stripped_binary_among_several_is_named(project, tmp_path):
    run("strip", project / "libx.so", "-o", tmp_path / "stripped.so")
    arguments = [project / "app", tmp_path / "stripped.so"]
    document = check_json(*arguments, "--profile", project / "app.prof", "--min-match", "40")
    assert list_losses(document) == [("library", "no_debug_info", 60)] and document["profile_use"]["unknown"] == 1
    result = check(*arguments, status=1)
    assert re.search(f"^FIX +line tables +{tmp_path}/stripped.so: no debug", result.stdout, re.M)
    assert "stripped.so failed a build check" in result.stderr
    assert [(finding["topic"], finding["binary"]) for finding in check_json(*arguments, status=1)["findings"]
            if finding["severity"] == "fix"] == [("line_tables", f"{tmp_path}/stripped.so")]


@pytest.mark.parametrize("minimum,status", [("0", 0), ("40", 0), ("40.01", 1), ("90%", 1), ("101", 2), ("-1", 2),
                                            ("nan", 2), ("", 2)])
def test_min_match_sets_exit_status(project, minimum, status):
    result = check("app", "--profile", "app.prof", f"--min-match={minimum}", cwd=project, status=status)
    assert result.stdout.startswith("FIX") == (status == 1)
    assert ["", f"less than {minimum.rstrip('%')}% of app.prof", "from 0 to 100"][status] in result.stderr


def test_worst_functions_are_listed_by_lost_weight(project):
    text = "common:1:1\n 2: 5000\n 99: 1500\n" + "".join(f"_Z5gone{number:x}v:1:1\n 1: {number * 100}\n"
                                                         for number in range(1, 13)) + 'a"\x1b:1:1\n 1: 5700\n'
    result = check(project / "app", "--profile", "-", input=text, status=1)
    rows = re.findall(r"^ +([\d.]+)%  (.*) \((.*)\)$", result.stdout, re.M)
    assert len(rows) == 10
    assert rows[:3] == [("28.5", 'a"?', "missing function"), ("7.5", "common", "lines without code"),
                        ("6.0", "gonec", "missing function")]
    assert f"export DIR --format llvm --target {project}/app`" in result.stdout
    profile = check_json(project / "app", "--profile", "-", input=text, status=1)["profile"]
    assert [(item["cause"], item["share"]) for item in profile["causes"]] == [("missing_function", 67.5),
                                                                              ("lines_without_code", 7.5)]
    assert len(profile["functions"]) == 14 and profile["functions"][2]["linkage_name"] == "_Z5gonecv"


def test_min_profile_use_catches_build_that_dropped_option(project):
    arguments = ["--profile", "app.prof", "--min-match", "0", "--min-profile-use"]
    assert "2 of 2 compile units" in check("app", *arguments, "100", cwd=project).stdout
    check("app", "libx.so", *arguments, "50", cwd=project)
    result = check("app", "libx.so", *arguments, "51", cwd=project, status=1)
    assert re.search("FIX +profile use +2 of 4 .*\n +libx.so has 2 without one, such as library.c", result.stdout)
    assert "less than 51% of the compile units" in result.stderr
    assert re.search("^note +profile use +0 of 2", check("libx.so", *arguments[:2], cwd=project).stdout, re.M)
    check("libx.so", "--min-profile-use", "1", cwd=project, status=1)


@pytest.fixture(scope="module")
def gcc_recording(tmp_path_factory):
    app = build_program(write_sources(tmp_path_factory.mktemp("gcc")))
    directory = make_recording(app.parent / "out", app, *make_samples_in(app, "common", "library"))
    for release in 11, 12, 15, 16:
        export(directory, "gcc", "--gcc-version", release, "-o", app.parent / f"{release}.afdo")
    return app.parent


@pytest.mark.parametrize("compiler,flags,counts,hint", [
    ("clang-19", "-fprofile-sample-use=app.prof", (0, 0, 3), RECORD_OPTIONS),
    ("clang-19", f"{RECORD_OPTIONS} -fprofile-sample-use=app.prof -gsplit-dwarf", (3, 0, 0), ""),
    ("clang-19", f"{RECORD_OPTIONS} -fprofile-sample-use=app.prof -fno-profile-sample-use", (0, 3, 0), ""),
    ("gcc", "-fauto-profile={}/12.afdo start.s", (3, 0, 0), ""),
    ("gcc", "-fauto-profile={}/12.afdo -flto", (3, 0, 0), ""),
    ("gcc", "-fauto-profile={}/12.afdo -gno-record-gcc-switches", (0, 0, 3), "-gno-record-gcc-switches")])
def test_profile_use_is_read_from_recorded_options(gcc_recording, tmp_path, compiler, flags, counts, hint):
    (tmp_path / "start.s").write_text('.text\nspare: ret\n.section .note.GNU-stack, ""\n')
    app = build_program(write_sources(tmp_path), *flags.format(gcc_recording).split(), compiler=compiler)
    document = check_json(app, "--profile", tmp_path / "app.prof", "--min-match=0", "--min-profile-use=100",
                          status=0 if counts[0] else 1)
    use = document["profile_use"]
    assert (use["with_profile"], use["without_profile"], use["unknown"]) == counts
    assert (use["share"] is None) == bool(hint) and hint in document["findings"][-1]["message"]


def test_code_that_optimized_build_lacks_is_not_counted(project):
    """In common(), line 6 is empty, line 5 calls fold(), and line 7 calls nothing."""
    lines = "common:1:1\n 2: 20\n 4: 20\n 7: 20\n 8: 20\n"
    for extra, loss in [(" 6: 20\n", ("common", "lines_without_code", 20)),
                        (" 7: vanished:1\n  1: 20\n", ("vanished", "missing_function", 20))]:
        optimized = check_json(project / "app", "--profile", "-", input=lines + extra)["profile"]
        assert (optimized["match_share"], optimized["optimized_away_share"]) == (100, 20)
        assert list_losses(check_json(project / "libx.so", "--profile", "-", input=lines + extra)) == [loss]
    renamed = check_json(project / "app", "--profile", "-", input=lines + " 5: old_fold:1\n  2: 20\n")
    assert list_losses(renamed) == [("old_fold", "missing_function", 20)]


@pytest.mark.parametrize("release", [11, 12, 16])
def test_gcc_profile_matches_its_binary(gcc_recording, release):
    document = check_json("app", "--profile", f"{release}.afdo", cwd=gcc_recording)
    assert (document["profile"]["format"], document["profile"]["match_share"]) == ("gcc", 100)
    assert ("--gcc-version 12" in json.dumps(document["findings"])) == (release != 12)


def test_offlined_copies_in_gcc_profile_count_once(gcc_recording, tmp_path):
    """Version 3 has no such copies."""
    renamed = build_program(write_sources(tmp_path, lambda text: text.replace("fold", "other")))
    losses = [list_losses(check_json(renamed, "--profile", gcc_recording / f"{release}.afdo", "--min-match=0"))
              for release in (15, 16)]
    assert losses[1] == [("fold", "missing_function", pytest.approx(50, abs=25))]
    assert losses[0] == [("fold", "missing_function", pytest.approx(losses[1][0][2], abs=0.1))]


def test_inserted_line_makes_gcc_profile_stale(gcc_recording, tmp_path):
    edited = build_program(write_sources(tmp_path, lambda text: text.replace("/* EDIT */", "\n" * 9)))
    result = check(edited, "--profile", gcc_recording / "12.afdo", "--min-match=90", status=1)
    assert "%  common (moved lines)" in result.stdout and f"--format gcc --target {edited}" in result.stdout


def test_corrupt_gcc_profile_is_rejected(gcc_recording, tmp_path):
    data = (gcc_recording / "16.afdo").read_bytes()
    first_name_index = data.index(struct.pack("<I", 0xac000000)) + 28
    for content, message in [
            (data[:6], "truncated"), (data[:first_name_index + 20], "truncated"),
            (data[:4] + b"\4" + data[5:], "version 4"), (data[:4] + b"*22B" + data[8:], "from instrumentation"),
            (data[:first_name_index] + b"\xff" + data[first_name_index + 1:], "name index is out of range")]:
        (tmp_path / "bad.afdo").write_bytes(content)
        assert message in check(gcc_recording / "app", "--profile", tmp_path / "bad.afdo", status=1).stderr


@pytest.mark.parametrize("kind,message", [
    ("bolt", "for BOLT"), ("symbol-order", "a link order"), ("call-graph-order", "a link order"),
    ("section-order", "a link order"), ("ld-script", "a link order"), ("pprof", "Go did not build")])
def test_export_for_other_tool_is_identified(gcc_recording, tmp_path, kind, message):
    export(gcc_recording / "out", kind, "-o", tmp_path / "file")
    assert message in check(gcc_recording / "app", "--profile", tmp_path / "file", status=1).stderr
