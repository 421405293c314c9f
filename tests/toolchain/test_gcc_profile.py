"""AutoFDO files, as GCC takes them. $NEWEST_GCC names a second GCC, such as conda-forge's."""
import os
import re
import struct

import pytest

from code_layout import SOURCE, read_call_order
from inference import make_exact_recording
from support import PROFILER, PROGRAMS, build, record, run
from synthetic_recordings import export, export_llvm_profile, make_recording, make_samples_in, parse_profile

FLAGS = ["-O2", "-g"]


class Afdo:
    """An independent reader. `counts` has the keys of parse_profile()."""

    def __init__(self, data):
        self.data, self.position, self.counts = data, 0, {}
        magic, self.version, _ = self.unpack("3I")
        assert magic == 0x67636461
        if self.version == 3:
            tag, *self.summary, rows = self.unpack("I6Q")
            assert tag == 0xa8000000
            self.cutoffs = [self.unpack("I2Q") for _ in range(rows)]
        assert self.unpack("2I")[0] == 0xaa000000 and (self.version < 3 or self.unpack("I") == (0,))
        self.names = [self.read_name() for _ in range(*self.unpack("I"))]
        tag, _, functions = self.unpack("3I")
        assert tag == 0xac000000
        for _ in range(functions):
            head = self.unpack("2Q" if self.version == 3 else "Q")[0]
            self.counts[self.read_instance((), None), "head"] = head
        assert self.unpack("3I") == (0xae000000, 0, 0)

    def unpack(self, layout):
        values = struct.unpack_from("<" + layout, self.data, self.position)
        self.position += struct.calcsize("<" + layout)
        return values

    def read_name(self):
        text, = self.unpack(f"{self.unpack('I')[0] * (4 if self.version == 1 else 1)}s")
        assert text.endswith(b"\0") and (self.version < 3 or self.unpack("i") == (-1,))
        return text.rstrip(b"\0").decode()

    def read_location(self):
        discriminator, offset = self.unpack("2H")
        return f"{offset}.{discriminator}" if discriminator else str(offset)

    def read_instance(self, path, site):
        name, lines, inlined = self.unpack("3I")
        path = (*path, (site, self.names[name]) if site else self.names[name])
        for _ in range(lines):
            location = self.read_location()
            targets, self.counts[(*path, location)] = self.unpack("IQ")
            for _, target, count in (self.unpack("I2Q") for _ in range(targets)):
                self.counts[(*path, location, self.names[target])] = count
        for _ in range(inlined):
            self.read_instance(path, self.read_location())
        return self.names[name]


def export_afdo(directory, *options):
    export(directory, "gcc", "--binary", "app", *options)
    return Afdo((directory / "app.afdo").read_bytes())


@pytest.fixture(scope="module", params=["gcc-11", "gcc-12", "newest"])
def compiler(request):
    if request.param != "newest":
        return request.param
    return os.environ.get("NEWEST_GCC") or pytest.skip("optional toolchain: set NEWEST_GCC to another GCC")


@pytest.fixture(scope="module")
def recorded(compiler, tmp_path_factory, root_privileges):
    """A compiler, and a recording of what it built."""
    directory = tmp_path_factory.mktemp("gcc")
    binary = build(SOURCE, directory / "app", *FLAGS, compiler=compiler)
    record(directory / "out", "-e", "cpu-clock", "-F", "5000", "--", binary)
    return compiler, directory / "out"


def read_block_counts(recorded, tmp_path, function):
    """Each block's count and text, straight after GCC has applied the profile."""
    compiler, directory = recorded
    export_afdo(directory)
    result = run(compiler, *FLAGS, f"-fauto-profile={directory}/app.afdo", f"-fdump-tree-fixup_cfg3={tmp_path}/dump",
                 "-c", PROGRAMS / SOURCE, "-o", tmp_path / "app.o")
    assert not result.stderr
    body = re.search(rf"^;; Function {function} .*?^}}", (tmp_path / "dump").read_text(), re.M | re.S)[0]
    return [(int(count), text) for count, text in re.findall(r"<bb \d+> \[count: (\d+)\]:(.*?)\n(?:\n|})", body, re.S)]


