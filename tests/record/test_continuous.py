"""Continuous mode."""
import pytest

from runners import quote
from support import PROFILER, read_build_id


def load_intervals(machine, result):
    names = machine.run_shell(f"ls -A {result.directory}").stdout.split()
    assert not [name for name in names if name.startswith(".")]
    return [machine.load(f"{result.directory}/{name}") for name in sorted(names) if name.startswith("profile-")]


@pytest.mark.one_kernel
def test_intervals_count_each_sample_once_and_sigterm_flushes_last(machine, programs):
    result = machine.run_script(f"""
        mkdir $cgroup
        start {quote(*programs.get_breakpoint_options("paths"))} --cgroup $cgroup --interval 0.1
        runs=0
        while [ $(ls $output | grep -c profile-) -lt 4 ]; do
            in_cgroup $cgroup {programs["paths"]} 2
            runs=$((runs + 1))
        done
        finish TERM
        echo $runs
    """)
    parts = load_intervals(machine, result)
    assert sum(part.sample_count > 0 for part in parts) >= 3
    assert sum(part.count_ending_with("leaf") for part in parts) == int(result.stdout) * 2 * 1370
    assert sum(part.summary["samples"]["taken"] for part in parts) == int(result.stdout) * 2 * 1370


def test_keep_append_and_overwrite_leave_expected_intervals(host, programs):
    result = host.run_script(f"""
        cp {programs["spin_one"]} $work/app
        $work/app 100000 & background_pids=$!
        until grep -q app /proc/$background_pids/comm; do sleep 0.01; done
        rm $work/app
        count() {{ ls $output | grep -c profile-; }}
        record_one_interval() {{ $record --interval 1h "$@" -- /proc/$background_pids/exe 50; }}
        start --pid $background_pids --interval 0.2 --keep 3
        until [ $(grep -c profile- $work/log) -ge 5 ]; do sleep 0.02; done
        finish
        count
        record_one_interval 2> /dev/null || echo refused
        record_one_interval --append
        count
        record_one_interval --overwrite
        count
        record_one_interval --append
    """)
    assert result.stdout.split() == ["3", "refused", "4", "1"]
    parts = load_intervals(host, result)
    assert [part.get_binary("app")["profile"] for part in parts] == ["app.prof"] * 2
    copies = host.run_shell(f"find {result.directory} -name {parts[0].get_binary('app')['build_id']} -printf '%i\\n'")
    assert len(set(copies.stdout.split())) == 1
    host.run_shell(
        f"cp -r {parts[0].directory} {result.directory}.copy; {PROFILER} export {result.directory}.copy --format llvm")


def test_archived_binary_is_pruned_with_last_interval_using_it(host, programs):
    result = host.run_script(f"""
        cp {programs["spin_one"]} $work/app
        mkdir $cgroup
        start --cgroup $cgroup --interval 0.2 --keep 1
        in_cgroup $cgroup $work/app 100000 & background_pids=$!
        until grep -q app $output/*/summary.json; do sleep 0.02; done 2> /dev/null
        rm $work/app
        until [ -e $output/binaries/{read_build_id(programs["spin_one"])} ]; do sleep 0.02; done
        echo 1 > $cgroup/cgroup.kill
        wait $background_pids || true
        # The interval in progress may have samples of the process, and so may one that is still being written.
        interval_count=$(grep -c profile- $work/log)
        until [ $(grep -c profile- $work/log) -ge $((interval_count + 3)) ]; do sleep 0.02; done
        finish
        find $output -name {read_build_id(programs["spin_one"])}
    """)
    assert result.stdout == ""


@pytest.mark.one_kernel
def test_append_after_sigkill_cleans_up_stale_state(machine, programs):
    result = machine.run_script(f"""
        $record --interval 0.2 -F 499 -- sh -c "echo \\$\\$ > $work/id; exec {programs["spin"]} 100000" & profiler=$!
        until ls $output | grep -q profile-; do sleep 0.05; done 2> /dev/null
        left=$cgroups$(sed -n 's/^0:://p' /proc/$(cat $work/id)/cgroup)
        kill -KILL $profiler $(cat $work/id)
        while [ -n "$(cat $left/cgroup.procs)" ]; do sleep 0.05; done
        sleep 0.5
        mkdir -p $output/.partial/binaries
        touch $output/.partial/recording.partial
        $record --interval 10 --append -- {programs["spin"]} 100
        [ ! -d $left ]
    """)
    assert len(load_intervals(machine, result)) >= 2


def test_full_disk_loses_only_affected_intervals(host, programs):
    result = host.run_script(f"""
        mkdir $work/disk
        {programs["spin"]} 100000 & background_pids=$!
        unshare -m sh -ec '
            mount --make-rprivate /
            mount -t tmpfs -o size=1m none $0/disk
            count() {{ ls $0/disk/output | grep -c profile- || true; }}
            {PROFILER} -o $0/disk/output --pid $1 -F 499 --interval 0.2 2> $0/log &
            until [ $(count) -ge 1 ]; do sleep 0.05; done 2> /dev/null
            until grep -q "is lost" $0/log; do cat /dev/zero >> $0/disk/filler || sleep 0.05; done 2> /dev/null
            before=$(count)
            rm $0/disk/filler
            until [ $(count) -ge $((before + 2)) ]; do sleep 0.05; done
            kill -TERM $!
            wait $! || echo $?
            cp -a $0/disk/output $0/output' $work $background_pids
        cat $work/log >&2
    """)
    assert result.stdout == "1\n" and "No space left on device" in result.stderr
    assert len(load_intervals(host, result)) >= 3
