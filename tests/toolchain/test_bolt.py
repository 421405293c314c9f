"""fdata and YAML files, as BOLT takes them."""
import os
import re

import pytest
import yaml

from code_layout import SOURCE, make_next_release_source, measure_hot_span, read_call_order
from support import PROFILER, PROGRAMS, build, read_build_id, record, run, split_off_debug_file
from synthetic_recordings import OTHER, export, make_recording, make_samples_in

BOLTS = ["llvm-bolt-19", "llvm-bolt-22"]


@pytest.fixture(scope="module", params=["clang-19", "gcc"])
def binary(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("bolt")
    second = build(SOURCE, directory / "second.o", "-O2", "-c", "-DSECOND", compiler=request.param)
    return build(SOURCE, directory / "app", "-O2", second, "-Wl,--emit-relocs", compiler=request.param)


def record_app(binary, directory, *options):
    record(directory, "-e", "cpu-clock", "-F", "5000", *options, "--", binary, 10_000_000)
    return directory


def run_bolt(bolt, binary, directory):
    """BOLT's graph of each function as it was read, and the binary that it wrote."""
    export(directory, "bolt", "--binary", "app")
    result = run(bolt, binary, f"-data={directory}/app.fdata", "-o", directory / "bolted", "-reorder-blocks=ext-tsp",
                 "-reorder-functions=cdsort", "-print-cfg", "-print-only=accumulate.*,choose,dispatch,main")
    assert "stale" not in result.stdout + result.stderr and "invalid" not in result.stderr
    assert run(directory / "bolted", 1000).stdout == run(binary, 1000).stdout
    return parse_graphs(result.stdout), directory / "bolted"


def parse_graphs(bolt_output):
    return dict(re.findall(r'^Binary Function "([^"(]*)(.*?)^End of Function', bolt_output, re.M | re.S))


def parse_entry_count(graph):
    return int(re.search(r"Exec Count +: (\d+)", graph)[1])


def parse_call_block_count(graph, callee):
    block, = (block for block in graph.split("\n\n") if re.search(rf"callq\s+{callee}\b", block))
    return parse_entry_count(block)


def parse_successor_counts(graph):
    """The counts out of the block with the most successors."""
    return max(([int(count) for count in re.findall(r"count: (\d+)", line)]
                for line in re.findall(r"Successors: .*", graph)), key=len)


@pytest.mark.root
def test_bolt_applies_branch_counts_from_traces(binary, tmp_path):
    directory = record_app(binary, tmp_path / "out")
    assert measure_hot_span(binary) > 8000
    for bolt in BOLTS:
        graphs, bolted = run_bolt(bolt, binary, directory)
        arms = parse_successor_counts(graphs["choose"])
        assert 0.82 < max(arms) / sum(arms) < 0.96
        cases = parse_successor_counts(graphs["dispatch"])
        assert len(cases) == 6 and min(cases) > sum(cases) / 12
        assert 0.7 < parse_entry_count(graphs["dispatch"]) / parse_entry_count(graphs["choose"]) < 1.4
        # The first object's runs 9 times in 10 rounds, the second's once in 4.
        copies = [parse_entry_count(graphs[f"accumulate/{number}"]) for number in (1, 2)]
        assert 2 < copies[0 if is_first_object_first(binary) else 1] / min(copies) < 6
        assert read_call_order(bolted) == ["often", "seldom"] and measure_hot_span(bolted) < 2000


def is_first_object_first(binary):
    """Whether the smaller `accumulate`, that of the first object, has the lower address."""
    sizes = re.findall(r"^\w+ (\w+) t accumulate$", run("nm", "-nS", binary).stdout, re.M)
    return sizes[0] < sizes[1]


@pytest.mark.root
def test_bolt_outputs_with_same_build_id_are_distinguished(binary, tmp_path):
    export(record_app(binary, tmp_path / "out"), "bolt", "--binary", "app")
    for name, order in ("app", "ext-tsp"), ("other", "reverse"):
        run(BOLTS[1], binary, f"-data={tmp_path}/out/app.fdata", "-o", tmp_path / name, f"-reorder-blocks={order}")
    assert read_build_id(tmp_path / "app") == read_build_id(tmp_path / "other")
    (tmp_path / "symbols").mkdir()
    run("llvm-objcopy-19", "--only-keep-debug", tmp_path / "app", tmp_path / "symbols" / "app.debug")
    again = record_app(tmp_path / "app", tmp_path / "again")
    options = ["--binary", "app", "--debug-dir", tmp_path / "symbols", "-o", "-"]
    assert "choose" in export(again, "symbol-order", *options).stdout
    (tmp_path / "other").rename(tmp_path / "app")
    assert "but not its code" in export(again, "symbol-order", *options, status=1).stderr


@pytest.mark.root
def test_recordings_without_traces_export_no_lbr_profile(binary, tmp_path):
    parts = [record_app(binary, tmp_path / name, "--trace", "0") for name in ("monday", "tuesday")]
    run(PROFILER, "merge", *parts, "-o", tmp_path / "out")
    for bolt in BOLTS:
        graphs, bolted = run_bolt(bolt, binary, tmp_path / "out")
        assert all(parse_entry_count(graphs[name]) > 0 for name in ("choose", "accumulate/1", "accumulate/2"))
        assert measure_hot_span(bolted) < 2000
    assert (tmp_path / "out" / "app.fdata").read_text().startswith("no_lbr ")


def test_fdata_names_are_escaped(tmp_path):
    source = tmp_path / "odd.c"
    source.write_text('volatile int sink; void odd(void) __asm__("two words");\n'
                      "__attribute__((noinline)) void odd(void) { sink++; }\nint main(void) { odd(); }")
    binary = build(source, tmp_path / "app", "-O2", "-Wl,--emit-relocs")
    directory = make_recording(tmp_path / "out", binary, *make_samples_in(binary, "two words"))
    export(directory, "bolt")
    assert "1 out of" in run(BOLTS[0], binary, f"-data={directory}/app.fdata", "-o", tmp_path / "bolted").stdout


@pytest.mark.parametrize("kind", ["bolt", "symbol-order", "ld-script"])
def test_export_rejects_non_execution_event_and_stripped_binary(tmp_path, kind):
    binary = build(PROGRAMS / SOURCE, tmp_path / "app", "-O2", "-rdynamic")
    samples = make_samples_in(binary, "choose")
    misses = make_recording(tmp_path / "misses", binary, *samples, events=[("cache-misses", OTHER)])
    assert "gives no execution counts" in export(misses, kind, status=1).stderr
    run("strip", binary)
    assert "no symbol table" in export(make_recording(tmp_path / "out", binary, *samples), kind, status=1).stderr


LAYOUT_OPTIONS = ["-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions", "-split-all-cold"]


@pytest.fixture(scope="module")
def releases(tmp_path_factory, root_privileges):
    """Two releases of one program, and a recording of the first."""
    directory = tmp_path_factory.mktemp("releases")
    (directory / "next.c").write_text(make_next_release_source())
    old = build(SOURCE, directory / "app", "-O2", "-Wl,--emit-relocs")
    new = build(directory / "next.c", directory / "next", "-O2", "-Wl,--emit-relocs")
    return old, new, record_app(old, directory / "out")


def export_yaml(directory, bolt, *arguments, **options):
    return export(directory, "bolt-yaml", *arguments, env={**os.environ, "LLVM_BOLT": str(bolt)}, **options)


def assert_yaml_optimizes_next_release(bolt, recording, new, output):
    export_yaml(recording, bolt, "--binary", "app")
    result = run(bolt, new, f"-data={recording}/app.yaml", "-infer-stale-profile", "-o", output, *LAYOUT_OPTIONS,
                 "-print-cfg", "-print-only=choose,dispatch")
    assert re.search(r"inferred profile for 2 \(.* 100.00% of stale", result.stdout)
    graphs = parse_graphs(result.stdout)
    often, seldom = (parse_call_block_count(graphs["choose"], callee) for callee in ("often", "seldom"))
    assert 0.82 < often / (often + seldom) < 0.96
    cases = parse_successor_counts(graphs["dispatch"])
    assert len(cases) == 6 and min(cases) > sum(cases) / 12
    assert read_call_order(output) == ["often", "seldom"] and measure_hot_span(output) < 2000
    assert run(output, 1000).stdout == run(new, 1000).stdout


@pytest.mark.parametrize("bolt", BOLTS)
def test_yaml_optimizes_next_release_where_fdata_is_stale(releases, tmp_path, bolt):
    _, new, recording = releases
    assert read_call_order(new) == ["seldom", "often"]
    export(recording, "bolt", "--binary", "app")
    result = run(bolt, new, f"-data={recording}/app.fdata", "-o", tmp_path / "stale", *LAYOUT_OPTIONS)
    assert "possibly stale" in result.stderr and read_call_order(tmp_path / "stale") == read_call_order(new)
    assert_yaml_optimizes_next_release(bolt, recording, new, tmp_path / "bolted")


@pytest.mark.parametrize("bolt", BOLTS)
def test_yaml_has_counts_that_bolt_reads_from_fdata(releases, tmp_path, bolt):
    old, _, recording = releases
    export(recording, "bolt", "--binary", "app")
    run(bolt, old, f"-data={recording}/app.fdata", "-w", tmp_path / "expected.yaml", "-o", "/dev/null")
    expected = yaml.safe_load((tmp_path / "expected.yaml").read_text())["functions"]
    for function in expected:
        function.pop("extern", None)
    actual = yaml.safe_load(export_yaml(recording, bolt, "--binary", "app", "-o", "-").stdout)
    assert actual["functions"] == expected and actual["header"]["binary-name"] == "app"


@pytest.mark.parametrize("bolt", BOLTS)
def test_yaml_of_bolt_output_optimizes_next_release(releases, tmp_path, bolt):
    old, new, recording = releases
    export(recording, "bolt", "--binary", "app")
    command = [bolt, old, f"-data={recording}/app.fdata", *LAYOUT_OPTIONS, "-o", tmp_path / "app"]
    run(*command, "-enable-bat")
    assert_yaml_optimizes_next_release(bolt, record_app(tmp_path / "app", tmp_path / "out"), new, tmp_path / "next")
    samples = make_samples_in(tmp_path / "app", "choose")
    untraced = make_recording(tmp_path / "untraced", tmp_path / "app", *samples)
    assert "record without --trace 0" in export_yaml(untraced, bolt, status=1).stderr
    run(*command)
    without_table = make_recording(tmp_path / "without-table", tmp_path / "app", *samples)
    assert "llvm-bolt -enable-bat" in export_yaml(without_table, bolt, status=1).stderr


@pytest.fixture
def untraced_recording(tmp_path):
    binary = build(SOURCE, tmp_path / "it's: #1", "-O2", "-Wl,--emit-relocs")
    return make_recording(tmp_path / "out", binary, *make_samples_in(binary, "choose"))


def test_yaml_without_traces_has_block_counts(untraced_recording):
    for bolt in BOLTS:
        profile = yaml.safe_load(export_yaml(untraced_recording, bolt, "-o", "-").stdout)
        assert profile["header"]["binary-name"] == "it's: #1" and profile["header"]["profile-flags"] == ["sample"]
        choose, = (function for function in profile["functions"] if function["name"] == "choose")
        assert len(choose["blocks"]) == 4 and all(block["events"] > 0 for block in choose["blocks"])


def test_yaml_needs_unstripped_binary(untraced_recording, tmp_path):
    binary = tmp_path / "it's: #1"
    (tmp_path / "symbols").mkdir()
    (tmp_path / "symbols" / "app").write_bytes(binary.read_bytes())
    split_off_debug_file(binary, tmp_path / "app.debug")
    assert "contains the unstripped binary" in export_yaml(untraced_recording, BOLTS[1], status=1).stderr
    (tmp_path / "app.debug").unlink()
    assert "choose" in export_yaml(untraced_recording, BOLTS[1], "--debug-dir", tmp_path / "symbols", "-o", "-").stdout


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_yaml_uses_newest_bolt_in_path(untraced_recording, public_directory):
    directory = public_directory / "bolt-versions"
    directory.mkdir()

    def get_error_message():
        return export(untraced_recording, "bolt-yaml", env={"PATH": f"/nonexistent:{directory}"}, status=1).stderr

    assert "install BOLT, or set LLVM_BOLT" in get_error_message()
    for name in "llvm-bolt-9", "llvm-bolt-19", "llvm-bolt-heatmap-22":
        write_script(directory / name, "exit 3")
    assert f"{directory}/llvm-bolt-19 exited with status 3" in get_error_message()
    write_script(directory / "llvm-bolt", "exit 3")
    assert f"{directory}/llvm-bolt exited with status 3" in get_error_message()


@pytest.mark.parametrize("body, message", [
    (r"printf 'warning\nBOLT-ERROR: bad \033[2J input\nmore' >&2; exit 1", "status 1: BOLT-ERROR: bad ?[2J input\n"),
    (r"printf -- '---\nheader:\n  binary-name: x'", "printed no YAML profile"),
    (r"printf -- '---\nheader:\n  binary-name: x\nfunctions: []\n...\n'", "accepted the counts of no function"),
    ('echo >"$0.output" || exit 4', "exited with status 4"),
    (None, "No such file or directory"),
], ids=["error", "truncated", "empty", "sandboxed", "missing"])
def test_yaml_reports_failure_of_bolt(untraced_recording, public_directory, request, body, message):
    directory = public_directory / f"bolt-{request.node.callspec.id}"
    directory.mkdir()
    directory.chmod(0o777)
    bolt = write_script(directory / "llvm-bolt", body) if body else directory / "llvm-bolt"
    assert message in export_yaml(untraced_recording, bolt, status=1).stderr
    assert not list(untraced_recording.glob("*.yaml"))
