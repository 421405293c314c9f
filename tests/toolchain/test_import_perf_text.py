"""Synthetic `perf script` text: the layouts of other versions and machines, events, and the choice of binaries."""
import os
import re
import shutil

import pytest

from perf_data import BRANCH_MISPREDICTED, LOAD_BIAS, LoopProgram, read_branches
from stored_recordings import read_columns
from support import PROFILER, PROFILING_FLAGS, build, export_folded, read_function_addresses, read_summary, run
from synthetic_recordings import list_instructions

FRAME = f"{0x401010:17x} f+0x10 (/gone)"
CHAIN = f"\t{0x1010:16x} f+0x10 (/gone)\n\t{0x1020:16x} main+0x20 (/gone)\n"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return LoopProgram(tmp_path_factory.mktemp("app") / "app", "-no-pie", "-fno-pie")


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return LoopProgram(tmp_path_factory.mktemp("other") / "other", "-no-pie", "-fno-pie", "-DPADDED")


@pytest.fixture
def import_text(tmp_path):
    def run_import(text, *options, **settings):
        return run(PROFILER, "import", "-", "-o", tmp_path, "--overwrite", *options, input=text, **settings).stderr
    return run_import


def format_mapping(program, pid=10, path=None, inode=None, generation=0):
    start, size, offset = program.mapping
    inode = os.stat(program.path).st_ino if inode is None else inode
    return (f"PERF_RECORD_MMAP2 {pid}/{pid}: [{start:#x}({size:#x}) @ {offset:#x} 08:01 {inode} {generation}]: r-xp "
            f"{path or program.path}\n")


def format_entries(program, layout="{0:#x}/{1:#x}/{2}/-/-/0/"):
    return "".join(f" {layout.format(source, target, 'M' if flags == BRANCH_MISPREDICTED else 'P', program.path)} "
                   for source, target, flags in program.get_entries())


def format_sample(program, event, period=1000):
    return f"app 10 1.000001: {period} {event}: {program.functions['hot']:x} hot+0x0 ({program.path})\n"


def list_profiles(directory):
    return sorted(path.name for path in directory.glob("*.prof"))


@pytest.mark.parametrize("layout", [
    "{0:#x}/{1:#x}/{2}/-/-/0", "{0:#x}/{1:#x}/{2}/X/-/143/COND/NON_SPEC_CORRECT_PATH",
    "{0:#x}({3})/{1:#x}({3})/{2}/-/-/1/-", "{0:#x} ({3}+0x10)/{1:#x} ({3}+0x20)/{2}/-/-/1//-",
    "0x401001/0x401002/PN/-/-/2/COND/-  {0:#x}/{1:#x}/{2}/-/-/0/RET/-  0x401003/0x401004/M/-/-/0//SPEC_WRONG_PATH",
    "0xffffffff81000010/0x401005/P/-/-/0/ERET/-  {0:#x}/{1:#x}/{2}/-/-/0/-/-",
    "0xffffffffc0000010(bpf_prog_1_f)/0xffffffffc0000020(bpf_prog_1_f)/P/-/-/0  {0:#x}({3})/{1:#x}({3})/{2}/-/-/0",
])
def test_branch_entries_of_each_perf_version(tmp_path, import_text, app, layout):
    import_text(format_mapping(app, inode=1) + f" {app.leaf:16x}{format_entries(app, layout)}\n" * 3)
    assert read_branches(tmp_path) == app.get_expected_branches(3) and list_profiles(tmp_path) == ["app.prof"]


def test_count_before_a_branch_record_is_not_taken_for_a_thread_id(import_text, app):
    for frames in f"\t{app.leaf:16x}\n", f" {app.leaf:16x}":
        message = import_text(format_mapping(app) + f"3\n{frames}{format_entries(app)}\n", status=1)
        assert "pass perf.data itself" in message


def test_branch_entries_without_mappings_need_elf_option(tmp_path, import_text, app):
    text = f" {app.leaf:16x}{format_entries(app)}\n"
    assert re.search("5 branch entries are left out.*--show-mmap-events", import_text(text))
    assert not read_branches(tmp_path)
    assert "left out" not in import_text(text, "--elf", app.path)
    assert read_branches(tmp_path) == app.get_expected_branches(1)
    assert "line 2: '0x401" in import_text(text + text[:text.rindex("/P")], status=1)


