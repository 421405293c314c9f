"""The check command: a binary, and a profile against a binary."""
import functools
import gzip
import re

import pytest

from support import PROFILER, PROFILING_FLAGS, PROGRAMS, build, read_function_addresses, run
from synthetic_recordings import export_llvm_profile, make_recording, make_sample, make_samples_in

UNIQUE = "-funique-internal-linkage-names"
SOURCE = """volatile int sink;
static inline int fold(int value)
{
    sink = value;
    return value * 3 + sink;
}

__attribute__((noinline)) static int helper(int value)
{
    for (int i = 0; i < value; i++)
        sink += i;
    return sink;
}

__attribute__((noinline)) int work(int count)
{
    int sum = sink;
    /* EDIT */
    for (int i = 0; i < count; i++) {
        sum += fold(i);
        sink = sum & 1 ? helper(i) : sink + 2;
        sink ^= sum;
        sum += helper(sum & 7);
        sink -= fold(sum);
    }
    return sum;
}

int main(int count, char **words)
{
    return work(count);
}
"""


def check(*arguments, **options):
    return run(PROFILER, "check", *arguments, **options)


def find_topic_line(result, topic):
    return re.search(rf"^\w+ +{topic} .*", result.stdout, re.M)[0]


def parse_percentage(result, phrase="of its weight matches"):
    found = re.search(rf"([\d.]+)% (?:is [^,]*?)?{phrase}", result.stdout)
    return float(found[1]) if found else 0


@pytest.fixture(scope="module")
def build_app(tmp_path_factory):
    @functools.cache
    def build_with(*flags, text=SOURCE, name="app.c", compiler="clang-19", base=tuple(PROFILING_FLAGS)):
        directory = tmp_path_factory.mktemp("built")
        (directory / name).write_text(text)
        run(compiler, *base, *flags, name, "-o", "app", cwd=directory)
        return directory / "app"
    return build_with


@functools.cache
def make_profile(binary):
    names = re.findall(r" [Tt] (\S*(?:work|helper)\S*)", run("nm", binary).stdout)
    out = make_recording(binary.parent / "out", binary, *make_samples_in(binary, *names))
    (out / "app.prof").write_text(export_llvm_profile(out).stdout)
    return out / "app.prof"


@pytest.mark.parametrize("compiler,flags,topic,hint", [
    ("clang-19", "-g0", "line tables", "-g -fdebug-info-for-profiling"),
    ("clang-19", "-s -g", "line tables", "--debug-dir"),
    ("clang-19", "-gline-tables-only", "line tables", "-g -fdebug-info-for-profiling"),
    ("clang-19", "-g", "discriminators", "-g -fdebug-info-for-profiling"),
    ("gcc", "-g0", "line tables", "rebuild with -g,")])
def test_check_suggests_missing_compiler_flags(build_app, compiler, flags, topic, hint):
    result = check(build_app(*flags.split(), compiler=compiler, base=("-O2",)), status=1)
    assert re.match(f"FIX.*{hint}", find_topic_line(result, topic)) and result.stdout.count("FIX") == 1


@pytest.mark.parametrize("compiler,flags,use", [
    ("clang-14", "-g -fdebug-info-for-profiling", "-fprofile-sample-use"),
    ("clang-19", "-gline-tables-only -fdebug-info-for-profiling", "-fprofile-sample-use"),
    ("gcc", "-g1", "-fauto-profile")])
def test_check_passes_binary_with_profiling_flags(build_app, compiler, flags, use):
    result = check(build_app(*flags.split(), compiler=compiler, base=("-O2",)))
    assert use in find_topic_line(result, "compiler") and re.match("ok.*100%", find_topic_line(result, "line tables"))


@pytest.mark.parametrize("flags,topic", [
    ("-O2 -g1", "statements"), ("-g", "optimisation"), ("-O2 -O0 -g", "optimisation"), ("-O0 -O2 -g", None),
    ("-O2 -g -gno-record-gcc-switches", None), ("-O2 -g -gsplit-dwarf", None)])
def test_check_notes_gcc_options_that_weaken_profile(build_app, flags, topic):
    result = check(build_app(*flags.split(), compiler="gcc", base=()))
    assert re.findall(r"^note +(statements|optimisation)", result.stdout, re.M) == [topic] * bool(topic)


def test_check_notes_missing_build_id_relocations_and_function_sections(build_app):
    plain = check(build_app("-Wl,--build-id=none", compiler="gcc", base=("-O2", "-g")))
    ready = check(build_app("-Wl,--build-id,--emit-relocs", "-ffunction-sections", compiler="gcc", base=("-O2", "-g")))
    for topic, flag in ("build id", "--build-id"), ("BOLT", "--emit-relocs"), ("link order", "-ffunction-sections"):
        assert re.match(f"note.*{flag}", find_topic_line(plain, topic))
        assert find_topic_line(ready, topic).startswith("ok")


