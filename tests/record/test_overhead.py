"""The overhead budget, thinning, and the changes of periods."""
import json
import re

import pytest

from stored_recordings import read_columns
from support import build, get_breakpoint_options


@pytest.fixture(scope="module")
def periodic(public_directory):
    return build("periodic.c", public_directory / "periodic", "-no-pie")


def record_periodic(host, command, options):
    """The output is the nanoseconds of CPU time that `command` used while it was sampled."""
    return host.record_with_script(f"""
        taskset 1 {command} & background_pids=$!
        start --pid $background_pids {options}
        read before rest < /proc/$background_pids/schedstat
        wait_for_cpu_time $background_pids 2000
        kill -STOP $background_pids
        finish
        read after rest < /proc/$background_pids/schedstat
        echo $((after - before))
    """)


def get_first_quarter_share(recorded):
    return recorded.count_through("first_quarter") / sum(recorded.stacks.values())


def test_loop_with_sampling_period_shows_true_share(host, periodic):
    recorded = record_periodic(host, f"{periodic} 1000 0", "-e cpu-clock -F 1000")
    assert get_first_quarter_share(recorded) == pytest.approx(0.25, abs=0.07)
    assert recorded.summary["sampling"]["thinned"] == 0
    assert recorded.sample_count == pytest.approx(int(recorded.output) / 1e6, rel=0.15)


def test_thinning_keeps_budget_and_weights_with_deep_stacks(host, periodic):
    recorded = record_periodic(host, f"{periodic} 200000 1000", "--branch-event none -g --overhead 5")
    sampling = recorded.summary["sampling"]
    assert 1.5 < sampling["overhead_percent"] <= 5 and sampling["thinned"] > 0
    printed_percent = float(re.search(r"slowed the target by (.*)%", recorded.messages)[1])
    assert printed_percent == pytest.approx(sampling["overhead_percent"], abs=0.006)
    assert get_first_quarter_share(recorded) == pytest.approx(0.25, abs=0.09)
    # The weights of the samples that were kept add up to the time of all samples.
    assert recorded.summary["cpu_time"] == pytest.approx(sampling["target_nanoseconds"] / 1e9, rel=0.15)
    assert recorded.summary["cpu_time"] == pytest.approx(int(recorded.output) / 1e9, rel=0.25)


def test_given_frequency_is_obeyed_and_only_traces_are_thinned(machine, programs):
    recorded = machine.record("-e", "cpu-clock", "-F", 999, "--overhead", 0.01, "--", programs["spin"], 800)
    assert recorded.summary["sampling"]["thinned"] == 0 and recorded.sample_count > 100
    assert "too much for --overhead 0.01; almost none will have a trace" in recorded.messages
    assert recorded.summary["traces"]["skipped"] > 5 * recorded.summary["traces"]["count"]


def test_given_frequency_and_trace_length_are_obeyed(host, programs):
    recorded = host.record("-e", "cpu-clock", "-F", 999, "--trace", 8, "--overhead", 0.01, "--", programs["spin"], 800)
    assert recorded.summary["sampling"]["thinned"] == recorded.summary["traces"]["skipped"] == 0
    assert recorded.summary["traces"]["count"] > 100


def test_live_target_has_default_budget(host, programs):
    recorded = record_periodic(host, f"{programs['spin']} 100000", "")
    assert 0.05 < recorded.summary["sampling"]["overhead_percent"] <= 0.5
    assert recorded.summary["traces"]["mean_length"] > 24


def test_frequency_too_high_for_default_budget_keeps_all_traces(host, programs):
    recorded = host.record_with_script(f"""
        {programs["spin"]} 100000 & background_pids=$!
        $record --pid $background_pids -F 1999 -d 0.5
    """)
    assert recorded.summary["traces"]["skipped"] == 0 < recorded.summary["traces"]["count"]


@pytest.mark.parametrize("options, is_widened", [("-F 19", True), ("-F 9999 --overhead 0.5", False)])
def test_frequent_context_switches_end_cgroup_scoping_if_others_stay_within_budget(host, options, is_widened):
    """The first case also shows that a low frequency leaves the default budget in force."""
    result = host.run_script(f"""
        mkdir $cgroup
        start --cgroup $cgroup --branch-event none {options}
        in_cgroup $cgroup /usr/bin/python3 -Sc 'import time
while time.process_time() < 0.2: sum(range(1000)), time.sleep(0.0001)
time.sleep(0.6)'
        finish || true
        cat $output/summary.json
    """)
    assert json.loads(result.stdout)["sampling"].get("scope_widened", 0) == is_widened


def test_frequent_branch_event_gets_longer_period_and_keeps_weights(host, periodic):
    """The breakpoint is hit once in 200 microseconds, which is about 20 times the rate of the timer."""
    event = get_breakpoint_options(periodic, "first_quarter")[1]
    recorded = record_periodic(host, f"{periodic} 200 0", f"--branch-event {event} --overhead 2")
    hit_count = int(recorded.output) / 200e3
    assert recorded.summary["events"][event] + recorded.summary["sampling"]["thinned"] < 0.6 * hit_count
    columns = read_columns(recorded.directory)
    rows = zip(columns["[samples]", "event"], columns["[samples]", "weight.period"])
    assert sum(int(period) for index, period in rows if index == "1") == pytest.approx(hit_count, rel=0.3)


@pytest.mark.parametrize("value", ["0", "101", "-1", "half"])
def test_invalid_overhead_is_rejected(host, value):
    assert "--overhead takes" in host.run_script(f"$record --overhead {value} -- true", status=2).stderr