def test_sample_without_address_or_branch_entries_is_lost(tmp_path, import_text, app):
    import_text(format_mapping(app) + f"   10 \n   10 {format_entries(app)}\n   10 \n")
    assert export_folded(tmp_path) == {("hot",): 1} and read_summary(tmp_path)["samples"]["lost"]["no_address"] == 2
    import_text(f"app cycles: \n\napp cycles: \n{CHAIN}\n")
    assert export_folded(tmp_path) == {("main", "f"): 1}
    assert read_summary(tmp_path)["samples"]["lost"]["no_address"] == 1
    assert "line 2: 'some warning' is not a sample" in import_text(f"{FRAME}\n   some warning\n", status=1)


def test_processes_keep_their_own_mappings(tmp_path, import_text, app, other):
    """Both are at one address, which in the other program is padding."""
    mappings, address = format_mapping(app, 10) + format_mapping(other, 20), app.functions["work"]
    fork = "PERF_RECORD_FORK(11:11):(10:10)\nPERF_RECORD_FORK(11:12):(11:11)\n"
    import_text(mappings + fork + "".join(f"{task:5} {address:17x}\n" for task in (10, 12, 20)))
    samples = {row["name"]: row["samples"] for row in read_summary(tmp_path)["binaries"]}
    assert samples == {"app": 2, "other": 1}
    assert sorted(read_columns(tmp_path)["[samples]", "pid"]) == ["10", "11", "20"]
    assert "add pid to the -F fields" in import_text(mappings + f"{address:17x}\n")
    assert export_folded(tmp_path) == {("[unknown]",): 1}
    import_text(mappings + f"PERF_RECORD_EXIT(10:10):(1:1)\n{address:17x}\n")
    assert [row["name"] for row in read_summary(tmp_path)["binaries"]] == ["other"]


@pytest.mark.parametrize("kind, names", [
    (2, ["cycles:Pu", "cycles/period=9/", "CPU_CLK_UNHALTED.THREAD_P:k", "armv8_pmuv3_0/cpu_cycles/", "ibs_op//p",
         "cpu/cycles,period=9/pp"]),
    (3, ["inst_retired.any", "INST_RETIRED:PREC_DIST:u=1", "ex_ret_instr:u", "cpu/event=0xc0/"]),
    (4, ["BR_INST_RETIRED.NEAR_TAKEN:uppp", "br_inst_exec:taken", "amd64::RETIRED_TAKEN_BRANCH_INSTRUCTIONS:k",
         "BR_INST_RETIRED:TAKEN", "br_inst_retired.taken:u",
         "cpu/branch-brs/", "r20c4:pp", "raw 0x20c4:u", "cpu_core/event=0xc4,umask=0x20/upp", "br_retired"]),
    (0, ["branch-misses", "br_misp_retired.all_branches:pp", "cycles:stalled", "uncore_imc/cycles/", "r20c5",
         "cpu/event=0xc0,cmask=1/", "retired"]),
])
def test_events_are_classified_by_meaning(tmp_path, import_text, kind, names):
    import_text("".join(f"app 10 1.000001: 9 {name}: 1000 f+0x0 (/gone)\n" for name in names))
    assert read_columns(tmp_path)["[events]", "kind"] == [str(kind)] * len(names)


def test_hybrid_events_are_one_and_heaviest_event_counts(tmp_path, import_text, app):
    text = (format_sample(app, "page-faults") * 9 + format_sample(app, "instructions:u", 10**9)
            + format_sample(app, "cycles:k", 1) * 6 + format_sample(app, "cpu_atom/cycles:u/")
            + format_sample(app, "cpu_core/cycles/u") * 2)
    assert "execution counts come from cycles:u" in import_text(text)
    assert export_folded(tmp_path) == {("hot",): 3} and len(read_summary(tmp_path)["events"]) == 4
    for name, count in ("instructions", 1), ("cpu_core/cycles/u", 3), ("page-faults", 9):
        import_text(text, "--count-event", name)
        assert export_folded(tmp_path) == {("hot",): count} and list_profiles(tmp_path) == ["app.prof"]
    assert "matches several" in import_text(text, "--count-event", "cycles", status=2)
    assert "matches none of the input's events: page-faults, " in import_text(text, "--count-event", "x", status=2)
    assert "pass --count-event r1234" in import_text(format_sample(app, "r1234")) and not list_profiles(tmp_path)
    assert "is a list" in import_text(f"{app.leaf:#x}\n", "--elf", app.path, "--count-event", "x", status=2)