def test_check_lists_code_without_line_tables(build_app, tmp_path):
    bare = build("inline_classes.cc", tmp_path / "bare.o", "-O2", "-c", "-fno-exceptions")
    assert re.match("note.*for only .*shapes::", find_topic_line(check(build_app(bare)), "line tables"))


def test_check_uses_debug_file_of_stripped_binary(build_app, tmp_path):
    app = build_app()
    run("strip", app, "-o", tmp_path / "app")
    assert "cannot be compared" in check(tmp_path / "app", "--profile", make_profile(app), status=1).stdout
    assert parse_percentage(check(tmp_path / "app", "--profile", make_profile(app), "--debug-dir", app.parent)) == 100
    run("objcopy", "--only-keep-debug", app, tmp_path / "alone")
    assert parse_percentage(check(tmp_path / "alone", "--profile", make_profile(app))) == 100


def count_applied_samples(binary, profile, *flags):
    remarks = run("clang-19", *PROFILING_FLAGS, *flags, f"-fprofile-sample-use={profile}", "-c", "app.c",
                  "-Rpass-analysis=sample-profile", cwd=binary.parent).stderr
    return sum(map(int, re.findall(r"Applied (\d+) samples", remarks)))


@pytest.mark.parametrize("flags,text", [
    ("", SOURCE), ("-fprofile-sample-use={}", SOURCE), ("-O0", SOURCE), ("-O3 -fno-inline", SOURCE),
    ("-fno-debug-info-for-profiling", SOURCE), ("", "\n" * 9 + SOURCE.replace("\n\n", "\n\n\n\n"))],
    ids=["same", "rebuilt", "unoptimised", "not inlined", "no discriminators", "functions moved whole"])
def test_profile_matches_other_builds_of_same_source(build_app, flags, text):
    profile = make_profile(build_app())
    result = check(build_app(*flags.format(profile).split(), text=text), "--profile", profile)
    assert parse_percentage(result) > 95 and "have moved" not in result.stdout


def test_inserted_line_makes_profile_stale(build_app):
    """The samples are uniform, so unrolling would give the loop of `helper` most of the weight."""
    profile = make_profile(build_app("-fno-unroll-loops"))
    edited = build_app(text=SOURCE.replace("/* EDIT */", "sum ^= sink;\n"))
    result = check(edited, "--profile", profile, status=None)
    assert parse_percentage(result, "lines that have moved") > 40
    assert "most of all in work; the profile is stale" in result.stdout
    assert result.returncode == (parse_percentage(result) < 50)
    assert count_applied_samples(edited, profile) < 0.9 * count_applied_samples(build_app(), profile)


@pytest.mark.parametrize("profiled,checked,name,hint", [
    ([UNIQUE], [], "app.c", f"add {UNIQUE}"), ([], [UNIQUE], "app.c", f"drop {UNIQUE}"),
    ([UNIQUE], [UNIQUE], "./app.c", "the same path"), ([UNIQUE], [UNIQUE], "app.c", None)])
def test_unique_linkage_name_matching_agrees_with_clang(build_app, profiled, checked, name, hint):
    original, other = build_app(*profiled), build_app(*checked, name=name)
    profile = make_profile(original)
    result = check(other, "--profile", profile, status=None)
    if hint:
        assert hint in result.stdout and "most of all in helper" in result.stdout
    else:
        assert parse_percentage(result) == 100
    if name == "app.c":
        applied_fraction = (count_applied_samples(other, profile, *checked) /
                            count_applied_samples(original, profile, *profiled))
        assert parse_percentage(result) == pytest.approx(100 * applied_fraction, abs=8)


def test_check_fails_below_50_percent_match(build_app):
    for lost, status in (5000, 0), (5001, 1):
        text = f"work:1:1\n 2: 5000\n 99: 1000\n 65000: 77777\nabsent:1:1\n 1: {lost - 1000}\n"
        result = check(build_app(), "--profile", "-", input=text, status=status)
        assert parse_percentage(result) == (49.9 if status else 50) and ("less than half" in result.stderr) == status
        assert parse_percentage(result, "functions that the binary lacks") == 40
        assert parse_percentage(result, "no code here") == 10


def test_changed_signature_is_distinguished_from_missing_function(build_app):
    before, after = (build_app("-xc++", text=SOURCE.replace("work(int", f"work({kind}")) for kind in ("int", "long"))
    assert "linkage name has changed, most of all in work" in \
        check(after, "--profile", make_profile(before), status=None).stdout


@pytest.mark.parametrize("change,note", [
    (lambda text: text.replace("\n", "\r\n"), None),
    (lambda text: "\ufeff" + re.sub("^#.*\n", "", text, flags=re.M), "byte order mark"),
    (lambda text: f"# saved\n\n{text}{text.rstrip()}", None)], ids=["CRLF", "BOM", "joined"])
def test_profile_with_crlf_bom_or_comments_is_parsed(build_app, tmp_path, change, note):
    app, saved = build_app(), tmp_path / "saved.prof"
    saved.write_bytes(change(make_profile(app).read_text()).encode())
    result = check(app, "--profile", saved)
    assert parse_percentage(result) == 100
    assert note in result.stdout if note else not re.search("^note  (?!profile use)", result.stdout, re.M)
    assert (count_applied_samples(app, saved) < count_applied_samples(app, make_profile(app))) == bool(note)


