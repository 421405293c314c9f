"""Exact counts from exact events, on this kernel and on Debian's."""
import pytest

from runners import quote
from support import PROFILER, TOOLS, run


def assert_paths(recorded, times):
    assert recorded.count_ending_with("all_paths", "by_a", "leaf") == 1000 * times
    assert recorded.count_ending_with("all_paths", "by_b", "leaf") == 300 * times
    assert recorded.count_ending_with("all_paths", "by_b", "by_c", "leaf") == 70 * times
    assert recorded.sample_count == 1370 * times and recorded.lost_count == 0


def run_until_sampled(programs, launcher=""):
    """A shell fragment that runs a copy of paths.c, named probe, until a checkpoint has a sample of it."""
    return f"""cp {programs["paths"]} $work/probe
        until {PROFILER} report $output --comm probe > /dev/null 2>&1; do {launcher} $work/probe; sleep 0.1; done"""


def test_breakpoint_gives_exact_count_per_call_path(machine, programs):
    recorded = machine.record(*programs.get_breakpoint_options("paths"), "--", programs["paths"], 4)
    assert_paths(recorded, 4)
    assert recorded.stacks[("main", "all_paths", "by_a", "leaf")] == 1000
    assert recorded.summary["stacks"]["depth"] == recorded.sample_count
    assert recorded.summary["bytes_from_kernel"] < 20_000


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_depth_limits_frame_count(host, programs, depth):
    recorded = host.record(*programs.get_breakpoint_options("paths"), "--depth", depth, "--", programs["paths"])
    assert {len(stack) for stack in recorded.stacks} == {depth}


@pytest.mark.one_kernel
def test_period_samples_every_nth_event(machine, programs):
    event = programs.get_breakpoint_options("paths")[:2]
    recorded = machine.record_with_script(f"taskset 1 $record {quote(*event)} -c 7 -- {programs['paths']}")
    assert recorded.sample_count == 1370 // 7


@pytest.mark.one_kernel
def test_only_descendants_of_command_are_sampled(machine, programs):
    paths = programs["paths"]
    recorded = machine.record_with_script(f"""
        while true; do {paths}; done & background_pids=$!
        $record {quote(*programs.get_breakpoint_options("paths"))} -g -- \\
            sh -c '{paths}; (sh -c "{paths}; {paths}"); exec {paths}'
    """)
    assert recorded.count_ending_with("leaf") == recorded.sample_count == 4 * 1370


def test_pid_option_samples_listed_processes_and_new_children(machine, programs):
    paths = programs["paths"]
    recorded = machine.record_with_script(f"""
        {paths} 1
        mkfifo $work/first $work/second
        sh -c "read word < $work/first; {paths} 2; true" & first=$!
        sh -c "read word < $work/second; exec {paths}" & second=$!
        background_pids="$first $second"
        start {quote(*programs.get_breakpoint_options("paths"))} --pid $first,$second
        {paths}
        echo > $work/first
        wait $first
        echo > $work/second
        await
    """)
    assert recorded.count_ending_with("leaf") == recorded.sample_count == 3 * 1370


def test_cgroup_target_includes_descendants_and_ends_when_removed(machine, programs):
    paths = programs["paths"]
    recorded = machine.record_with_script(f"""
        mkdir $cgroup
        start {quote(*programs.get_breakpoint_options("paths"))} --cgroup ${{cgroup#$cgroups/}}
        {paths}
        in_cgroup $cgroup {paths}
        sleep 0.6
        mkdir -p $cgroup/new/deeper
        in_cgroup $cgroup/new/deeper {paths} 2
        rmdir $cgroup/new/deeper $cgroup/new $cgroup
        await
        echo ${{cgroup#$cgroups}}
    """)
    cgroup = recorded.output.strip()
    assert recorded.summary["cgroups"] == {cgroup: 1370, f"{cgroup}/new/deeper": 2 * 1370}
    assert recorded.summary["commands"] == {"paths": 3 * 1370}


def test_command_is_sampled_after_leaving_its_cgroup(machine, programs):
    recorded = machine.record_with_script(f"""
        mkdir $cgroup
        export cgroup work output
        $record {quote(*programs.get_breakpoint_options("paths"))} --checkpoint 0.1 -- sh -c '
            echo $$ > $cgroup/cgroup.procs
            {run_until_sampled(programs)}
            exec {programs["paths"]}'
    """)
    assert recorded.summary["commands"]["paths"] == 1370


def test_system_wide_mode_gives_exact_count(guest, programs):
    recorded = guest.record_with_script(f"""
        start {quote(*programs.get_breakpoint_options("paths"))} -g
        {programs["paths"]}
        finish
    """)
    assert recorded.summary["commands"]["paths"] == recorded.count_ending_with("leaf") == 1370