def test_file_at_recorded_path_needs_verification(tmp_path, import_text, app):
    sample = f"{app.leaf:17x}\n"
    import_text("```\n" + format_mapping(app).replace("\n", "  \n") + sample + "```\n")
    assert export_folded(tmp_path) == {("hot",): 1}
    for mapping, reason in [(format_mapping(app, inode=1), "cannot be verified"),
                            (format_mapping(app, path=f"{app.path} (deleted)"), "marks as deleted")]:
        assert reason in import_text(mapping + sample)
        assert export_folded(tmp_path) == {("[app]",): 1} and not list_profiles(tmp_path)
        import_text(mapping + sample, "--elf", app.path)
        assert export_folded(tmp_path) == {("hot",): 1}
    assert "marks as deleted" in import_text(mapping + sample, "--debug-dir", app.path.parent)
    assert "nothing in the input verifies" in import_text(format_mapping(app, path="/gone/app") + sample,
                                                          "--debug-dir", app.path.parent)


def test_file_written_after_the_input_is_not_verified_by_its_inode(tmp_path, app):
    (tmp_path / "text").write_text(format_mapping(app) + f"{app.leaf:17x}\n")
    os.utime(tmp_path / "text", (1, 1))
    assert "cannot be verified" in run(PROFILER, "import", tmp_path / "text", "-o", tmp_path / "out").stderr


def test_symbols_do_not_outweigh_signs_of_a_rebuild(tmp_path, import_text, app):
    sample, path = format_sample(app, "cycles"), tmp_path / "text"
    assert "not the mapping's inode" in import_text(format_mapping(app, inode=1) + sample)
    assert "inode" not in import_text(format_mapping(app) + sample)
    path.write_text(sample)
    os.utime(path, (1, 1))
    assert "is newer than the input" in run(PROFILER, "import", path, "-o", tmp_path / "out").stderr
    assert not list_profiles(tmp_path / "out")
    run(PROFILER, "import", path, "-o", tmp_path / "named", "--elf", app.path)
    assert list_profiles(tmp_path / "named") == ["app.prof"]


def test_samples_of_a_replaced_file_stay_apart(tmp_path, import_text, app):
    frame = f"\t{app.mapping[2] + app.functions['hot'] - app.mapping[0]:16x} hot+0x0 ({app.path})\n\n"
    import_text(format_mapping(app, 10, inode=1) + format_mapping(app, 20)
                + "".join(f"app {pid} 1.0: 1 cycles:\n{frame}" for pid in (10, 20, 20)))
    assert export_folded(tmp_path) == {("[app]",): 1, ("hot",): 2}


def test_branch_records_reject_another_build(tmp_path, import_text, app, other):
    (tmp_path / "copy").mkdir()
    text = format_mapping(app, path="/gone/app") + f" {app.leaf:16x}{format_entries(app)}\n"
    messages = import_text(text, "--elf", shutil.copy(other.path, tmp_path / "copy" / "app"))
    assert "it has no branch at" in messages and "had no effect" in messages and not list_profiles(tmp_path)
    assert "no effect" not in import_text(text, "--elf", shutil.copy(app.path, tmp_path / "copy" / "renamed"))
    assert read_branches(tmp_path) == app.get_expected_branches(1)


def test_options_without_effect_are_reported(tmp_path, import_text, app, other):
    messages = import_text(format_sample(app, "cycles"), "--elf", other.path, "--debug-dir", other.path.parent)
    assert f"--elf {other.path} had no effect" in messages and "--debug-dir had no effect" in messages
    assert "no effect" not in import_text(format_sample(app, "cycles"), "--debug-dir", app.path.parent)


