"""Text from the real `perf script`, and a few forms that only other versions and machines print."""
import functools
import re
import shutil
from collections import Counter

import pytest

from reports import report_json
from support import PROFILER, PROFILING_FLAGS, build, export_folded, read_function_addresses, read_summary, run
from synthetic_recordings import list_instructions, parse_profile

NAME = "my app 2"
WORK = "app::work<int (*)()>"
FLAGS = [*PROFILING_FLAGS, "-fno-omit-frame-pointer", "-fuse-ld=lld"]
FLAT, CHAINS, DWARF = (), ("-g",), ("--call-graph", "dwarf,2048")


def build_app(directory, *flags):
    directory.mkdir(exist_ok=True)
    return build("system_calls.cc", directory / NAME, *FLAGS, *flags, compiler="clang++-19")


def perf_record(directory, *arguments):
    run("perf", "record", "-N", "-F", "2000", "-e", "cpu-clock", "-o", directory / "perf.data", *arguments)
    return directory / "perf.data"


def run_perf_script(data, *options):
    return run("perf", "script", "-i", data, *options).stdout


@pytest.fixture(scope="module")
def record_with_perf(tmp_path_factory, root_privileges):
    @functools.cache
    def record(options, *flags):
        directory = tmp_path_factory.mktemp("perf")
        return perf_record(directory, *options, build_app(directory, *flags))
    return record


def import_text(directory, text, *options, **settings):
    return run(PROFILER, "import", "-", "-o", directory, "--overwrite", *options, input=text, **settings)


def read_app_summary(directory):
    return max((row for row in read_summary(directory)["binaries"] if row["name"] == NAME),
               key=lambda row: row["samples"])


def count_work_samples(stacks):
    return sum(count for stack, count in stacks.items() if stack[-1] in (WORK, "app::spin"))


def count_perf_work_samples(data):
    return sum(WORK in line for line in run_perf_script(data, "-G", "-F", "ip,sym").splitlines())


def test_runtime_addresses_and_file_offsets_give_same_locations(tmp_path, record_with_perf):
    """perf prints the first for samples alone, and the second in call chains."""
    data, found = record_with_perf(CHAINS, "-pie"), []
    for options in [], ["--hide-call-graph"]:
        import_text(tmp_path, run_perf_script(data, "--no-inline", *options))
        function, = report_json(tmp_path, "--annotate", WORK)["functions"]
        found.append({row["address"]: row["self"] for row in function["instructions"] if row["self"]})
    assert found[0] == found[1] and sum(found[0].values()) == count_perf_work_samples(data)


@pytest.mark.parametrize("layout", ["-pie", "-no-pie"])
@pytest.mark.parametrize("mode", [FLAT, CHAINS, DWARF])
def test_imported_samples_map_to_executed_lines(tmp_path, record_with_perf, mode, layout):
    data = record_with_perf(mode, layout)
    import_text(tmp_path, run_perf_script(data))
    stacks = export_folded(tmp_path)
    assert count_work_samples(stacks) == count_perf_work_samples(data) > 20
    hottest = max((stack for stack in stacks if stack[-1] in (WORK, "app::spin")), key=stacks.get)
    assert hottest[-3:] == (("main",) if mode else ()) + (WORK, "app::spin")
    profile = parse_profile((tmp_path / f"{NAME}.prof").read_text())
    line = max((key for key in profile if key[-1][0].isdigit()), key=profile.get)
    assert "spin" in line[1][1] and line[2].split(".")[0] in map(str, range(2, 10))

    result = read_summary(tmp_path)
    addresses = run_perf_script(data, "-G", "-F", "ip").split()
    assert result["samples"]["taken"] == result["samples"]["counted"] == len(addresses)
    assert max(result["commands"], key=result["commands"].get) == NAME
    in_kernel = Counter(line.split()[1] for line in run_perf_script(data, "-G", "-F", "ip,sym").splitlines()
                        if line.split()[0].startswith("ffff"))
    for name, count in in_kernel.items():
        assert name == "[unknown]" or sum(stacks[stack] for stack in stacks if stack[-1] == name) == count
    if mode and set(in_kernel) - {"[unknown]"}:
        assert any("getppid" in stack[index - 1] for stack in stacks for index, name in enumerate(stack)
                   if name.startswith("entry_SYSCALL"))
        assert result["stacks"]["complete"] > 0.8 * len(addresses)


