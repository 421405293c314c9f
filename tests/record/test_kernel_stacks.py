"""Kernel frames from real kernels: their names, their offsets, and what happens when they are hidden."""
import bisect
import re

import pytest

from runners import KERNELS
from support import BUILD, PROFILER, TOOLS, build, read_build_id, read_function_addresses, run

READ_ZEROES = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=2000"]
WITHOUT_CAP_SYSLOG = "setpriv --bounding-set=-syslog --inh-caps=-syslog"


def read_kernel_locations(directory, binary_name):
    """Maps the stored address of each named location of a binary to the name of its function."""
    tables, dump = {}, run(TOOLS / "dump_recording", directory).stdout
    for name, header, body in re.findall(r"^\[(\w+)\]\n(.*)\n((?:.+\n)*)", dump, re.M):
        tables[name] = [dict(zip(header.split("\t"), line.replace('"', "").split("\t"))) for line in body.splitlines()]
    return {int(row["address"]): tables["functions"][int(tables["frames"][int(row["frame"]) - 1]["function"])]["name"]
            for row in tables["locations"]
            if tables["binaries"][int(row["binary"])]["name"] == binary_name and row["frame"] != "0"}


def count_kernel_leaves(recorded):
    return recorded.get_binary("[kernel]")["samples"]


@pytest.mark.parametrize("event", ["cpu-clock", "cpu-clock:p"])
def test_complete_kernel_stack_is_below_user_stack(host, event):
    """The kernel has its own way to collect the callers of a precise event."""
    recorded = host.record("-e", event, "-g", "--", *READ_ZEROES)
    reading = [stack for stack in recorded.stacks if "vfs_read" in stack and "read_zero" in stack]
    assert recorded.count_through("read_zero") > 0.5 * recorded.sample_count > 10
    for stack in reading:
        entry = next(index for index, name in enumerate(stack) if name.startswith("entry_SYSCALL_64"))
        assert "read" in stack[entry - 1] and stack[entry + 1] == "do_syscall_64" and stack.count("read_zero") == 1
    assert reading


def test_default_depth_adds_only_the_leaf_at_its_offset_from_stext(host):
    recorded = host.record("--", *READ_ZEROES)
    assert max(map(len, host.load(recorded.directory, "", "--binary", "[kernel]").stacks)) >= 5
    assert recorded.count_through("do_syscall_64") < 0.5 * count_kernel_leaves(recorded) > 10
    symbols = {}
    for address, name in re.findall(r"^(\w+) [TtWw] (\S+)", run("cat", "/proc/kallsyms").stdout, re.M):
        symbols.setdefault(int(address, 16), set()).update((name, name.split(".")[0]))
    starts = sorted(symbols)
    text_start, = (address for address in starts if "_stext" in symbols[address])
    locations = read_kernel_locations(recorded.directory, "[kernel]")
    assert locations and max(locations) < 1 << 30
    for offset, name in locations.items():
        assert name in symbols[starts[bisect.bisect_right(starts, text_start + offset) - 1]]


@pytest.mark.parametrize("depth, has_children", [(4, False), (5, True)])
def test_stack_without_kernel_callers_is_truncated(host, tmp_path, depth, has_children):
    """The user stack is complete at any depth."""
    program = build("shallow_system_calls.s", tmp_path / "app", "-nostdlib", "-static")
    recorded = host.record("--depth", depth, "--", program)
    assert count_kernel_leaves(recorded) > 10
    assert ("Children    Self" in run(PROFILER, "report", recorded.directory, "--stdio").stdout) == has_children


def test_bpf_program_is_named_after_it_was_unloaded(host):
    recorded = host.record("--", TOOLS / "run_bpf_program", 300)
    stacks = host.load(recorded.directory, "", "--binary", "[bpf]").stacks
    busy_count = sum(count for stack, count in stacks.items() if re.fullmatch(r"bpf_prog_\w{16}_busy", stack[-1]))
    assert busy_count > 0.3 * recorded.sample_count > 20


