"""Sampling, draining and signals wait for no worker, terminal or file system."""
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from reports import report_json
from support import PROFILER, build, read_summary, wait_until


def test_draining_continues_when_map_fills_during_drain(host, programs):
    script = f"{programs['random_stacks']} 1000 300; {programs['spin']} 300"
    recorded = host.record("-g", "-e", "cpu-clock", "--trace", 0, "--map-entries", 64, "--", "sh", "-c", script)
    assert recorded.count_through("work") > 300


@pytest.mark.parametrize("ends_by_signal", [False, True], ids=["duration", "sigterm"])
def test_stopped_terminal_blocks_only_messages(tmp_path, programs, ends_by_signal):
    terminal, inner = pty.openpty()
    termios.tcflow(inner, termios.TCOOFF)
    options = ["--interval", "0.2"] if ends_by_signal else ["-d", "1"]
    with subprocess.Popen([PROFILER, "-o", tmp_path, *options, "--", programs["spin"], "100000"],
                          stderr=inner) as profiler:
        try:
            if ends_by_signal:
                wait_until(lambda: len(list(tmp_path.glob("profile-*"))) >= 3)
                profiler.send_signal(signal.SIGTERM)
            else:
                wait_until((tmp_path / "summary.json").exists)
                termios.tcflow(inner, termios.TCOON)
            assert profiler.wait(60) == 0 and (tmp_path / "spin.prof").exists()
            assert ends_by_signal or b"-fprofile-sample-use" in os.read(terminal, 65536)
        finally:
            termios.tcflow(inner, termios.TCOON)
            profiler.terminate()
    os.close(inner)
    os.close(terminal)


@pytest.fixture(scope="module")
def fuse_server(tmp_path_factory):
    return build("fuse_directory.c", tmp_path_factory.mktemp("fuse") / "server", "-D_FILE_OFFSET_BITS=64", "-lfuse3",
                 compiler="gcc")


def run_on_fuse(host, programs, fuse_server, script):
    """Runs `script` while $app, a process in $cgroup, runs from a FUSE file system that $server serves."""
    return host.run_script(f"""
        mkdir $cgroup $work/fuse $work/source
        cp {programs["spin_one"]} $work/source/app
        truncate -s 20M $work/source/app  # Too large for a copy.
        unshare -m {fuse_server} $work/source $work/fuse & server=$! background_pids=$!
        until [ -e /proc/$server/root$work/fuse/app ]; do sleep 0.01; done
        cat /proc/$server/root$work/fuse/app > /dev/null
        in_cgroup $cgroup nsenter -t $server -m $work/fuse/app 1000000 &
        until app=$(cat $cgroup/cgroup.procs) && grep -qs app /proc/$app/comm; do sleep 0.01; done
        sleep 0.2
        {script}
    """)


def test_stalled_file_system_affects_only_its_binaries(host, programs, fuse_server):
    result = run_on_fuse(host, programs, fuse_server, f"""
        kill -STOP $server
        start --cgroup $cgroup -e cpu-clock -F 999 -d 2
        in_cgroup $cgroup {programs["spin_two"]} 300
        await
    """)
    recorded = host.load(result.directory)
    assert recorded.summary["duration"] < 5  # The stall lasts until the worker's timeout of 10 s.
    assert recorded.count_ending_with("main", "work_two", "burn") > 100 and recorded.get_binary("spin_two")["profile"]
    assert recorded.get_binary("app")["samples"] > 100 and "stalled" in recorded.get_binary("app")["problem"]


def test_second_signal_aborts_wait_for_stalled_file_system(host, programs, fuse_server):
    result = run_on_fuse(host, programs, fuse_server, f"""
        start --cgroup $cgroup -e cpu-clock -F 999
        kill -STOP $server
        in_cgroup $cgroup {programs["spin_two"]} 300
        kill -TERM $profiler
        until [ -e $output/recording ]; do sleep 0.02; done
        finish TERM
    """)
    message = next(binary["problem"] for binary in read_summary(result.directory)["binaries"]
                   if binary["name"] == "app")
    assert int(re.search(r"no progress for (\d+) s", message)[1]) < 10
    assert (Path(result.directory) / "spin_two.prof").exists()


def test_killed_writer_is_reported_and_its_interval_is_recovered(host, programs):
    """Its workers wait for debuginfod, at a server that never responds."""
    result = host.run_script(f"""
        cp {programs["spin"]} $work/app
        strip $work/app
        $work/app 100000 & app=$! background_pids=$!
        {sys.executable} -c "import socket, time; server = socket.create_server(('127.0.0.1', 0)); \
            print(server.getsockname()[1], flush=True); time.sleep(100)" > $work/port &
        server=$! background_pids="$background_pids $!"
        until [ -s $work/port ]; do sleep 0.02; done
        export DEBUGINFOD_URLS=http://127.0.0.1:$(cat $work/port) DEBUGINFOD_CACHE_PATH=$work/cache
        start --pid $app -F 999 --interval 0.2 --depth 1
        until [ -e $output/.partial-1/recording ]; do sleep 0.02; done
        kill -KILL $(cat /proc/$profiler/task/$profiler/children) $server
        until grep -q 'finished from' $work/log; do sleep 0.02; done
        finish
    """, status=1)
    assert "SIGKILL" in result.stderr and "corrupt" not in result.stderr
    intervals = list(Path(result.directory).glob("profile-*"))
    assert report_json(result.directory)["total"] == sum(read_summary(path)["samples"]["counted"] for path in intervals)