@pytest.mark.parametrize("mode", [FLAT, CHAINS])
@pytest.mark.parametrize("options", [
    "--show-mmap-events --show-task-events", "--header --ns", "-F ip,sym,dso", "-F comm,pid,tid,ip,sym,dso",
    "-F comm,event,period,ip,sym,symoff,dso", "-F time,ip,dso --show-mmap-events", "-F+srcline",
    "--no-demangle", "-F ip,sym,symoff",
])
def test_perf_script_field_selection_does_not_change_stacks(tmp_path, record_with_perf, mode, options):
    data = record_with_perf(mode, "-pie")

    def import_stacks(*words):
        import_text(tmp_path, run_perf_script(data, *words), "--elf", data.parent / NAME)
        return Counter({stack[stack.index(WORK) - len(mode):]: count
                        for stack, count in export_folded(tmp_path).items() if stack[-1] == "app::spin"})

    expected = import_stacks()
    assert import_stacks(*options.split()) == expected and expected
    assert "comm" not in options or NAME in read_summary(tmp_path)["commands"]


def test_plt_stub_misnamed_by_perf_is_not_build_mismatch(tmp_path):
    binary = build_app(tmp_path, "-pie")
    main = read_function_addresses(binary)["main"]
    stub = int(re.search(r" \.plt +PROGBITS +(\w+)", run("readelf", "-SW", binary).stdout)[1], 16) + 32
    import_text(tmp_path / "out", "".join(f" {0x555555554000 + address:16x} {name} ({binary})\n"
                                          for address, name in [(main, "main"), (stub, "_fini")]))
    assert read_app_summary(tmp_path / "out")["samples"] == 2 and read_app_summary(tmp_path / "out")["profile"]


@pytest.mark.root
def test_import_separates_events_and_processes(tmp_path):
    binary = build_app(tmp_path)
    data = perf_record(tmp_path, "-e", "page-faults/period=1/", "-d", "--sample-cpu", "sh", "-c", '"$0"; "$0"',
                       binary)
    events = Counter(word[:-1] for word in run_perf_script(data, "-F", "event").split())
    for options in [], ["-F", "event,ip,sym,dso"]:
        import_text(tmp_path / "out", run_perf_script(data, *options))
        assert read_summary(tmp_path / "out")["events"] == events and len(events) == 2
        assert count_work_samples(export_folded(tmp_path / "out", "-e", "cpu-clock")) == sum(
            WORK in line and "cpu-clock" in line for line in run_perf_script(data, "-F", "event,ip,sym").splitlines())


@pytest.mark.parametrize("mode", [FLAT, DWARF])
def test_moved_binary_is_reported_and_can_be_supplied(tmp_path, record_with_perf, mode):
    data = record_with_perf(mode, "-pie")
    text = run_perf_script(data).replace(str(data.parent), "/gone")
    assert f"cannot find /gone/{NAME}; pass --debug-dir" in import_text(tmp_path / "out", text).stderr
    stacks = export_folded(tmp_path / "out")
    assert count_work_samples(stacks) == count_perf_work_samples(data)
    assert not read_app_summary(tmp_path / "out")["profile"]
    assert not mode or any(stack[-2:] == (WORK, "app::spin") for stack in stacks)
    (tmp_path / "deep" / "er").mkdir(parents=True)
    shutil.copy(data.parent / NAME, tmp_path / "deep" / "er")
    shutil.copy(data.parent / NAME, tmp_path / "renamed")
    for options in ["--debug-dir", tmp_path / "deep"], ["--elf", tmp_path / "renamed"]:
        import_text(tmp_path / "out", text, *options)
        assert read_app_summary(tmp_path / "out")["profile"] == f"{NAME}.prof"


@pytest.mark.parametrize("mode", [FLAT, CHAINS])
@pytest.mark.parametrize("change, words", [("-Wl,-Ttext=0x5d00", "not where perf saw it"),
                                           ("-DCHANGED", "inside its instructions")])