def find_block_count(blocks, text):
    count, = (count for count, body in blocks if text in body)
    return count


def test_gcc_applies_branch_probability(recorded, tmp_path):
    blocks = read_block_counts(recorded, tmp_path, "choose")
    often, seldom = find_block_count(blocks, "often ("), find_block_count(blocks, "seldom (")
    assert 0.82 < often / (often + seldom) < 0.96


def test_gcc_gives_inner_loop_largest_count(recorded, tmp_path):
    blocks = read_block_counts(recorded, tmp_path, "bubble_sort")
    inner, outer = find_block_count(blocks, "if (left_"), find_block_count(blocks, "sink ={v}")
    assert blocks[0][0] > 0
    assert inner > 0.85 * max(blocks)[0] and inner > 8 * outer > 0  # truly 16 times


@pytest.mark.root
@pytest.mark.parametrize("compiler", ["gcc-12", "newest"], indirect=True)
def test_inlined_templates_and_constructors_use_gcc_lookup_names(compiler, tmp_path):
    source = PROGRAMS / "inlined_branches.cc"
    # conda-forge's C compiler has only the second of these front ends.
    language = ["-x", "c++" if compiler == "gcc-12" else "objective-c++", "-fno-exceptions"]
    run(compiler, *FLAGS, *language, source, "-o", tmp_path / "app")
    messages = record(tmp_path / "out", "-e", "cpu-clock", "-F", "5000", "--", tmp_path / "app").stderr
    assert f"app (gcc): -g -fauto-profile={tmp_path}/out/app.afdo, after" in messages
    assert "100.0%" in run(PROFILER, "check", tmp_path / "app", "--profile", tmp_path / "out/app.prof").stdout
    export_afdo(tmp_path / "out")
    run(compiler, *FLAGS, *language, f"-fauto-profile={tmp_path}/out/app.afdo", "-c", source, "-o", tmp_path / "app.o",
        f"-fdump-tree-optimized={tmp_path}/dump")
    blocks = [(int(count), text) for count, text in
              re.findall(r"<bb \d+> \[count: (\d+)\]:(.*?)\n(?:\n|})", (tmp_path / "dump").read_text(), re.S)]
    for arm in ["in_template"] + ["in_constructor"] * (export_afdo(tmp_path / "out").version >= 3):
        assert find_block_count(blocks, f"often_{arm} (") > 3 * find_block_count(blocks, f"seldom_{arm} (") > 0


def test_last_switch_case_is_not_double_counted(compiler, tmp_path):
    cases = "".join(f"case {case}: sink {operator}= value; break;\n" for case, operator in enumerate("+^-*|&"))
    (tmp_path / "app.c").write_text(f"""volatile unsigned long sink;
        __attribute__((noinline)) void step(unsigned long value) {{ switch (value % 6) {{
        {cases} }}
        sink++; }}
        int main(void) {{ for (unsigned long i = 0; i < 6000; i++) step(i); }}""")
    binary = build(tmp_path / "app.c", tmp_path / "app", *FLAGS, compiler=compiler)
    counts = export_afdo(make_exact_recording(binary, tmp_path, "^(step|main)$")).counts
    cases = [count for key, count in counts.items() if key[0] == "step" and re.fullmatch(r"[1-6](\.\d+)?", key[1])]
    assert len(cases) >= 6 and max(cases) < 1.5 * counts["step", "head"] / 6


def test_only_indirect_calls_have_targets(recorded):
    targets = {
        key[-1] for key in export_afdo(recorded[1]).counts if re.fullmatch(r"\D\w*", key[-1]) and key[-1] != "head"}
    assert targets == (set() if recorded[0] == "gcc-11" else {"dispatch"})


