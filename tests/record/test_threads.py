"""Process and thread IDs, from exact events."""
import pytest

from reports import report, report_groups
from runners import quote
from stored_recordings import read_columns
from support import read_summary, record

MAX_ID_COUNT = 4096


def assert_threads_match_output(recorded):
    expected = sorted(tuple(map(int, line.split())) for line in recorded.output.splitlines())
    groups = recorded.read_groups("thread")
    assert sorted((group["pid"], group["tid"], group["samples"]) for group in groups) == expected
    assert [(group["name"], group["samples"]) for group in groups] == \
        [("threads", 800), *[("threads", 100)] * 7, ("worker", 50)]


def test_each_thread_has_its_exact_count(machine_and_programs):
    machine, programs = machine_and_programs
    recorded = machine.record(*programs.get_breakpoint_options("threads"), "--trace", 0, "--", programs["threads"])
    assert recorded.lost_count == 0
    assert_threads_match_output(recorded)
    assert [(group["name"], group["samples"]) for group in recorded.read_groups("process")] == \
        [("threads", 1500), ("threads", 50)]


def test_ids_are_those_of_the_profilers_pid_namespace(host, programs):
    command = f"unshare -pf --mount-proc $record {quote(*programs.get_breakpoint_options('threads'))} --"
    assert_threads_match_output(host.record_with_script(f"{command} {programs['threads']}"))
    nested = host.record_with_script(f"{command} unshare -pf {programs['threads']}")
    assert {line.split()[0] for line in nested.output.splitlines()} == {"1", "10"}
    parent, child = nested.read_groups("process")
    assert (parent["samples"], child["samples"]) == (1500, 50) and 2 < parent["pid"] < child["pid"] - 8 < 100


@pytest.mark.parametrize("target, option, has_ids", [
    ("--pid $target", "", True), ("--pid $target", "--no-per-thread", False),
    ("--cgroup $cgroup", "", False), ("--cgroup $cgroup", "--per-thread", True)])
def test_default_follows_the_target(host, programs, target, option, has_ids):
    recorded = host.record_with_script(f"""
        mkdir $cgroup
        mkfifo $work/barrier
        sh -c "echo \\$\\$ > $cgroup/cgroup.procs; read line < $work/barrier; exec {programs["paths"]}" &
        target=$!
        start {quote(*programs.get_breakpoint_options("paths"))} {target} {option}
        echo > $work/barrier
        wait $target
        echo $target
        finish
    """)
    assert recorded.sample_count == 1370
    if has_ids:
        assert [(group["pid"], group["tid"]) for group in recorded.read_groups("thread")] == \
            [(int(recorded.output), int(recorded.output))]
    else:
        assert "record with --per-thread" in report(recorded.directory, "--by", "thread", status=1).stderr


@pytest.mark.one_kernel
def test_fork_storm_without_drain_loses_only_ids(machine, programs):
    recorded = machine.record(*programs.get_breakpoint_options("threads"), "--trace", 0, "--map-entries", 16,
                              "--", programs["threads"], "fork", 100, "stop")
    assert (recorded.sample_count, recorded.lost_count) == (100, 0)
    unidentified, *identified = recorded.read_groups("process")
    # The profiler may drain once more before the signal stops it.
    assert unidentified["name"] == "[no ID]" and 16 <= len(identified) == 100 - unidentified["samples"] < 100


def test_appended_fork_storms_keep_bounded_rows(tmp_path, programs):
    for expected_count in 2500, 5000:
        record(tmp_path, "--append", *programs.get_breakpoint_options("threads"), "--trace", 0, "--",
               programs["threads"], "fork", 2500)
        groups = report_groups(tmp_path, "thread")
        assert sum(group["samples"] for group in groups) == read_summary(tmp_path)["samples"]["taken"] == expected_count
    assert sum(group["tid"] is not None for group in groups) == MAX_ID_COUNT
    assert len(read_columns(tmp_path)["[samples]", "pid"]) <= MAX_ID_COUNT + 2


def test_write_backlog_costs_ids_before_samples(host, programs):
    """The IDs give each of the samples a row, which exceeds the 16 MiB that may wait while no checkpoint can be
    written. taskset keeps that limit from growing with the CPUs."""
    recorded = host.record_with_script(f"""
        taskset 1 $record {quote(*programs.get_breakpoint_options("many_stacks"))} --depth 12 --trace 0 \\
            --map-entries 400000 --checkpoint 0.1 -- sh -c "mkdir $output/recording
                for run in \\$(seq 180); do {programs["many_stacks"]} 10 1; done
                rmdir $output/recording"
    """)
    assert "cannot write a checkpoint" in recorded.messages
    samples = recorded.summary["samples"]
    assert samples["taken"] == 180 * 2048 and not samples["lost"].get("write_backlog")
    assert recorded.read_groups("process")[0]["name"] == "[no ID]"