@pytest.mark.parametrize("sample, command", [
    (f"{'my app':>16}    10 [001] U     2027-01-09 08:58:31.217191  7.000001:       1000 cycles: {FRAME}\n", "my app"),
    (f"{'app':>16}    10  7.000001: cycles: {0x7ffc10:16x}{0x1e05:16x} |OP N/A|LVL L1 hit {7:15}{FRAME} ABI:2    "
     f"AX:0xf  ilen: 2 insn: 8d 0c{0x1234000:16x} 4K\n  a.c:2\n|2        case 1 ? 1.5: 2\n", "app"),
    (f"{'app':>16}    10  7.000001: cycles: {FRAME}\n\tf+16:\n\t{0x401010:016x}\tinsn: 55\t# PRED\n", "app"),
    (f"{'worker 7':>16}     7.000001: {FRAME}\n", "worker 7"),
    (f"#w    10  7.000001: cycles: \n{CHAIN}  a.c:4\n insn: 8d 0c 49\n|4        main\n", "#w"),
    (f"tmux: server    10 \n{CHAIN}\n", "tmux: server"),
    (f"worker 7 26672 cycles: \n{CHAIN}\n", "worker 7"),
    (f"app  4100 {0:16}\n{CHAIN}\n", "app"),
    (f"{'app':>16}  {0x401010:16x} f+0x10{0x1234000:16x} 4K\n", "app"),
    (f"{'app':>16} {FRAME}\n  a.c:2 ilen: 6\n", "app"),
    (f"app  4100 \n{CHAIN} N/A\n", "app"),
    (f"dd  4100 cycles: \n{CHAIN}\n", "dd"),
    (f"app  4100 cycles: \n{CHAIN}{0x1234000:16x}\n", "app"),
    (f"app  4100 cycles: \n{CHAIN}f+0x1/f+0x0/P/-/-/0/ \n", "app"),
    (f"app  4100 cycles: \n{CHAIN}\n\tf+16:\n\t{0x401010:016x}\tinsn: 55\t# PRED\n\n", "app"),
    (f"#w  4100 cycles: \n{CHAIN}\n", "#w"),
    (f"U \n{CHAIN}\n", "U"),
    (f"{'a 1 1.5: b:':>16}  4100 {FRAME}\n", "a 1 1.5: b:"),
    (f"{'123':>16}  4100  7.000001:       1000 {FRAME}\n  [kernel.kallsyms][ffffffff81000010]\n", "123"),
    (f"# cmdline : perf record echo 1.5: x\nkworker/u16:2-events_unbound 7 7.0: cycles:\n{CHAIN}\n"
     "app 7 7.1: PERF_RECORD_KSYMBOL addr ffffffffc0000000 len 64\n", "kworker/u16:2-events_unbound"),
    (f"app  4100 cycles: \n{CHAIN}  :?\n\n", "app"),
    (f"\n{CHAIN}\n", None),
    ("\n" + CHAIN.replace("\n", "\n  a.c:4\n") + "\n", None),
])
def test_extra_fields_and_lost_indentation(tmp_path, import_text, sample, command):
    text = sample * 3
    for form in text, re.sub(r"(?m)^[\t ]+| +$", "", text), text.replace("\n\t", "\n    "):
        import_text(form)
        assert export_folded(tmp_path) == {("main", "f")["main+" not in sample:]: 3}
        assert read_summary(tmp_path)["samples"]["taken"] == 3
        assert not command or read_summary(tmp_path)["commands"] == {command: 3}


@pytest.mark.parametrize("frame, name", [
    ("JS:*run /lib/@scope/a.js:1+0x4 (/tmp/perf-10.map)", "JS:*run /lib/@scope/a.js:1"),
    ("RegExp:id ([0-9]+)+0x4 (/tmp/perf-10.map)", "RegExp:id ([0-9]+)"),
    ("memcpy@@GLIBC_2.14+0x4 (/gone)", "memcpy"),
    ("[unknown] (anon_inode:code)", "[anon_inode:code]"),
    (" ()", "[unknown]"),
])
def test_symbol_is_separated_from_version_and_file(tmp_path, import_text, frame, name):
    import_text(f"app 10 1.0: cycles:\n\t{0x7f0000001000:16x} {frame}\n\n")
    assert export_folded(tmp_path) == {(name,): 1}


