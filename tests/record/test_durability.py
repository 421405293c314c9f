"""What is on disk after kills, failed writes, power loss and steps of the clock."""
import os

import pytest

from fault_injection import SCENARIOS, FaultInjector
from reports import report, report_json
from runners import quote
from stored_recordings import count_chunks
from support import PROFILER, export_folded, read_build_id, read_summary, record, run


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_random_faults_preserve_published_samples(tmp_path, programs, scenario):
    assert FaultInjector(tmp_path, programs, scenario).run_seeds(range(4)) > 0


def kill_after_checkpoint(host, programs, options, recording, setup=""):
    """Kills the profiler once a checkpoint has the 1,370 samples of a program that has been deleted."""
    result = host.run_script(f"""
        {setup}
        mkdir $cgroup
        cp {programs["paths"]} $work/app
        start {quote(*programs.get_breakpoint_options("paths"))} --cgroup $cgroup --checkpoint 0.1 {options}
        in_cgroup $cgroup sh -c "exec 3< $work/app; rm $work/app; /proc/self/fd/3"
        until {PROFILER} report $output/{recording} --json | grep -q '"total": 1370'; do sleep 0.02; done 2> /dev/null
        until [ -e $output/binaries/{read_build_id(programs["paths"])} ]; do sleep 0.02; done
        finish KILL || flock $output true
    """)
    return result.directory


def test_checkpoints_survive_sigkill(host, programs):
    directory = kill_after_checkpoint(host, programs, "", ".")
    assert sum(count for stack, count in export_folded(directory).items() if stack[-1] == "leaf") == 1370
    record(directory, "--append", *programs.get_breakpoint_options("paths"), "--", programs["paths"])
    assert read_summary(directory)["samples"]["counted"] == 2 * 1370


def test_killed_interval_is_readable_and_finalized_by_next_run(host, programs):
    directory = kill_after_checkpoint(host, programs, "--interval 1h", ".partial-1")
    assert report_json(directory)["total"] == 1370
    record(directory, "--append", "--interval", "1h", *programs.get_breakpoint_options("paths"), "--",
           programs["paths"])
    names = sorted(name for name in os.listdir(directory) if name.startswith((".", "profile-")))
    assert [read_summary(f"{directory}/{name}")["samples"]["counted"] for name in names] == [1370, 1370]


def test_killed_overwrite_is_excluded_from_existing_intervals(host, programs):
    old = quote(*programs.get_breakpoint_options("paths"), "--interval", "1h", "--", programs["paths"], 3)
    directory = kill_after_checkpoint(host, programs, "--overwrite", ".overwrite-2", f"$record {old}")
    assert report_json(directory)["total"] == 3 * 1370 and ".overwrite-2 is not included" in report(directory).stderr


def test_record_works_with_closed_standard_descriptors(host, programs):
    recorded = host.record_with_script(
        f"$record {quote(*programs.get_breakpoint_options('paths'))} -- {programs['paths']} <&- >&- 2>&-")
    assert recorded.sample_count == 1370


def test_jit_symbols_survive_sigkill(host, programs):
    result = host.run_script(f"""
        mkdir $cgroup
        start --cgroup $cgroup --checkpoint 0.1 -e cpu-clock -F 999
        cp {programs["lifecycle"]} $work/
        cd $work
        in_cgroup $cgroup unshare -mpf sh -c 'mount -t tmpfs none /tmp; ./lifecycle jit perf-map'
        timeout 20 sh -c "until {PROFILER} report $output | grep -q 'JS:count down'; do sleep 0.02; done"
        finish KILL || true
    """)
    assert "JS:count down" in report(result.directory).stdout


