"""The arithmetic and the text of `report`, on synthetic recordings."""
import os
import re
import shutil
import subprocess

import pytest

from reports import build_call_graph, find_row, report, report_functions, report_json, report_paths
from support import PROFILER, PROFILING_FLAGS, PROGRAMS, build, run
from synthetic_recordings import (OTHER, TIME, list_addresses, list_instructions, make_recording, make_sample,
                                  make_samples_in)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_call_graph(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def page_faults(program):
    return make_recording(program.parent / "faults", program, *make_samples_in(program, "a"),
                          events=[("page-faults", OTHER)])


def test_report_shows_kernel_as_leaf_and_separates_events(program, tmp_path):
    stack = [(0, list_addresses(program, name)[0]) for name in ("main", "a")]
    make_recording(tmp_path, program, make_sample(*stack, count=3, in_kernel=1), make_sample(*stack),
                   make_sample(count=2, in_kernel=1), make_sample(*stack, count=70, event=1),
                   events=[("cpu-clock", TIME), ("page-faults", OTHER)])
    assert report_paths(tmp_path, "--tree") == \
        {("main",): 4, ("main", "a"): 4, ("main", "a", "[kernel]"): 3, ("[kernel]",): 2}
    assert report_json(tmp_path, "--event", "page-faults")["total"] == 70
    assert "it has cpu-clock, page-faults" in report(tmp_path, "-e", "cycles", status=1).stderr


def test_cgroup_filter_includes_descendants(program, tmp_path):
    counts = {"/web": 1, "/web/a\\x2db.scope": 10, "/website": 100, "/": 1000}
    lines = [line for address, (path, count) in zip(list_addresses(program, "a"), counts.items())
             for line in (("context", "complete", "app", path, 1), make_sample((0, address), count=count))]
    make_recording(tmp_path, program, *lines)
    for path, total in {"/web": 11, "web/": 11, "/sys/fs/cgroup/web": 11, "web/a\\x2db.scope": 10, "web*": 111,
                        "/": 1111}.items():
        assert report_json(tmp_path, "--cgroup", path)["total"] == total
    assert "matches no samples (sampled: /web, " in report(tmp_path, "--cgroup", "we", status=1).stderr


def test_diff_matches_functions_across_builds_and_names(tmp_path):
    directories = []
    for name, flag, counts in [("old", "-O1", {"a": 5000, "b": 4000, "c": 1000}),
                               ("new", "-O2", {"a": 10010, "b": 1990, "d": 8000})]:
        binary = build("call_graph.c", tmp_path / name, flag, "-g")
        directories.append(make_recording(tmp_path / f"{name}.p", binary, *(
            make_sample((0, list_addresses(binary, function)[0]), count=count) for function, count in counts.items())))
    text = report(directories[1], "--diff", directories[0], "--no-inline", "--no-children").stdout
    assert [line.split() for line in text.splitlines()[-4:]] == [
        ["0.00%", "40.00%", "+40.00", "new", "new", "d"], ["40.00%", "9.95%", "-30.05", "0.50x", "new", "b"],
        ["10.00%", "0.00%", "-10.00", "gone", "old", "c"], ["50.00%", "50.05%", "+0.05~", "2.00x", "new", "a"]]
    changes = report_functions(directories[1], "--diff", directories[0], "--no-inline", "--threshold", "20")
    assert {name: (change["before"], change["after"]) for name, change in changes.items()} == \
        {"d": (0, 8000), "b": (4000, 1990)}


def test_diff_rejects_different_events(page_faults, program, tmp_path):
    make_recording(tmp_path, program, *make_samples_in(program, "a"))
    assert "no event 'cpu-clock'" in report(tmp_path, "--diff", page_faults, status=1).stderr


@pytest.mark.parametrize("compiler, flags", [("clang-19", []), ("gcc", []), ("clang-19", ["-gsplit-dwarf"])])
def test_inlines_view_matches_debug_info(tmp_path, compiler, flags):
    binary = build("call_graph.c", tmp_path / "app", "-O2", "-g", *flags, compiler=compiler)
    addresses = list_addresses(binary, "direct")
    make_recording(tmp_path, binary, *make_samples_in(binary, "direct"))
    unsplit = build("call_graph.c", tmp_path / "unsplit", "-O2", "-g", compiler=compiler)
    dies = run("llvm-dwarfdump-19", unsplit).stdout.split("\n\n")
    inline_stacks = run("llvm-symbolizer-19", "-e", binary, *map(hex, addresses)).stdout.strip().split("\n\n")
    found, = report_json(tmp_path, "--inlines")["binaries"]
    assert found["functions"] == sum("_subprogram" in entry and "DW_AT_low_pc" in entry for entry in dies) >= 9
    assert found["inlined_instances"] == sum("DW_TAG_inlined_subroutine" in entry for entry in dies) >= 7
    assert found["inlined_samples"] == 10 * sum(stack.count("\n") > 1 for stack in inline_stacks) > 0
    ratio = found["inlined_instances"] / found["functions"]
    assert find_row(report(tmp_path, "--inlines").stdout, "app")[3] == f"{ratio:.2f}"


def test_annotate_shows_share_and_jump_target_of_each_instruction(tmp_path):
    binary = build("biased_branch.c", tmp_path / "app")
    addresses = list_addresses(binary, "main")
    make_recording(tmp_path, binary, make_sample((0, addresses[0]), count=3), make_sample((0, addresses[-1])))
    function, = report_json(tmp_path, "--annotate", "main")["functions"]
    listed = {item["address"]: item for item in function["instructions"]}
    assert list(listed) == addresses[:len(listed)] and listed[addresses[0]]["share"] == 75
    assert sum(line["share"] for line in function["lines"] if "inlined" not in line) == 100
    for locale, arrow, corners in [("C", ">", ",`+"), ("C.UTF-8", "→", "┌└├")]:
        text = report(tmp_path, "--annotate", "main", env={**os.environ, "LC_ALL": locale}).stdout
        margins = {int(address, 16): margin for margin, address in re.findall(r"^.{24}(\W+) {5}(\w+)  ", text, re.M)}
        jumps = {address: item["jump"] for address, item in listed.items() if "jump" in item}
        assert {address for address, margin in margins.items() if arrow in margin} == set(jumps.values()) != set()
        assert all(set(margins[address]) & set(corners) for address in jumps)
        assert "may have skidded" in text and "value = choose(round, value);" in text


def test_trace_ending_at_branch_is_excluded_from_branch_ratio(program, tmp_path):
    first, *_, last = list_addresses(program, "direct")
    branch = next(address for name, address, _, text in list_instructions(program)
                  if name == "direct" and text[0] == "j")
    make_recording(tmp_path, program, make_sample((0, first)), ("run", 30, first, branch, first),
                   ("run", 10, first, branch + 2), ("run", 500, first, branch), ("run", 7, last, last))
    assert re.findall(r"(\w+)  j.*; (.*)", report(tmp_path, "--annotate", "direct").stdout) == \
        [(f"{branch:x}", "taken 75.0% of 40")]


def test_annotate_resolves_ambiguous_names_and_suggests_similar_ones(tmp_path):
    helper = "__attribute__((noinline, used)) static int helper(int x) { return x * %d; }\n"
    (tmp_path / "one.cc").write_text(helper % 3 + "int main() {}\n")
    (tmp_path / "two.cc").write_text(helper % 5 + "namespace deep {\nint twice(int x) { return 2 * x; }\n"
                                     "long twice(long x) { return x + x; }\n"
                                     "template <class T> T same(T x) { return x; }\ntemplate int same(int);\n}\n")
    binary = build(tmp_path / "one.cc", tmp_path / "app", tmp_path / "two.cc", *PROFILING_FLAGS, compiler="clang++-19")
    names = re.findall(r" [TtW] (_Z\w+)", run("nm", binary).stdout)
    make_recording(tmp_path, binary, *make_samples_in(binary, *names))

    def locate(name):
        return sorted((os.path.basename(function["file"]), function["line"])
                      for function in report_json(tmp_path, "--annotate", name)["functions"])

    assert locate("helper") == [("one.cc", 1), ("two.cc", 1)] and locate("two.cc:helper") == [("two.cc", 1)]
    assert locate("twice") == locate("deep::twice") == [("two.cc", 3), ("two.cc", 4)]
    assert locate("_ZN4deep5twiceEl") == [("two.cc", 4)] and locate("same") == [("two.cc", 5)]
    assert "2 functions have this name" in report(tmp_path, "--annotate", "helper").stdout
    assert "similar names are deep::twice" in report(tmp_path, "--annotate", "twi", status=1).stderr
    assert find_row(report(tmp_path).stdout, "helper (one.cc:1)")
    assert find_row(report(tmp_path).stdout, "deep::twice (two.cc:4)")


def test_report_works_without_binary_and_sanitizes_source(tmp_path):
    source = tmp_path / "app.c"
    source.write_bytes((PROGRAMS / "biased_branch.c").read_bytes().replace(b"\n", b" /* \x1b[2J\xff */\r\n"))
    binary = build(source, tmp_path / "app", *PROFILING_FLAGS, "-w")
    directory = make_recording(tmp_path / "p", ("binary", binary, "a\x1b[2Jpp"), *make_samples_in(binary, "choose"),
                               ("resolve", ))
    before = report(directory).stdout
    assert "often(value); /* ?[2J? */\n" in report(directory, "--annotate", "choose").stdout and " a?[2Jpp " in before
    (tmp_path / "moved").mkdir()
    for file in (source, binary):
        file.rename(tmp_path / "moved" / file.name)
    os.mkfifo(source)
    assert (after := report(directory)).stdout == before and not after.stderr
    text = report(directory, "--annotate", "choose").stdout
    assert "No disassembly: " in text and "app.c cannot be read" in text and re.search(r"\d% +app\.c:21\n", text)
    text = report(directory, "--annotate", "choose", "--debug-dir", tmp_path / "moved").stdout
    assert "<often>" in text and "often(value);" in text
    assert re.search(r"100.00% +- +- +- +0.00%  a\?\[2Jpp: .*--debug-dir", report(directory, "--inlines").stdout)


def test_stored_symbols_are_used_unless_debug_dir_is_given(program, tmp_path):
    stripped = tmp_path / "app"
    run("strip", "--strip-debug", program, "-o", stripped)
    directory = make_recording(tmp_path / "p", stripped, *make_samples_in(program, "direct"), ("resolve",))
    shutil.copy(program, stripped)
    assert "leaves" not in report(directory, env={**os.environ, "DEBUGINFOD_URLS": ""}).stdout
    assert "leaves" in report_functions(directory, "--debug-dir", program.parent)


def test_report_ignores_closed_pipe_but_fails_on_full_disk(page_faults):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, open("/dev/full", "w") as full_device:
        results = [subprocess.run([PROFILER, "report", page_faults], stdout=output, stderr=subprocess.PIPE, text=True)
                   for output in (closed, full_device)]
    assert (results[0].returncode, results[0].stderr) == (0, "")
    assert results[1].returncode == 1 and "No space left" in results[1].stderr


@pytest.mark.parametrize("arguments", [["--tree", "--callers"], ["--threshold", "nan"], ["--threshold", "101"],
                                       ["--threshold", "1x"], ["--annotate", ""]])
def test_report_usage_error_prints_no_report(page_faults, arguments):
    assert not report(page_faults, *arguments, status=2).stdout