def test_different_build_is_rejected(tmp_path, record_with_perf, mode, change, words):
    data = record_with_perf(mode, "-pie")
    build_app(tmp_path, change)
    import_text(tmp_path / "out", run_perf_script(data).replace(str(data.parent), str(tmp_path)))
    assert words in read_app_summary(tmp_path / "out")["problem"] and not read_app_summary(tmp_path / "out")["profile"]
    assert count_work_samples(export_folded(tmp_path / "out")) == count_perf_work_samples(data)


def test_build_id_in_mmap_event_selects_binary(tmp_path, record_with_perf):
    data = record_with_perf(("--buildid-mmap",), "-pie")
    text = run_perf_script(data, "--show-mmap-events").replace(str(data.parent), str(tmp_path))
    build_app(tmp_path, "-Wl,--build-id=0x12345678")
    assert "another build than the one sampled" in import_text(tmp_path / "out", text).stderr
    (tmp_path / "archived").mkdir()
    shutil.copy(data.parent / NAME, tmp_path / "archived" / "any-name")
    import_text(tmp_path / "out", text, "--debug-dir", tmp_path / "archived")
    assert read_app_summary(tmp_path / "out")["profile"]


def test_missing_symbols_give_mmap_events_hint(tmp_path, record_with_perf):
    data = record_with_perf(FLAT, "-pie")
    import_text(tmp_path, run_perf_script(data, "-F", "ip,dso"))
    assert "--show-mmap-events" in read_app_summary(tmp_path)["problem"]


def test_call_chains_with_runtime_addresses_survive_whitespace_changes(tmp_path):
    binary = build_app(tmp_path)
    code = list(list_instructions(binary))
    call = next(row for row in code if row[0] == "main" and "call" in row[3])
    main = next(row[1] for row in code if row[0] == "main")
    work = next(row[1] for row in code if "work" in row[0])
    back, base = call[1] + call[2], 0x55d0_0000_0000
    text = (f"a: b 1.5 77/78 [003] 9.000001: 5000 cpu_core/cycles/ppu:\n"
            f"\tffffffffc0001000 ext4_read+0x10 ([ext4])\n"
            f"\t{base + work:16x} {WORK}+0x0 ({binary})\n"
            f"\t{base + back:16x} main+{back - main:#x} ({binary}+0x123)\n"
            f"\t{0x10:16x} [unknown] ([unknown])\n\n"
            f"java 9 9.5: 5000 cpu_core/cycles/ppu:\n\t{0x7f00:16x} Lx;::run (int)+0x4 (/tmp/perf-9.map)\n\n"
            f"java 9 9.6: PERF_RECORD_LOST lost 3\n")
    for form in text, re.sub("[\t ]+", " ", text).replace("\n", "\r\n"):
        import_text(tmp_path / "out", form)
        assert export_folded(tmp_path / "out") == {("main", WORK, "ext4_read"): 1, ("Lx:::run (int)",): 1}
        result = read_summary(tmp_path / "out")
        assert result["commands"] == {"a: b 1.5": 1, "java": 1} and read_app_summary(tmp_path / "out")["build_id"]
        assert (result["samples"]["taken"], result["samples"]["lost"]["by_perf"]) == (5, 3)


def test_duplicated_frame_in_dwarf_call_chain_is_not_recursion(tmp_path):
    twice = "app 1 1.0: 1 cycles:\n" + 2 * f"\t{0x1010:16x} f+0x10 (/gone)\n"
    import_text(tmp_path, twice)
    assert export_folded(tmp_path) == {("f", "f"): 1}
    import_text(tmp_path, twice.replace("\t", f"\t{0x1010:16x} g+0x10 (inlined)\n\t", 1))
    assert export_folded(tmp_path) == {("f", "g"): 1}


def test_malformed_line_is_rejected_with_line_number(tmp_path, record_with_perf):
    for mode, line in (FLAT, "Some warning"), (CHAINS, "\tnot a frame"):
        lines = run_perf_script(record_with_perf(mode, "-pie")).splitlines()
        lines.insert(2, line)
        assert "standard input: line 3: " in import_text(tmp_path / "out", "\n".join(lines), status=1).stderr
    text = run_perf_script(record_with_perf(FLAT, "-pie"))
    assert "for lists" in import_text(tmp_path / "out", text, "--pairs", status=2).stderr
    assert "keep ip" in import_text(tmp_path / "out",
                                    run_perf_script(record_with_perf(FLAT, "-pie"), "-F", "comm,time,event"),
                                    status=1).stderr