def test_event_without_a_name_keeps_its_period(tmp_path, import_text):
    import_text(f"{'app':>16}    10  7.000001:       1000 unknown attr type: 8: {FRAME}\n")
    assert read_summary(tmp_path)["events"] == {"unknown attr type: 8": 1}
    assert read_columns(tmp_path)["[samples]", "weight.period"] == ["1000"]


@pytest.mark.parametrize("sample", [f"app 10 1.0: cycles:\n{CHAIN}\n", f"app  4100 {FRAME}\n", f"\n{CHAIN}\n"])
def test_messages_between_samples_are_skipped(tmp_path, import_text, sample):
    header = "# cmdline : perf record sh -c cd out\n  ./app --all\n# ========\n"
    messages = [
        "Failed to open /gone, continuing without symbols\n",
        "Warning:\nProcessed 90 events and lost 2 chunks!\n\nCheck IO/CPU overload!\n\n",
        " instruction trace error type 1 time 1.5 cpu 0 pid 10 tid 10 ip 0 code 8: Lost trace data\n",
        "\tblock 401000-401800 (2048) too long to dump\n\t... not reaching sample ...\n",
        "PERF_RECORD_NAMESPACES 10/10 - nr_namespaces: 7\n\t\t[0/net: 4/0xf0, \n\t\t 4/user: 4/0xf1]\n",
        "PERF_RECORD_TEXT_POKE 1000 old len 1 new len 1\n            Old bytes: 90\n            New bytes: cc\n",
    ]
    assert "perf: Processed 90 events and lost 2 chunks!" in import_text(header + sample.join(["", *messages, ""]))
    assert export_folded(tmp_path) == {("main", "f")["main+" not in sample:]: len(messages) + 1}
    assert read_summary(tmp_path)["samples"]["taken"] == len(messages) + 1
    assert "is not a sample" in import_text(header + "some other text\n" + sample, status=1)
    assert "is not a sample" in import_text(sample + sample.replace("+0x10 ", "+0x1" + messages[1] + "0 "), status=1)


def test_frames_that_could_be_misread_are_rejected(import_text):
    for text in f"app 1 1.0: cycles:\n{CHAIN}"[:-3], f"app 1 1.0: cycles: {FRAME}"[:-3]:
        assert "is truncated within its file name" in import_text(text, status=1)
    text = f"app 1 1.0: cycles:\n{CHAIN}\napp 1 1.1: DEFERRED CALLCHAIN [cookie: 7]\n{CHAIN}"
    assert "from --no-merge-callchains" in import_text(text, status=1)
    for header in "app 1 1.0: cycles:\n", "\n":
        text = f"{header}{CHAIN}\n{header}" + CHAIN.replace("\n", "\n\n", 1)
        assert "line 8: '1020 main+0x20 (/gone)' is a frame outside" in import_text(text, status=1)
    assert "line 1: 'Title' is not a sample" in import_text(f"Title\n\napp 1 1.0: cycles:\n{CHAIN}", status=1)
    assert "line 5: 'Done' is not a sample" in import_text(f"app 1 1.0: cycles:\n{CHAIN}\nDone\n\n", status=1)
    text = "1010 f (/gone)\n1020 main (/gone)\n\n" * 2
    assert "line 4: '1010 f (/gone)' has no indentation" in import_text(text, status=1)
    for separator in ",", ";", '""\t"':
        saved_as_table = "\n" + CHAIN.replace("\t", separator) + "\n"
        assert re.search("line 2: .* is not a sample", import_text(saved_as_table * 2, status=1))


def test_call_chains_that_begin_at_the_root_are_rejected(tmp_path, import_text):
    def format_samples(*frames):
        return ("app 1 1.0: cycles:\n" + "".join(f"\t{frame}\n" for frame in frames) + "\n") * 3

    main, start = "1020 main+0x20 (/gone)", "1030 _start+0x10 (/gone)"
    system_call = "ffffffff81000010 do_syscall_64+0x10 ([kernel.kallsyms])"
    for frames in (start, main), (main, system_call):
        assert "call-graph.order" in import_text(format_samples(*frames), status=1)
    import_text(format_samples(main, "ffffffffffffffff [unknown] ([unknown])"))
    assert export_folded(tmp_path) == {("main",): 3}


