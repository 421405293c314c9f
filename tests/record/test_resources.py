"""What the profiler takes of the host: descriptors, disk space and memory; and whose its copies are."""
import os
import shutil
from pathlib import Path

import pytest

from many_binaries import make_distinct_programs
from reports import report_json
from stored_recordings import count_chunks
from support import NOBODY, PROFILER, SUDO_ENVIRONMENT, export_folded, read_build_id, read_summary, record, run


def test_commands_handle_more_binaries_than_descriptor_limit(tmp_path):
    """A stalled virtual CPU can leave one short run without samples, so each program runs twice. The files are removed
    once the profiler's threads hold a descriptor of each."""
    count = 200
    make_distinct_programs(tmp_path / "bin", count)
    limited = ("prlimit", "--nofile=96", PROFILER)
    script = f"""
        for app in bin/* bin/*; do $app 3; done
        for attempt in $(seq 300); do
            [ $(ls -l /proc/$PPID/task/*/fd | grep -o 'bin/app[0-9]*$' | sort -u | wc -l) -lt {count} ] || break
            sleep 0.1
        done
        rm -r bin"""
    run(*limited, "-o", "output", "-e", "cpu-clock", "--", "sh", "-c", script, cwd=tmp_path)
    run(*limited, "merge", "output", "-o", "sum", cwd=tmp_path)
    for path in (tmp_path / "sum").glob("*.prof"):
        path.unlink()
    run(*limited, "export", "sum", "--format", "llvm", cwd=tmp_path)
    assert [len(list((tmp_path / name).glob("app*.prof"))) for name in ("output", "sum")] == [count, count]


def test_copies_of_new_programs_are_bounded_and_prioritize_sampled_ones(host, programs, tmp_path):
    make_distinct_programs(tmp_path / "bin", 20)
    padding = os.urandom(7 << 20)
    for path in (tmp_path / "bin").iterdir():
        path.write_bytes(path.read_bytes() + padding)
    result = host.run_script(f"""
        mkdir $cgroup $work/disk
        cd {tmp_path}/bin
        export record cgroup work
        unshare -m sh -ec '
            mount --make-rprivate /
            mount -t tmpfs none $work/disk
            join() {{ sh -c "echo \\$\\$ > $cgroup/cgroup.procs && exec $*"; }}
            wait_for_workers() {{ sleep 0.1; while grep -q . /proc/$!/task/$!/children; do sleep 0.1; done; }}
            {PROFILER} -o $work/disk/output --cgroup $cgroup -e cpu-clock -F 49 2> $work/log &
            until grep -q "sampling has started" $work/log; do sleep 0.02; done
            join ./app0 200
            for number in $(seq 18); do join ./app$number 0; done
            wait_for_workers
            join ./app19 500
            wait_for_workers
            df --output=used -m $work/disk | tail -1
            cp {programs["spin_two"]} app0
            cp {programs["spin_two"]} app19
            kill -TERM $!
            wait $!
            cp -a $work/disk/output $work/output'
    """)
    assert 14 <= int(result.stdout) <= 64
    assert all((Path(result.directory) / name).exists() for name in ("app0.prof", "app19.prof"))


def test_archived_binary_stays_sparse(tmp_path, programs):
    app = shutil.copy(programs["spin"], tmp_path / "app")
    os.truncate(app, 1 << 30)
    record("output", "--", "sh", "-c", "./app 100; rm app", cwd=tmp_path)
    run(PROFILER, "merge", "output", "-o", "sum", cwd=tmp_path)
    for name in "output", "sum":
        status = (tmp_path / name / "binaries" / read_build_id(programs["spin"])).stat()
        assert status.st_size == 1 << 30 and status.st_blocks * 512 < 1 << 20


@pytest.mark.parametrize("file_mode, directory_mode, expected_owner", [
    (0o700, 0o755, 0), (0o711, 0o755, 0), (0o755, 0o700, 0), (0o755, 0o755, NOBODY)])
def test_sudo_user_owns_archived_binary_only_if_original_was_readable(host, programs, file_mode, directory_mode,
                                                                      expected_owner):
    result = host.run_script(f"""
        mkdir -m {directory_mode:o} $work/bin
        install -m {file_mode:o} {programs["spin"]} $work/bin/app
        $work/bin/app 100000 & background_pids=$!
        until grep -q app /proc/$background_pids/comm; do sleep 0.01; done
        rm $work/bin/app
        SUDO_UID={NOBODY} SUDO_GID={NOBODY} $record --pid $background_pids -F 999 -d 0.3
    """)
    output, merged = Path(result.directory), Path(result.directory + ".merged")
    run(PROFILER, "merge", output, "-o", merged, env=SUDO_ENVIRONMENT)
    for directory in output, merged:
        status = (directory / "binaries" / read_build_id(programs["spin"])).stat()
        assert (status.st_uid, status.st_mode & 0o77) == (expected_owner, 0)
        assert (directory / "app.prof").stat().st_uid == NOBODY


def test_forked_processes_inherit_no_bpf_map_mapping(host, programs):
    """The writer of an interval is forked as every worker is."""
    result = host.run_script(f"""
        {programs["spin"]} 100000 & background_pids=$!
        start --pid $background_pids -F 999 --interval 0.1
        grep -c bpf-map /proc/$profiler/maps
        until cat /proc/$(tr -d ' ' < /proc/$profiler/task/$profiler/children)/maps > $work/maps && [ -s $work/maps ]
        do :; done 2> /dev/null
        grep -c bpf-map $work/maps || true
        finish
    """)
    parent_count, child_count = map(int, result.stdout.split())
    assert parent_count > 0 and child_count == 0


def test_recording_over_memory_budget_preserves_complete_stacks(tmp_path, programs):
    record(tmp_path, "-g", "-e", "cpu-clock", "-F", 999, "--map-entries", 2**18, "--", programs["random_stacks"],
           1000, 1500)
    summary = read_summary(tmp_path)
    assert count_chunks(tmp_path) > 2 and "step_3:" in (tmp_path / "random_stacks.prof").read_text()
    assert report_json(tmp_path)["total"] == summary["samples"]["counted"]
    assert summary["samples"]["taken"] == summary["samples"]["counted"] + sum(summary["samples"]["lost"].values())
    deep_count = sum(count for stack, count in export_folded(tmp_path).items() if len(stack) > 1000 and "main" in stack)
    assert deep_count > 500
