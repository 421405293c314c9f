"""Processes and files that change during a recording. A sample may be unsymbolized, but never misattributed."""
import re
import shutil

import pytest

from sample_programs import COLLIDING_BUILD_ID, assert_separate_profiles
from support import PROFILER, PROFILING_FLAGS, build, export_folded, read_build_id, read_summary, record, run
from synthetic_recordings import export


def assert_libraries_are_distinguished(recorded):
    assert recorded.count_ending_with("call_first", "call_library", "first", "burn") > 20
    assert recorded.count_ending_with("call_second", "call_library", "second", "burn") > 20
    assert not any({"call_first", "second"} <= set(stack) or {"call_second", "first"} <= set(stack)
                   for stack in recorded.stacks)


@pytest.mark.one_kernel
def test_libraries_loaded_at_same_address_are_distinguished(machine, programs):
    assert_libraries_are_distinguished(
        machine.record("--", programs["lifecycle"], "swap", programs["libfirst.so"], programs["libsecond.so"]))


def test_concurrent_remapping_is_attributed_correctly(machine, programs):
    recorded = machine.record("--", programs["lifecycle"], "churn", programs["libfirst.so"], programs["libsecond.so"])
    assert_libraries_are_distinguished(recorded)
    assert recorded.lost_count < 0.02 * recorded.sample_count
    assert "[anonymous]" not in [binary["name"] for binary in recorded.summary["binaries"]]


def test_threads_are_unwound_after_main_thread_exits(machine, programs):
    recorded = machine.record("-g", "--", programs["lifecycle"], "orphan", programs["libfirst.so"])
    assert recorded.count_ending_with("outlive_main", "call_first", "call_library", "first", "burn") > 50


def test_short_processes_are_symbolized_and_merged(host, programs):
    recorded = host.record("--", "sh", "-c", f"for i in $(seq 200); do {programs['spin']} 5; done")
    assert recorded.count_through("work") > 0.8 * 200 * 10
    assert recorded.get_binary("spin")["profile"] == "spin.prof"


def test_file_of_exited_process_is_found_unless_replaced(host, programs):
    recorded = host.record_with_script(f"""
        cp {programs["spin"]} $work/early
        cp {programs["spin_one"]} $work/late
        cp {programs["spin_two"]} $work/replaced
        mkdir $cgroup
        start --cgroup $cgroup -F 1999
        in_cgroup $cgroup $work/early 200
        kill -STOP $profiler
        in_cgroup $cgroup $work/late 100
        in_cgroup $cgroup $work/replaced 100
        cp $work/early $work/new && mv $work/new $work/replaced
        kill -CONT $profiler
        finish
    """)
    assert recorded.get_binary("late")["profile"] == "late.prof"
    assert not recorded.get_binary("replaced")["profile"]
    assert "the sampled process ended" in recorded.messages


def make_replacement_script(programs, install, remove):
    """A script that runs two different programs under one path."""
    steps = (f"{install} {programs[name]} $work/app; $work/app 500; {remove}" for name in ("spin_one", "spin_two"))
    return f"""$record -- sh -c "{'; '.join(steps)}" """


def assert_both_builds_are_archived(machine, programs, script):
    recorded = machine.record_with_script(script)
    builds = {binary["build_id"]: binary for binary in recorded.summary["binaries"] if binary["name"] == "app"}
    assert len(builds) == 2
    for name, function in [("spin_one", "work_one"), ("spin_two", "work_two")]:
        binary = builds[read_build_id(programs[name])]
        assert recorded.count_through(function) > 20
        assert binary["profile"] == f"app.{binary['build_id'][:8]}.prof"
        again = machine.run_shell(f"{PROFILER} export {recorded.directory} --format llvm --binary app; "
                                  f"cat {recorded.directory}/{binary['profile']}").stdout
        assert re.findall(r"^work_\w+", again, re.M) == [function]


def test_deleted_binaries_with_reused_inode_are_distinguished(machine, programs):
    assert_both_builds_are_archived(machine, programs, make_replacement_script(programs, "cp", "rm $work/app"))


def test_binary_overwritten_in_place_keeps_both_builds(machine, programs):
    assert_both_builds_are_archived(machine, programs, make_replacement_script(programs, "cp", "true"))


def test_preloaded_binary_overwritten_in_place_keeps_profile(host, programs):
    recorded = host.record_with_script(f"""
        cp {programs["spin_one"]} $work/app
        $work/app 100000 & app=$!
        sleep 100 & background_pids="$app $!"
        start -F 999 --pid $app,$!
        wait_for_cpu_time $app 100
        kill $app
        wait $app || cp {programs["spin_two"]} $work/app
        finish
    """)
    assert recorded.count_through("work_one") > 0 and recorded.get_binary("app")["profile"] == "app.prof"


def test_overwritten_binary_without_copy_gets_no_wrong_symbols(host, programs):
    recorded = host.record_with_script(f"""
        cp {programs["spin_one"]} $work/app
        truncate -s 20M $work/app
        $record -- sh -c "$work/app 200; cp {programs["spin_two"]} $work/app"
    """)
    assert recorded.get_binary("app")["samples"] > 300 and recorded.get_binary("app")["profile"] is None
    assert recorded.count_through("work_two") == 0