def test_single_spaces_need_a_time_or_event(tmp_path, import_text):
    for fields in "4100 7.0: 9", "4100/4100 cycles: 7ffc10", "cycles:":
        import_text(f"app {fields} 401010 f+0x10 (/gone)\n")
        assert export_folded(tmp_path) == {("f",): 1} and read_summary(tmp_path)["commands"] == {"app": 1}
    assert "a thread ID or a period" in import_text("app 4100 cycles: 401010 f+0x10 (/gone)\n", status=1)
    for first in "", f"app  4100 {FRAME}":
        message = import_text(f"{first}\napp 4100 401010 f+0x10 (/gone) ABI:2 AX:0x1\n", status=1)
        assert re.search("line 2: .* is not a sample .* pass perf.data", message)


def test_kernel_paths_identify_32_bit_kernel_frames(tmp_path, import_text):
    paths = "[kernel.kallsyms]", "/boot/vmlinux-6.1", "/lib/nf-tables.ko.zst", "/opt/app.koi", "[vdso]"
    paths += "[nf_tables]", "[vectors]", "[anon:code]"
    import_text("".join(f"app 10 1.0: 1 cycles: c0001010 f+0x10 ({path})\n" for path in paths))
    samples = {row["name"]: row["samples"] for row in read_summary(tmp_path)["binaries"]}
    assert samples == {"[kernel]": 2, "[nf_tables]": 2, "app.koi": 1, "[vdso]": 1, "[vectors]": 1, "[anonymous]": 1}


def test_kernel_frames_do_not_depend_on_load_address(tmp_path, import_text):
    def import_locations(start):
        import_text(f"PERF_RECORD_MMAP2 -1/0: [{start:#x}(0x100000) @ {start:#x} <{'ab' * 20}>]: ---p "
                    "[kernel.kallsyms]_text\napp 10 1.0: 1 cycles:\n"
                    f"\t{start + 0x3f000010:x} nf_hook+0x10 (/lib/modules/6.1/nf-tables.ko.xz)\n"
                    f"\t{start + 0x125:x} vfs_read+0x25 ([kernel.kallsyms])\n{CHAIN}")
        return read_columns(tmp_path)["[locations]", "address"]

    assert str(0x124) in import_locations(0xffffffff81000000) == import_locations(0xffffffffa4200000)
    assert export_folded(tmp_path) == {("main", "f", "vfs_read", "nf_hook"): 1}
    assert {"[kernel]", "[nf_tables]"} < {row["name"] for row in read_summary(tmp_path)["binaries"]}


def test_skipped_callers_make_no_false_edge(tmp_path, import_text):
    (tmp_path / "bin").mkdir()
    flags = [*PROFILING_FLAGS, "-fPIC"]
    library = build("skipped_callers.c", tmp_path / "bin" / "lib.so", *flags, "-shared", "-DLIBRARY")
    program = build("skipped_callers.c", tmp_path / "bin" / "app", *flags, "-pie", library)
    main, code = read_function_addresses(program)["main"], list_instructions(program)
    returns = {re.search(r"<(\w+)", text)[1]: address + size for function, address, size, text in code
               if function == "main" and text.startswith("call")}
    expected = [("leaf",), ("direct", "leaf"), ("tail", "leaf"), ("indirect", "leaf"), ("distant", "[skipped]", "leaf"),
                ("importer", "exported_leaf"), ("exported", "local_leaf"), ("exported",)]

    def format_chain(called, leaf):
        binary = program if leaf == "leaf" else library
        address = LOAD_BIAS + read_function_addresses(binary)[leaf]
        return (f"app 10 1.0: 1 cycles:\n\t{address:16x} {leaf}+0x0 ({binary})\n"
                f"\t{LOAD_BIAS + returns[called]:16x} main+{returns[called] - main:#x} ({program})\n\n")

    import_text("".join(format_chain(stack[0], stack[-1]) for stack in expected) + format_chain("exported", "leaf"))
    assert export_folded(tmp_path) == {("main", *stack): 1 for stack in expected} | {("main", "[skipped]", "leaf"): 1}