def test_module_frame_has_its_build_id_and_offset(guests, tmp_path):
    """Each mount calls the function once."""
    guest = guests(min(KERNELS))
    recorded = guest.record_with_script("""
        cd $work && mkdir first second mounted
        address=$(awk '$3 == "ovl_fill_super" { print $1; exit }' /proc/kallsyms)
        $record -e mem:0x$address:x -g -- sh -c 'for round in 1 2 3; do
            mount -t overlay none -o lowerdir=first:second mounted && umount mounted; done'""")
    (stack, count), = recorded.stacks.items()
    assert count == 3 and stack[-1] == "ovl_fill_super" and "vfs_get_tree" in stack
    module = BUILD / "kernels" / guest.name / "overlay.ko"
    assert recorded.get_binary("[overlay]")["build_id"] == read_build_id(module)
    locations = read_kernel_locations(guest.download(recorded.directory, tmp_path / "copy"), "[overlay]")
    assert locations[read_function_addresses(module)["ovl_fill_super"]] == "ovl_fill_super"


def test_unloaded_module_keeps_its_function_names(guests):
    """The breakpoint is on a function of the kernel image that the module's exit function calls."""
    recorded = guests(min(KERNELS)).record_with_script("""
        address=$(awk '$3 == "unregister_filesystem" { print $1; exit }' /proc/kallsyms)
        until grep -qx 0 /sys/module/overlay/refcnt; do sleep 0.1; done
        $record -e mem:0x$address:x -g -- rmmod overlay || failed=1
        [ -d /sys/module/overlay ] || insmod /overlay.ko
        [ -z "$failed" ]""")
    (stack, count), = recorded.stacks.items()
    assert count == 1 and stack[-1] == "unregister_filesystem" and stack[-2] in ("ovl_exit", "cleanup_module")


def test_kernel_thread_has_a_complete_stack_and_its_own_id(guests):
    """A write to stat_refresh calls the function once for each CPU, in a worker thread."""
    guest = guests(min(KERNELS))
    recorded = guest.record_with_script("""
        address=$(awk '$3 == "refresh_vm_stats" { print $1; exit }' /proc/kallsyms)
        start -e mem:0x$address:x -g --per-thread
        echo 1 > /proc/sys/vm/stat_refresh
        finish""")
    (stack, count), = recorded.stacks.items()
    assert stack[0].startswith("ret_from_fork") and {"kthread", "worker_thread"} < set(stack)
    assert stack[-1] == "refresh_vm_stats"
    assert count == recorded.summary["stacks"]["complete"] == 2
    groups = recorded.read_groups("thread")
    assert sorted(group["name"].split(":")[0] for group in groups) == ["kworker/0", "kworker/1"]
    assert all(group["pid"] == group["tid"] > 2 for group in groups)


def test_kernel_frames_are_kept_where_the_user_address_is_unmapped(host, tmp_path):
    recorded = host.record("-g", "--", build("unmapped_calls.c", tmp_path / "unmapped_calls", "-O2"), 200)
    assert recorded.count_through("exc_page_fault") > 10
    # A sample in user mode at that address has no frame at all, and is lost.
    assert recorded.summary["stacks"]["bad_return_address"] > 0.05 * recorded.summary["samples"]["taken"]


def assert_kernel_is_unnamed(recorded, cause, message):
    count = count_kernel_leaves(recorded)
    assert recorded.summary["samples"]["unnamed_kernel"] == {cause: count} and count > 0
    assert recorded.count_through("[kernel]") == recorded.count_ending_with("[kernel]") == count
    assert f"{count} samples in the kernel have no function, since {message}" in recorded.messages


def test_symbols_are_hidden_exactly_when_kallsyms_hides_them(host):
    """Without CAP_SYSLOG, that depends on kernel.perf_event_paranoid."""
    recorded = host.record_with_script(f"""
        {WITHOUT_CAP_SYSLOG} grep -m 1 ' _stext$' /proc/kallsyms
        {WITHOUT_CAP_SYSLOG} $record -g -- {" ".join(READ_ZEROES)}""")
    if int(recorded.output.split()[0], 16):
        assert recorded.count_through("read_zero") > 0
    else:
        assert_kernel_is_unnamed(recorded, "no_cap_syslog", "its symbols require CAP_SYSLOG")


def test_kptr_restrict_hides_symbols_from_root(guests):
    recorded = guests(min(KERNELS)).record_with_script("""
        restriction=/proc/sys/kernel/kptr_restrict
        previous=$(cat $restriction)
        echo 2 > $restriction
        $record -F 499 --trace 0 -- dd if=/dev/zero of=/dev/null bs=1M count=200 || failed=1
        echo $previous > $restriction
        [ -z "$failed" ]""")
    assert_kernel_is_unnamed(recorded, "kptr_restrict", "kernel.kptr_restrict is 2")