def test_corrupt_executable_does_not_affect_other_profiles(host, programs):
    """It still runs, as only its section headers and all that follows its code are garbage."""
    recorded = host.record_with_script(f"""
        head -c 16000 {programs["spin"]} > $work/corrupt
        yes | head -c 100000 >> $work/corrupt
        chmod +x $work/corrupt
        $record -- sh -c "$work/corrupt 100; {programs["spin_one"]} 100"
    """)
    assert recorded.get_binary("corrupt")["samples"] > 100 and recorded.get_binary("corrupt")["profile"] is None
    assert recorded.get_binary("spin_one")["profile"] == "spin_one.prof"


@pytest.mark.one_kernel
def test_reused_pid_is_not_sampled(guest, programs):
    recorded = guest.record_with_script(f"""
        mkfifo $work/go
        sh -c "read word < $work/go; {programs["spin_one"]} 500 & echo \\$! > $work/id; wait; sleep 100" &
        background_pids=$!
        start -F 499 --pid $background_pids
        echo > $work/go
        until [ -s $work/id ] && ! kill -0 $(cat $work/id) 2> /dev/null; do sleep 0.1; done
        sleep 0.2
        id=$(cat $work/id)
        echo $((id - 1)) > /proc/sys/kernel/ns_last_pid
        {programs["spin_two"]} 200 &
        [ $! = $id ]
        wait $!
        finish
    """)
    assert recorded.count_through("work_one") > 20 and recorded.count_through("work_two") == 0


@pytest.mark.one_kernel
def test_recording_ends_when_target_is_killed(machine, programs):
    recorded = machine.record_with_script(f"""
        {programs["spin"]} 100000 & background_pids=$!
        start -F 499 --checkpoint 0.1 --pid $background_pids
        wait_for_samples 21 work
        kill -KILL $background_pids
        await
    """)
    assert recorded.count_through("work") > 20


def test_jit_code_is_counted(host, programs):
    recorded = host.record("-g", "--", programs["lifecycle"], "jit")
    assert recorded.get_binary("[anonymous]")["samples"] > 0.9 * recorded.sample_count
    assert recorded.count_through("run_jit_code") > 0.9 * recorded.sample_count


@pytest.mark.one_kernel
def test_jit_code_in_container_is_symbolized_from_perf_map(machine, programs):
    recorded = machine.record_with_script(f"""
        cp {programs["lifecycle"]} $work/
        cd $work
        $record -g -- unshare -mpf sh -c 'mount -t tmpfs none /tmp; ./lifecycle jit perf-map'
    """)
    named = sum(count for stack, count in recorded.stacks.items() if ";run_jit_code;JS:count down" in ";".join(stack))
    assert named >= 0.9 * recorded.get_binary("[anonymous]")["samples"] > 20
    assert recorded.count_through("replaced") == 0


def test_unwind_tables_are_evicted_when_memory_is_full(host, tmp_path):
    """Each program's unwind table takes most of the memory, so the second has none until the first's goes."""
    for name in ("one", "two"):
        padding = tmp_path / f"{name}.s"
        padding.write_text('.section .note.GNU-stack,""\n.text\n.rept 50000\n.cfi_startproc\npush %rax\n'
                           ".cfi_adjust_cfa_offset 8\npop %rax\n.cfi_adjust_cfa_offset -8\npush %rax\n"
                           ".cfi_adjust_cfa_offset 8\nret\n.cfi_endproc\n.endr\n")
        build("spin.c", tmp_path / name, *PROFILING_FLAGS, padding, f"-DWORK={name}")
    recorded = host.record("--table-memory", 1, "-F", 499, "--", "sh", "-c", f"{tmp_path}/one 300; {tmp_path}/two 4000")
    assert recorded.count_ending_with("main", "one", "burn") > 0
    assert recorded.summary["stacks"]["table_memory_full"] > 0 and "--table-memory" in recorded.messages
    assert recorded.count_ending_with("main", "two", "burn") > 100


def test_patchelf_copy_has_own_segments_and_shares_profile(tmp_path, programs):
    patched = shutil.copy(programs["paths"], tmp_path / "paths")
    run("patchelf", "--set-rpath", "/" + "x" * 9000, patched)
    script = f"{programs['paths']}; {patched}"
    record(tmp_path / "both", "-g", *programs.get_breakpoint_options("paths"), "--", "sh", "-c", script)
    stacks = export_folded(tmp_path / "both")
    assert {stack[-1] for stack in stacks} == {"leaf"} and sum(stacks.values()) == 2 * 1370
    assert [binary["name"] for binary in read_summary(tmp_path / "both")["binaries"]].count("paths") == 1


def count_through(directory, name):
    return sum(count for stack, count in export_folded(directory).items() if name in stack)


@pytest.mark.parametrize("options", [[], ["--interval", "0.2"]], ids=["single", "intervals"])
def test_deleted_programs_with_colliding_build_id_are_distinguished(tmp_path, colliding_builds, options):
    script = "; sleep 0.5; ".join(f"cp {program} app; exec 3< app; rm app; /proc/self/fd/3 200"
                                  for program in colliding_builds)
    record("output", *options, "-e", "cpu-clock", "--", "sh", "-c", script, cwd=tmp_path)
    output = tmp_path / "output"
    assert min(count_through(output, "first"), count_through(output, "second")) > 200
    assert {binary["build_id"] for binary in read_summary(output)["binaries"]
            if binary["name"] == "app"} == {COLLIDING_BUILD_ID}
    for path in output.glob("*.prof"):
        path.unlink()
    export(output, "llvm")
    assert_separate_profiles(output)
    run(PROFILER, "merge", output, "-o", tmp_path / "sum")
    assert_separate_profiles(tmp_path / "sum")