@pytest.mark.one_kernel
def test_system_wide_mode_samples_all_processes_except_idle(guest, programs):
    """Stacks have callers only once the unwind tables are loaded, which takes seconds on a busy machine."""
    recorded = guest.record_with_script(f"""
        {programs["spin_one"]} 100000 & background_pids=$!
        wait_for_cpu_time $background_pids 50
        kill -STOP $background_pids
        start -F 199 -g --trace 0 --checkpoint 0.5
        kill -CONT $background_pids
        {programs["spin_two"]} 100000 & background_pids="$background_pids $!"
        renice -n 19 -p $background_pids
        wait_for_cpu_time $! 500
        wait_for_samples 51 'main;work_two;burn ' --comm spin_two
        wait_for_samples 51 'main;work_one;burn ' --comm spin_one
        kill -STOP $background_pids
        finish
    """)
    assert recorded.count_ending_with("main", "work_one", "burn") > 50
    assert recorded.count_ending_with("main", "work_two", "burn") > 50
    assert "spin_one.prof" == recorded.get_binary("spin_one")["profile"]
    assert not any(command.startswith("swapper") for command in recorded.summary["commands"])


@pytest.mark.one_kernel
def test_system_wide_mode_is_limited_to_pid_namespace(guest, programs):
    recorded = guest.record_with_script(f"""
        {programs["spin_one"]} 100000 & background_pids=$!
        unshare -pf --mount-proc sh -c "{programs["spin_two"]} 100000 & exec $record -F 499 --checkpoint 0.2" &
        profiler=$!
        wait_for_samples 51 work_two
        kill -TERM $(cat /proc/$profiler/task/$profiler/children)
        wait $profiler
    """)
    assert recorded.count_through("work_two") > 50 and recorded.count_through("work_one") == 0


@pytest.mark.one_kernel
def test_command_in_nested_pid_namespace_is_sampled(machine, programs):
    options = quote(*programs.get_breakpoint_options("paths"))
    recorded = machine.record_with_script(
        f"unshare -pf --mount-proc $record {options} -- unshare -pf {programs['paths']}")
    assert recorded.count_ending_with("leaf") == 1370


def test_concurrent_drain_accounts_for_every_sample(machine, programs):
    """The maps are small enough to be drained many times, and every stack differs from all others."""
    recorded = machine.record(*programs.get_breakpoint_options("many_stacks"), "-g", "--map-entries", 4096, "--trace",
                              0, "--", programs["many_stacks"], 12, 2)
    assert recorded.sample_count + recorded.lost_count == 4096 * 4
    assert recorded.summary["samples"]["lost"]["map_full"] == recorded.lost_count
    assert max(recorded.stacks.values()) == 4
    assert recorded.sample_count > 4096 and len(recorded.stacks) >= 4096 - recorded.lost_count // 4


def test_flush_delivers_ring_buffer_events_behind_uncommitted_one():
    assert run(TOOLS / "flush_ring_events", TOOLS / "slow_ring_event.bpf.o").stdout == "2\n"


@pytest.mark.one_kernel
def test_default_map_size_holds_thousands_of_stacks(machine, programs):
    recorded = machine.record(*programs.get_breakpoint_options("many_stacks"), "-g", "--", programs["many_stacks"], 12,
                              1)
    assert len(recorded.stacks) == 4096 and set(recorded.stacks.values()) == {2}


@pytest.mark.one_kernel
def test_samples_lost_to_full_map_are_counted_and_reported(machine, programs):
    recorded = machine.record(*programs.get_breakpoint_options("many_stacks"), "-g", "--map-entries", 8,
                              "--", programs["many_stacks"], 10, 1)
    assert recorded.summary["samples"]["taken"] == 2048
    assert recorded.summary["samples"]["lost"]["map_full"] == recorded.lost_count > 0
    assert f"{recorded.lost_count} samples were lost to a full map" in recorded.messages
    assert max(recorded.stacks.values()) <= 2


@pytest.mark.one_kernel
def test_different_events_are_counted_separately(machine, programs):
    event = programs.get_breakpoint_options("paths")[1]
    recorded = machine.record("-e", event, "-e", "page-faults", "-c", 1, "--", programs["paths"])
    assert recorded.summary["events"][event] == 1370 == sum(recorded.stacks.values())
    assert 20 < recorded.summary["events"]["page-faults"] < 500
    assert recorded.get_binary("paths")["profile"] is None and "event" in recorded.get_binary("paths")["problem"]


def test_leaf_only_mode_symbolizes_leaf(machine, programs):
    """It runs long enough to dwarf its start-up, which is slow under emulation."""
    recorded = machine.record("--leaf-only", "--", programs["spin"], 1500)
    assert recorded.stacks[("work", "burn")] > 0.7 * recorded.sample_count > 0
    assert recorded.summary["stacks"]["leaf_only"] > 0.9 * recorded.sample_count