def test_byte_order_mark_before_header_fails_as_in_clang(build_app, tmp_path):
    app, saved = build_app(), tmp_path / "saved.prof"
    saved.write_text("\ufeff# A header.\n" + make_profile(app).read_text())
    result = check(app, "--profile", saved, status=1)
    assert parse_percentage(result) == 100 and "byte order mark" in result.stderr
    run("clang-19", *PROFILING_FLAGS, f"-fprofile-sample-use={saved}", "-c", "app.c", cwd=app.parent, status=1)


def test_profile_with_contexts_and_special_characters_is_parsed(build_app):
    text = "[main:2 @ work]:9:1\n 2: 30 a::b<int, 2>:4 c:5\n !Attributes: 1\nodd::\x1b[2J name:1:1\n 1: 10\n"
    result = check(build_app(), "--profile", "-", input=text)
    assert parse_percentage(result) == 75 and "odd::?[2J name" in result.stdout


def test_function_name_is_not_taken_for_magic_number(build_app):
    assert parse_percentage(check(build_app(), "--profile", "-", input="gcda_dump:1:1\nwork:1:1\n 2: 30\n")) == 100


def test_other_profile_formats_are_identified_with_hint(build_app, tmp_path):
    app, other = build_app(), tmp_path / "other"
    text = make_profile(app).read_text()
    run("llvm-profdata-19", "merge", "--sample", "--binary", make_profile(app), "-o", other)
    command = re.search("`llvm-profdata (.*)`", check(app, "--profile", other, status=1).stderr)[1]
    converted = run("llvm-profdata-19", *command.split(), other, "-o", "-").stdout
    assert parse_percentage(check(app, "--profile", "-", input=converted)) == 100
    (tmp_path / "counts").write_text(":ir\nwork\n1\n1\n5\n")
    run("llvm-profdata-19", "merge", tmp_path / "counts", "-o", other)
    assert "from instrumentation" in check(app, "--profile", other, status=1).stderr
    for content, message in [
            (text.encode("utf-16"), "iconv"), (app.read_bytes(), "an ELF file"),
            (gzip.compress(text.encode()), "compressed"), (b"no_lbr\n1 work 0 5\n", "for BOLT"),
            (b"1 main 1f 1 work 0 0 5\n", "for BOLT"), (b"---\nheader:\n", "for BOLT"),
            (gzip.compress(text.encode())[:-9], "truncated"),
            ((make_profile(app).parent / "recording").read_bytes(), "a recording"), (b"\1\0\2", "not text")]:
        other.write_bytes(content)
        assert message in check(app, "--profile", other, status=1).stderr


@pytest.mark.parametrize("text,message", [("", "no function"),
                                          ("work:1:1\n 2: 0\n", "no line of the profile has a count"),
                                          ("main;work 5\n", "line 1: expected"), (" 1: 5\n", "no function has begun"),
                                          ("work:1:1\n\t1: 5\n", "line 2: the line is indented with a tab"),
                                          ("work:1:1\n 1:55\n", "one space must follow"),
                                          ("work:1:1\n 1: 5 \n", "ends in a space"),
                                          ("work:1:1 \n 1: 5\n", "ends in white space"),
                                          ("work:1:1\n 65536: 5\n", "0 to 65535"),
                                          (f"work:1:1\n 1: {2 ** 64}\n", "64 bits"),
                                          ("work:1:1\r 1: 5\r", "carriage return"),
                                          ("work:1:1\n 1: 5\n !CFGChecksum: x\n", "checksum is not")])
def test_malformed_profile_is_rejected(build_app, text, message):
    assert message in check(build_app(), "--profile", "-", input=text, status=1).stderr


def test_check_rejects_invalid_files_and_arguments(build_app, tmp_path):
    app = build_app()
    for arguments, status, message in [
            ([PROGRAMS / "spin.c"], 1, "not an ELF file"), ([build_app("-c")], 1, "not linked"),
            ([tmp_path / "absent"], 1, "No such file"), ([app, "--profile", tmp_path], 1, "is a directory"),
            ([app, "--debug-dir", tmp_path / "absent"], 1, "--debug-dir"),
            (["--profile", app], 2, "name the binary"), ([app, "--min-match=9"], 2, "needs --profile"),
            ([app, make_profile(app)], 1, "a profile goes after --profile")]:
        assert message in check(*arguments, status=status).stderr


def test_go_binary_gets_pprof_hint(tmp_path):
    run("go", "build", "-o", tmp_path / "spin", PROGRAMS / "spin.go")
    entry = read_function_addresses(tmp_path / "spin")["main.main"]
    out = make_recording(tmp_path / "out", tmp_path / "spin", make_sample((0, entry), count=5))
    assert "go build -pgo" in export_llvm_profile(out, status=1).stderr
    assert "--format pprof" in find_topic_line(check(tmp_path / "spin"), "compiler")
