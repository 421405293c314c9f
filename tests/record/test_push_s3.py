"""--push s3://, against a real server."""
import functools
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from pyroscope import Pyroscope
from runners import find_uploader_pid
from s3_server import ACCESS_KEY, SECRET_KEY
from stored_recordings import count_chunks
from support import PROFILER, export_folded, parse_folded, read_summary, record, run, wait_until


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def export_bucket(bucket, s3_server):
    def export_bucket(*arguments, kind="folded"):
        return run(PROFILER, "export", bucket.url, *arguments, "--format", kind, "-o", "-",
                   env=s3_server.make_environment()).stdout
    return export_bucket


@pytest.fixture
def start_profiler(bucket, s3_server, s3_proxy, output, programs, tmp_path):
    """Starts a profiler that pushes samples of a busy program through the proxy."""
    target = subprocess.Popen([programs["spin"], "1000000"])
    processes = [target]

    def start(*options, **variables):
        command = [PROFILER, "-o", output, "--append", "--push", bucket.url, "-e", "cpu-clock", "-F", "199", "--pid",
                   str(target.pid), *options]
        with open(tmp_path / "log", "a") as log:
            processes.append(subprocess.Popen(
                command, stderr=log, env=s3_server.make_environment(AWS_ENDPOINT_URL=s3_proxy.url, **variables)))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def start_continuous(start_profiler):
    return functools.partial(start_profiler, "--interval=0.2")


def list_intervals(output):
    return sorted(output.glob("profile-*"))


def wait_for_intervals(output, count):
    expected_count = len(list_intervals(output)) + count
    wait_until(lambda: len(list_intervals(output)) >= expected_count)


def kill_profiler(profiler, output):
    """Returns once its children have released the lock on `output` too."""
    profiler.kill()
    run("flock", output, "true")


def stop_and_compare(profiler, output, bucket, export_bucket):
    profiler.send_signal(signal.SIGINT)
    assert profiler.wait(120) == 0 and not (output / ".outbox-s3").exists()
    intervals = list_intervals(output)
    assert len(bucket.list_keys()) == len(intervals)
    assert parse_folded(export_bucket()) == parse_folded(export_bucket(output)) == export_folded(output)


def test_append_pushes_each_run_as_one_object_to_both_servers(bucket, s3_server, export_bucket, output, programs):
    pyroscope = Pyroscope().start()
    for run_number in 1, 2:
        record(output, "--append", "--push", bucket.url, "--push", pyroscope.url, "--label", f"run={run_number}",
               *programs.get_breakpoint_options("paths"), "-g", "--", programs["paths"], 1,
               env=s3_server.make_environment())
    pyroscope.stop()
    assert len(bucket.list_keys("recordings/")) == len(bucket.list_keys()) == len(pyroscope.profiles) == 2
    assert parse_folded(export_bucket()) == parse_folded(export_bucket(output)) == export_folded(output)
    assert sum(export_folded(output).values()) == 2 * sum(parse_folded(export_bucket("--label=run=2")).values()) == 2740


def test_command_keeps_aws_variables(bucket, s3_server, output):
    result = record(output, "--push", bucket.url, "--", "printenv", "AWS_SECRET_ACCESS_KEY", status=None,
                    env=s3_server.make_environment())
    assert result.stdout == f"{SECRET_KEY}\n"


def test_missing_credentials_stop_run_before_sampling(bucket, s3_server, output):
    result = record(output, "--push", bucket.url, "--", "echo", "started", status=1,
                    env=s3_server.make_environment(AWS_ACCESS_KEY_ID=None))
    assert "no AWS credentials" in result.stderr and not result.stdout and not output.exists()


def test_each_interval_counts_once_despite_faults(start_continuous, bucket, s3_proxy, export_bucket, output, tmp_path):
    is_stored, is_released = threading.Event(), threading.Event()

    def store_and_stall(request):
        request.fetch()
        is_stored.set()
        is_released.wait()
        request.disconnect()

    s3_proxy.fault = store_and_stall
    profiler = start_continuous()
    assert is_stored.wait(120)
    wait_for_intervals(output, 3)
    assert SECRET_KEY.encode() not in Path(f"/proc/{profiler.pid}/environ").read_bytes()
    os.kill(find_uploader_pid(profiler), signal.SIGKILL)
    is_released.set()
    for fault in lambda request: request.disconnect(), lambda request: request.respond_with_error(503, "SlowDown"):
        s3_proxy.fault, request_count = fault, len(s3_proxy.requests)
        wait_until(lambda: len(s3_proxy.requests) > request_count)
        wait_for_intervals(output, 3)
    assert len(bucket.list_keys()) == 1
    s3_proxy.fault = lambda request: request.forward()
    stop_and_compare(profiler, output, bucket, export_bucket)
    assert export_bucket("--binary=spin", kind="llvm") == \
        run(PROFILER, "export", output, "--binary=spin", "--format=llvm", "-o-").stdout
    assert not read_summary(output)["samples"]["lost"].get("write_backlog")
    log = (tmp_path / "log").read_text()
    assert "SlowDown" in log and SECRET_KEY not in log and "Signature=" not in log


def test_next_run_pushes_spool_and_interrupted_interval(start_continuous, bucket, s3_proxy, export_bucket, output):
    s3_proxy.fault = lambda request: request.disconnect()
    profiler = start_continuous()
    wait_for_intervals(output, 1)
    kill_profiler(profiler, output)
    profiler = start_continuous("--interval=1h", "--checkpoint=0.1")
    wait_until(lambda: any(count_chunks(path.parent) > 1 for path in output.glob(".partial-*/recording")))
    kill_profiler(profiler, output)
    s3_proxy.fault = lambda request: request.forward()
    earlier = shutil.copytree(output, output.with_name("earlier"))
    assert start_continuous("--interval=1h", "--duration=0.3", "--keep=1").wait(120) == 0
    assert len(list_intervals(output)) == 1
    assert parse_folded(export_bucket()) == export_folded(earlier, output)


def test_next_run_pushes_each_killed_single_run(start_profiler, bucket, export_bucket, output):
    chunk_count = 0
    for _ in range(2):
        profiler = start_profiler("--checkpoint=0.1")
        wait_until(lambda: (output / "recording").exists() and count_chunks(output) > chunk_count + 1)
        kill_profiler(profiler, output)
        chunk_count = count_chunks(output)
    for object_count in 3, 4:
        assert start_profiler("--duration=0.5").wait(120) == 0
        assert len(bucket.list_keys("recordings/")) == len(bucket.list_keys()) == object_count
        assert parse_folded(export_bucket()) == export_folded(output)


def test_renewed_credentials_file_is_used(start_continuous, bucket, export_bucket, output, tmp_path):
    credentials = tmp_path / "credentials"
    credentials.write_text(f"[default]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = expired\n")
    profiler = start_continuous(AWS_ACCESS_KEY_ID=None, AWS_SHARED_CREDENTIALS_FILE=credentials)
    wait_until(lambda: "SignatureDoesNotMatch" in (tmp_path / "log").read_text())
    credentials.write_text(credentials.read_text().replace("expired", SECRET_KEY))
    stop_and_compare(profiler, output, bucket, export_bucket)