@pytest.mark.one_kernel
def test_offline_cpu_is_sampled_once_online(guest, programs):
    recorded = guest.record_with_script(f"""
        mkdir $cgroup
        echo 0 > /sys/devices/system/cpu/cpu1/online
        start {quote(*programs.get_breakpoint_options("paths"))} --cgroup $cgroup --checkpoint 0.1
        in_cgroup $cgroup {programs["paths"]}
        echo 1 > /sys/devices/system/cpu/cpu1/online
        {run_until_sampled(programs, "in_cgroup $cgroup taskset 2")}
        in_cgroup $cgroup taskset 2 {programs["paths"]}
        finish
    """)
    assert recorded.summary["commands"]["paths"] == 2 * 1370 and "CPUs came or went" in recorded.messages


def test_cpu_hotplugged_between_polls_is_sampled_again(guest, programs):
    recorded = guest.record_with_script(f"""
        mkdir $cgroup
        start {quote(*programs.get_breakpoint_options("paths"))} --cgroup $cgroup --checkpoint 0.1
        kill -STOP $profiler
        echo 0 > /sys/devices/system/cpu/cpu1/online
        echo 1 > /sys/devices/system/cpu/cpu1/online
        kill -CONT $profiler
        {run_until_sampled(programs, "in_cgroup $cgroup taskset 2")}
        in_cgroup $cgroup taskset 2 {programs["paths"]}
        finish
    """)
    assert recorded.summary["commands"]["paths"] == 1370 and "CPUs came or went" in recorded.messages


def test_frequency_is_clamped_to_kernel_limit_and_throttling_is_reported(guest, programs):
    limit = "/proc/sys/kernel/perf_event_max_sample_rate"
    recorded = guest.record_with_script(f"""
        old=$(cat {limit})
        echo 250 > {limit}
        $record -F 5000 -- {programs["spin"]} 1000 || true
        echo $old > {limit}
    """)
    assert "at 250 Hz" in recorded.messages and recorded.sample_count < 400
    assert recorded.summary["sampling"]["throttled"] > 0 and "throttled" in recorded.messages


@pytest.mark.one_kernel
def test_default_frequency_has_headroom_below_kernel_limit(guest, programs):
    limit = "/proc/sys/kernel/perf_event_max_sample_rate"
    recorded = guest.record_with_script(f"""
        old=$(cat {limit})
        echo 500 > {limit}
        $record -- {programs["spin"]} 1000 || true
        echo $old > {limit}
    """)
    assert recorded.sample_count / recorded.summary["cpu_time"] == pytest.approx(250, rel=0.02)
    assert recorded.sample_count < 350 and "limit" not in recorded.messages


def test_branches_event_with_period_1_is_rejected(host):
    assert "larger --period" in host.run_script("$record -e branches -c 1 -- true", status=2).stderr


def test_branches_is_sampled_beside_timer_with_pmu(host, programs):
    if host.run_script(f"$record -e branches -- {programs['spin']} 500", status=None).returncode:
        pytest.skip("this machine has no PMU that counts branches")
    recorded = host.record("--", programs["spin"], 500)
    assert recorded.summary["event"] == "cpu-clock" and recorded.summary["events"]["branches"] > 20
    assert recorded.get_binary("spin")["profile"] == "spin.prof"


def test_branch_event_gets_two_frames_and_no_traces(machine, programs):
    event = programs.get_breakpoint_options("paths")[1]
    recorded = machine.record("--branch-event", event, "-g", "--", programs["paths"], 4)
    assert list(recorded.summary["events"]) == ["cpu-clock", event] and recorded.summary["event"] == "cpu-clock"
    assert recorded.summary["traces"]["count"] <= recorded.summary["events"]["cpu-clock"] < 5480
    stacks = machine.load(recorded.directory, "", "--event", event).stacks
    assert stacks == {("by_a", "leaf"): 4000, ("by_b", "leaf"): 1200, ("by_c", "leaf"): 280}


@pytest.mark.parametrize("options, message", [("--branch-event page-faults", "cannot count branches"),
                                              ("--branch-event none -e cycles", "exclude each other")])
def test_invalid_branch_event_is_rejected(host, options, message):
    assert message in host.run_script(f"$record {options} -- true", status=2).stderr


@pytest.mark.one_kernel
def test_decrease_of_kernel_rate_limit_is_reported(guest, programs):
    limit = "/proc/sys/kernel/perf_event_max_sample_rate"
    recorded = guest.record_with_script(f"""
        old=$(cat {limit})
        $record -- sh -c "{programs["spin"]} 50; echo $((old - 1000)) > {limit}" || true
        echo $old > {limit}
    """)
    assert "1000 Hz were taken off kernel.perf_event_max_sample_rate" in recorded.messages


@pytest.mark.one_kernel
def test_without_pmu_only_timer_is_default_and_explicit_event_fails(guest, programs):
    assert list(guest.record("--", programs["spin"], 200).summary["events"]) == ["cpu-clock"]
    refused = guest.run_shell(f"{PROFILER} -e branches -o /tmp/never -- true", status=1)
    assert refused.stderr == "bpfsampleprof: event branches is not supported on this machine; " \
                             "cpu-clock works everywhere\n"