def test_published_intervals_survive_power_loss(host, programs):
    """Syncing another file commits the journal, and with it every rename, but not the data of other files."""
    result = host.run_script(f"""
        truncate -s 64M $work/disk.img
        mkfs.ext4 -q $work/disk.img
        mkdir $work/disk
        {programs["spin"]} 100000 & background_pids=$!
        unshare -m sh -ec '
            mount --make-rprivate /
            mount -o loop,noauto_da_alloc $0/disk.img $0/disk
            {PROFILER} -o $0/disk/output --pid $1 -F 999 --interval 0.1 --depth 1 &
            until [ $(ls $0/disk/output | grep -c profile-) -ge 3 ]; do sleep 0.02; done 2> /dev/null
            kill -KILL $!
            flock $0/disk/output true
            touch $0/disk/other
            sync $0/disk/other
            cp $0/disk.img $0/crashed.img
            mount -o loop $0/crashed.img $0/disk
            cp -a $0/disk/output $0/output' $work $background_pids
    """)
    names = [name for name in os.listdir(result.directory) if name.startswith("profile-")]
    assert len(names) >= 3 and sum(host.load(f"{result.directory}/{name}").sample_count for name in names) > 0


def test_append_does_not_modify_hard_linked_backup(tmp_path, programs):
    exact = (*programs.get_breakpoint_options("paths"), "--", programs["paths"])
    record(tmp_path / "output", *exact)
    run("cp", "-al", tmp_path / "output", tmp_path / "backup")
    record(tmp_path / "output", "--append", *exact)
    assert [report_json(tmp_path / name)["total"] for name in ("output", "backup")] == [2 * 1370, 1370]
    assert count_chunks(tmp_path / "output") == 1


def test_pruning_uses_write_order_after_clock_steps_back(tmp_path, programs):
    def record_interval(number):
        record(tmp_path, "--append", "--interval", "1h", "--keep", 3, "--label", f"number={number}",
               *programs.get_breakpoint_options("paths"), "--", programs["paths"])
        return sorted(int(read_summary(path)["labels"]["number"]) for path in tmp_path.glob("profile-*"))

    for number in range(3):
        record_interval(number)
        min(tmp_path.glob("profile-*")).rename(tmp_path / f"profile-2999010{9 - number}-000000.000")
    assert record_interval(3) == [1, 2, 3] and record_interval(4) == [2, 3, 4]


@pytest.mark.parametrize("options", ["", "--interval 0.3"])
def test_failure_to_archive_binary_loses_no_samples(host, programs, options):
    result = host.run_script(f"""
        mkdir $work/disk
        (cat {programs["spin"]}; head -c 30M /dev/urandom) > $work/app
        chmod +x $work/app
        unshare -m sh -ec '
            mount --make-rprivate /
            mount -t tmpfs -o size=20m none $0/disk
            {PROFILER} -o $0/disk/output {options} -- sh -c "exec 3< $0/app; rm $0/app; /proc/self/fd/3 700"
            cp -a $0/disk/output $0/output' $work
    """)
    assert "cannot archive app" in result.stderr and "is lost" not in result.stderr
    assert sum(count for stack, count in export_folded(result.directory).items() if "work" in stack) > 1000


def test_continuous_run_summary_covers_all_intervals(tmp_path, programs):
    script = f"""{programs["spin_one"]} 100; until ls {tmp_path} | grep -q profile-; do sleep 0.02; done
                 sleep 0.3; {programs["spin_two"]} 100; {programs["spin"]} 100"""
    (tmp_path / "spin.prof").write_text("mine")
    messages = record(tmp_path, "-e", "cpu-clock", "--interval", 0.2, "--", "sh", "-c", script).stderr
    total = sum(read_summary(path)["samples"]["counted"] for path in tmp_path.glob("profile-*"))
    assert f"{tmp_path}: {total} samples" in messages and read_summary(tmp_path)["samples"]["counted"] == total
    for name, function in ("spin_one", "work_one"), ("spin_two", "work_two"):
        assert f"-fprofile-sample-use={tmp_path}/{name}.prof" in messages
        assert function in (tmp_path / f"{name}.prof").read_text()
    assert (tmp_path / "spin.prof").read_text() == "mine" and "spin.prof exists" in messages