def test_afdo_version_matches_producer(recorded):
    compiler, directory = recorded
    release = int(run(compiler, "-dumpversion").stdout.split(".")[0])
    assert export_afdo(directory).version == (3 if release >= 16 else 2 if release >= 12 else 1)


def test_gcc_rejects_afdo_of_other_version(recorded, tmp_path):
    compiler, directory = recorded
    export_afdo(directory, "--gcc-version", "11" if export_afdo(directory).version > 1 else "12")
    assert "version" in run(compiler, *FLAGS, f"-fauto-profile={directory}/app.afdo", "-c", PROGRAMS / SOURCE,
                            "-o", tmp_path / "app.o", status=1).stderr


def test_gcc_rebuild_makes_likely_arm_fall_through(recorded, tmp_path):
    compiler, directory = recorded
    export_afdo(directory)
    binary = build(SOURCE, tmp_path / "app", *FLAGS, "-fno-reorder-blocks-and-partition",
                   f"-fauto-profile={directory}/app.afdo", compiler=compiler)
    assert read_call_order(binary) == ["often", "seldom"]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("classes")
    binary = build("inline_levels.c", directory / "app", *FLAGS, PROGRAMS / "inline_classes.cc", "-fno-exceptions",
                   compiler="gcc-12")
    return make_recording(directory / "out", binary, *make_samples_in(binary, "_ZN6shapes7Counter7advanceEi", "outer"))


@pytest.mark.parametrize("release,version", [("11", 1), ("12.2.0", 2), ("15", 2), ("16", 3)])
def test_afdo_and_llvm_call_site_offsets_are_relative_to_definition(classes, release, version):
    profile = export_afdo(classes, "--gcc-version", release)
    sites = [{key[1] for key in counts if key[0] == "_ZN6shapes7Counter7advanceEi" and isinstance(key[1], tuple)}
             for counts in (profile.counts, parse_profile(export_llvm_profile(classes).stdout))]
    assert sites[0] == sites[1] == {("2", "_ZN6shapes5twiceIiEET_S1_")}
    assert profile.version == version and profile.names[0] == ""


def test_discriminators_are_merged_only_for_gcc_that_ignores_them(classes):
    assert ["." in str(export_afdo(classes, "--gcc-version", release).counts) for release in ("12", "13")] == \
        [False, True]


def test_afdo_summary_matches_counts(classes):
    profile = export_afdo(classes, "--gcc-version", "16")
    counts = sorted((count for key, count in profile.counts.items() if key[-1][0].isdigit()), reverse=True)
    assert profile.summary[:2] == [sum(counts), counts[0]] and profile.summary[3] == len(counts)
    for share, smallest, taken in profile.cutoffs:
        assert smallest == counts[taken - 1]
        assert sum(counts[:taken - 1]) < sum(counts) // 10**6 * share <= sum(counts[:taken])


def test_statement_without_instructions_gets_block_count(tmp_path):
    source = tmp_path / "marks.c"
    source.write_text("""volatile int sink;
        int main(int argc, char **argv) {
            sink = argc;
            int same = argc;
            sink = same;
            return 0;
        }""")
    binary = build(source, tmp_path / "app", *FLAGS, compiler="gcc-12")
    counts = export_afdo(make_recording(tmp_path / "out", binary, *make_samples_in(binary, "main"))).counts
    assert counts["main", "2"] == counts["main", "1"] > 0


def test_non_gcc_binary_requires_gcc_version(tmp_path):
    binary = build(SOURCE, tmp_path / "app")
    directory = make_recording(tmp_path / "out", binary, *make_samples_in(binary, "choose"))
    assert "--gcc-version" in export(directory, "gcc", status=1).stderr
    assert "GCC did not build" in export(directory, "gcc", "--gcc-version", "12").stderr


@pytest.mark.parametrize("kind,release", [("gcc", "twelve"), ("gcc", "2"), ("gcc", ""), ("llvm", "12")])
def test_invalid_gcc_version_is_usage_error(classes, kind, release):
    assert "--gcc-version" in export(classes, kind, "--gcc-version", release, status=2).stderr
