"""--push, against the mock server of tests/lib/pyroscope.py."""
import base64
import os
import re
import signal
import socket
import subprocess
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest

from pyroscope import DROP, HANG, Pyroscope, make_certificate, make_error_response, make_ingest_error
from runners import find_uploader_pid
from support import (NOBODY, PROFILER, SUDO_ENVIRONMENT, build, export_folded, get_breakpoint_options, read_summary,
                     record, run, wait_until)

SECRET = "s3cr3t-t0ken"
CREDENTIALS_VARIABLE = "BPFSAMPLEPROF_PUSH_CREDENTIALS"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = Pyroscope()
    yield server
    server.stop()
    assert server.faults == []


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def push(server, output, programs):
    """Records a short run with known stacks."""
    def push(*options, **settings):
        return record(output, "--push", server.url, *programs.get_breakpoint_options("paths"), *options, "--",
                      programs["paths"], 1, **settings)
    return push


@pytest.fixture
def start_continuous(server, output, programs, tmp_path):
    """Starts a profiler that takes intervals of a busy program, in a process group of its own."""
    target = subprocess.Popen([programs["spin"], "1000000"])
    processes = [target]

    def start(*options, **settings):
        command = [PROFILER, "-o", output, "--push", server.url, "-e", "cpu-clock", "--pid", str(target.pid),
                   "-F", "199", "--interval", "0.2", *options]
        with open(tmp_path / "log", "w") as log:
            processes.append(subprocess.Popen(command, stderr=log, start_new_session=True, **settings))
        processes[-1].log = (tmp_path / "log").read_text
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def run_in_background(server, directory, programs):
    """For runs that wait for ten seconds, and so go on beside the other tests."""
    command = [PROFILER, "-o", directory, "--push", server.url, *programs.get_breakpoint_options("paths"), "--",
               programs["paths"], "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={"no_proxy": "127.0.0.1"}) as profiler:
        yield profiler, directory
        profiler.kill()
    server.stop()


@pytest.fixture(scope="module", autouse=True)
def unreachable_server_run(tmp_path_factory, programs):
    yield from run_in_background(Pyroscope(), tmp_path_factory.mktemp("unheard"), programs)


@pytest.fixture(scope="module", autouse=True)
def slow_server_run(tmp_path_factory, programs):
    server = Pyroscope()
    server.delay = 13
    yield from run_in_background(server.start(), tmp_path_factory.mktemp("late"), programs)


def list_spooled_uploads(output):
    return sorted(output.glob(".outbox/*[0-9]"))


def interrupt(profiler):
    os.killpg(profiler.pid, signal.SIGINT)
    return profiler.wait(120)


def parse_start_milliseconds(name):
    return round(datetime.strptime(name + "Z", "profile-%Y%m%d-%H%M%S.%f%z").timestamp() * 1000)


def read_writable_memory(process):
    ranges = re.findall(r"^(\w+)-(\w+) rw-p", Path(f"/proc/{process}/maps").read_text(), re.M)
    with open(f"/proc/{process}/mem", "rb") as memory:
        return b"".join(os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))
                        for start, end in ranges)


def test_push_sends_labels_and_append_sends_only_new_samples(server, output, push):
    server.start().endpoint = "/prefix/ingest"
    server.url += "/prefix/"
    push("-g", "--label", "service_name=shop/cart", "--label", "zone=süd 1&x=%41+{", "--push-tenant", "team-a")
    profile, = server.profiles
    assert profile.labels == {"service_name": "shop/cart", "zone": "süd 1&x=%41+{", "hostname": socket.gethostname()}
    assert profile.stacks == export_folded(output) and profile.stacks.total() == 1370 and profile.commands == {"paths"}
    assert server.requests[0].headers["X-Scope-OrgID"] == "team-a"
    assert "Authorization" not in server.requests[0].headers
    server.url += "ingest"
    push("-g", "--append", "--label", "hostname=other")
    assert server.profiles[1].labels == {"service_name": "bpfsampleprof", "hostname": "other"}
    assert server.profiles[1].stacks == profile.stacks and server.sum_stacks() == export_folded(output)
    assert not (output / ".outbox").exists()


def test_thread_ids_are_not_pushed(server, output, programs):
    server.start()
    record(output, "--push", server.url, *programs.get_breakpoint_options("threads"), "--", programs["threads"])
    profile, = server.profiles
    assert (profile.stacks.total(), profile.row_count) == (1550, 2)
    assert profile.sample_label_keys <= {"command", "cgroup"}


def test_each_event_is_pushed_as_separate_profile_type(server, output, push):
    server.start()
    push("-e", "page-faults")
    calls, faults = server.profiles
    assert calls.type.startswith("mem_0x") and faults.type == "page_faults:count:page_faults:count"
    assert faults.stacks == export_folded(output, "--event", "page-faults")


def test_branch_counter_beside_timer_is_not_pushed(server, output, programs):
    record(output, "--push", server.start().url, "--branch-event", programs.get_breakpoint_options("paths")[1], "--",
           programs["paths"], 3)
    assert len([count for count in read_summary(output)["events"].values() if count]) == 2
    assert [profile.type.split(":")[0] for profile in server.profiles] == ["cpu"]


def test_only_first_clock_event_is_pushed_as_cpu(server, output, programs):
    record(output, "--push", server.start().url, "-e", "cpu-clock", "-e", "cpu-clock:u", "--", programs["spin"], 50)
    assert [profile.type.split(":")[0] for profile in server.profiles] == ["cpu", "cpu_clock_u"]


def test_large_profile_is_split_and_only_failed_part_is_retried(server, output, programs):
    server.start().responses = [None, make_error_response(503)]
    record(output, "--push", server.url, *programs.get_breakpoint_options("many_stacks"), "-g", "--map-entries",
           1 << 18, "--", programs["many_stacks"], 14, 1)
    assert len(server.profiles) == 2 and len(server.requests) == 3
    assert server.sum_stacks() == export_folded(output) and len(server.sum_stacks()) >= 1 << 14


def test_long_names_are_split_by_size_and_truncated_at_character_boundary(server, output, tmp_path):
    names = [f"f{index:04}_{'x' * 2041}é" for index in range(1200)]
    source = tmp_path / "long.c"
    source.write_text("void leaf(void) {}\n" + "".join(f"void {name}(void) {{ leaf(); }}\n" for name in names) +
                      f"int main(void) {{ {'(); '.join(names)}(); }}\n")
    binary = build(source, tmp_path / "long", "-no-pie")
    record(output, "--push", server.start().url, *get_breakpoint_options(binary), "--depth", 2, "--", binary)
    assert len(server.profiles) == 3
    assert server.sum_stacks() == {(name[:-1], "leaf"): 1 for name in names}


@pytest.mark.parametrize("keep", [[], ["--keep", "1"]])
def test_every_interval_is_uploaded_once_after_outage(server, output, start_continuous, keep):
    profiler = start_continuous(*keep)
    wait_until(lambda: len(list_spooled_uploads(output)) >= 3)
    server.start()
    wait_until(lambda: len(server.profiles) >= 5)
    assert interrupt(profiler) == 0, profiler.log()
    assert profiler.log().count("cannot push") == 1 and profiler.log().count("takes uploads again") == 1
    arrived = {profile.milliseconds: profile.stacks for profile in server.profiles}
    assert {profile.type for profile in server.profiles} == {"cpu:nanoseconds:cpu:nanoseconds"}
    directories = sorted(output.glob("profile-*"))
    for directory in directories:
        counted = read_summary(directory)["samples"]["counted"]
        assert arrived.get(parse_start_milliseconds(directory.name), {}) == \
            (export_folded(directory) if counted else {})
    logged = {parse_start_milliseconds(name) for name in re.findall(r"profile-[\d-]+\.\d+", profiler.log())}
    assert logged - {parse_start_milliseconds(directories[-1].name)} <= arrived.keys() <= logged
    assert len(directories) == (1 if keep else len(logged))


def test_hung_server_does_not_block_recording_and_next_run_uploads_spool(
        server, output, start_continuous, programs):
    server.start().responses = [HANG]
    profiler = start_continuous("--label", "release=1")
    wait_until(lambda: len(list_spooled_uploads(output)) >= 4)
    profiler.terminate()
    wait_until(lambda: "waiting for the server" in profiler.log())
    assert interrupt(profiler) == 1
    unsent = len(list_spooled_uploads(output))
    assert f"uploads not sent: {unsent};" in profiler.log() and len(server.requests) == 1
    record(output, "--push", server.url, "--append", "--label", "release=2", "--interval", "1h", "-e", "cpu-clock",
           "-F", 199, "--", programs["spin"], 100)
    assert Counter(profile.labels["release"] for profile in server.profiles) == {"1": unsent, "2": 1}
    assert server.sum_stacks() == export_folded(output)


def test_spooled_uploads_survive_overwrite(server, output, push):
    server.start().responses = [make_error_response(403)] * 9
    assert "check --push-credentials" in push("--label", "run=1", status=1).stderr and list_spooled_uploads(output)
    server.responses = []
    assert "an earlier run left" in push("--overwrite", "--label", "run=2").stderr
    assert [profile.labels["run"] for profile in server.profiles] == ["1", "2"]


def test_expired_and_corrupt_uploads_are_dropped(server, output, push):
    server.start().responses = [make_error_response(401)] * 99
    push(status=1)
    oldest, = list_spooled_uploads(output)
    an_hour_later = oldest.with_name(f"{int(oldest.name.split('-')[0]) + 3600_000:015}-0")
    an_hour_later.write_bytes(oldest.read_bytes())
    assert "over an hour old: 1" in push("--append", status=1).stderr and not oldest.exists()
    an_hour_later.write_bytes(b"")
    server.responses = []
    assert "is corrupt" in push("--append", status=1).stderr
    assert len(server.profiles) == 2 and not list_spooled_uploads(output)


def test_clock_steps_neither_expire_nor_reorder_uploads(server, output, push, tmp_path):
    """The server's clock is right, so it refuses only the profile that is dated two hours ahead."""
    library = build("shifted_clock.c", tmp_path / "shifted_clock.so", "-shared", "-fPIC", "-D_GNU_SOURCE")
    server.start().responses = [make_error_response(401)] * 99
    for shift in 0, -1800, 7200:
        push("--append", "--label", f"shift={shift}", status=1,
             env={**os.environ, "LD_PRELOAD": str(library), "CLOCK_SHIFT_SECONDS": str(shift)})
    server.responses = []
    push("--append", "--label", "shift=none", status=1)
    assert [profile.labels["shift"] for profile in server.profiles] == ["0", "-1800", "none"]
    assert "outside of ingestion window" in server.faults.pop()


def test_stack_over_server_depth_limit_is_truncated_at_root(server, output, tmp_path):
    source = tmp_path / "deep.c"
    source.write_text("""void leaf(void) {}
        void descend(int depth) { depth ? descend(depth - 1) : leaf(); }
        int main(void) { for (int depth = 985; depth < 1005; depth++) descend(depth); }""")
    binary = build(source, tmp_path / "deep", "-no-pie")
    record(output, "--push", server.start().url, *get_breakpoint_options(binary), "-g", "--", binary)
    recorded = list(export_folded(output))
    assert {999, 1000, 1001} < {len(stack) for stack in recorded}
    profile, = server.profiles
    assert profile.stacks == Counter(stack if len(stack) <= 1000 else stack[-999:] for stack in recorded)
    assert profile.truncated_stacks == {stack[-999:] for stack in recorded if len(stack) > 1000}


@pytest.mark.parametrize("response", [
    DROP,
    make_error_response(429),
    make_ingest_error("resource_exhausted: push rate limit (4.0 MiB) exceeded while adding 70 KiB"),
    make_ingest_error("at least 1 live replicas required, could only find 0")])
def test_transient_failure_is_retried(server, push, response):
    server.start().responses = [response]
    push()
    assert len(server.profiles) == 1 and server.requests[0].body == server.requests[1].body


def test_retry_after_is_honored_at_shutdown(server, push):
    server.start().responses = [make_error_response(429, Retry_After=2)]
    push()
    first, second = server.requests
    assert second.time - first.time >= 2


def test_long_retry_after_does_not_delay_shutdown(server, output, push):
    server.start().responses = [make_error_response(429, Retry_After=600)]
    assert "waiting for the server" not in push(status=1).stderr and len(list_spooled_uploads(output)) == 1


def test_html_response_is_not_treated_as_success(server, output, push):
    server.start().responses = [(200, "\n<!DOCTYPE html><title>Sign in</title>", {})] * 9
    assert "with a web page" in push(status=1).stderr and len(list_spooled_uploads(output)) == 1


@pytest.mark.parametrize("response",
                         [make_error_response, lambda status, text: make_ingest_error(f"resource_exhausted: {text}")])
def test_series_limit_rejection_is_not_retried(server, output, push, response):
    server.start().responses = [response(429, "Maximum active series limit exceeded (5000/5000)")]
    assert "max_global_series_per_tenant" in push(status=1).stderr
    assert len(server.requests) == 1 and not list_spooled_uploads(output)


def test_proxy_password_is_not_logged(server, start_continuous):
    profiler = start_continuous(env={"http_proxy": server.url.replace("//", f"//user:{SECRET}#@")})
    wait_until(lambda: "cannot push" in profiler.log())
    assert "check https_proxy" in profiler.log() and SECRET not in profiler.log()


def test_rejected_upload_is_reported_and_does_not_block_next(server, start_continuous):
    server.start().responses = [make_ingest_error("invalid_argument: too \x1b[2Jodd")]
    profiler = start_continuous()
    wait_until(lambda: server.profiles)
    assert interrupt(profiler) == 1
    assert "rejected an upload: HTTP status 422: pushing IngestInput-pprof failed invalid_argument: too ?[2Jodd" in \
        profiler.log()
    assert server.requests[0].body not in (request.body for request in server.requests[1:])


def test_tls_certificate_is_verified(server, push, tmp_path):
    ca_certificate, certificate = make_certificate(tmp_path, "right")
    other_ca_certificate, _ = make_certificate(tmp_path, "other")
    server.start(certificate)
    assert "certificate" in push(status=1).stderr
    assert "certificate" in push("--append", "--push-ca", other_ca_certificate, status=1).stderr
    assert not server.requests
    push("--append", "--push-ca", ca_certificate, env={**os.environ, CREDENTIALS_VARIABLE: SECRET})
    assert len(server.profiles) == 3


def test_tls_hostname_is_verified(server, push, tmp_path):
    ca_certificate, certificate = make_certificate(tmp_path, "misnamed", "DNS:elsewhere.invalid")
    server.start(certificate)
    assert "name" in push("--push-ca", ca_certificate, status=1).stderr and not server.requests


def test_credentials_file_is_sent_only_to_server(server, output, push, tmp_path):
    (tmp_path / "credentials").write_text(f"1234:{SECRET}\n")
    header = "Basic " + base64.b64encode(f"1234:{SECRET}".encode()).decode()
    server.start().responses = [
        make_error_response(500, f"bad password {SECRET}"),
        make_error_response(502, header),
        make_error_response(307, Location=f"{server.url}/elsewhere")]
    messages = push("-v", "--push-credentials", tmp_path / "credentials", status=1).stderr
    assert [request.headers["Authorization"] for request in server.requests] == [header] * 3
    assert "redirects are not followed" in messages
    assert SECRET not in messages and header not in messages
    assert list_spooled_uploads(output)
    assert not any(SECRET.encode() in path.read_bytes() for path in output.rglob("*") if path.is_file())
    assert SECRET not in run(PROFILER, "export", output, "--format", "html", "-o", "-").stdout


def test_credentials_over_plain_http_require_option(server, output, push):
    """The mock is the HTTP proxy too, so no request goes anywhere else. A proxy gets the whole URL as the path."""
    loopback_url = server.start().url
    environment = {"http_proxy": loopback_url, CREDENTIALS_VARIABLE: SECRET}
    server.url = "http://127.0.0.1.invalid"
    assert "--push-allow-http" in push(env=environment, status=1).stderr and not server.requests
    push("--push-allow-http", env=environment)
    server.url = loopback_url
    push("--append", env=environment)
    assert [request.path.split("?")[0] for request in server.requests] == ["http://127.0.0.1.invalid/ingest", "/ingest"]


@pytest.mark.parametrize("pushing", [True, False])
def test_credentials_variable_is_hidden_from_command(server, output, pushing):
    script = "env; cat /proc/$PPID/environ; for id in $(cat /proc/$PPID/task/$PPID/children); do " \
             "cat /proc/$id/environ; done; true"
    result = record(output, *(["--push", server.start().url] if pushing else []), "-e", "page-faults", "-c", 1, "--",
                    "setpriv", "--bounding-set=-all", "sh", "-c", script,
                    env={**os.environ, CREDENTIALS_VARIABLE: SECRET})
    assert "PATH=" in result.stdout and SECRET not in result.stdout + result.stderr
    assert [request.headers["Authorization"] for request in server.requests] == [f"Bearer {SECRET}"] * pushing


def test_only_unprivileged_uploader_loads_libcurl(server, start_continuous):
    server.start()
    profiler = start_continuous(env={**SUDO_ENVIRONMENT, CREDENTIALS_VARIABLE: SECRET})
    wait_until(lambda: server.profiles)
    own, uploader = Path(f"/proc/{profiler.pid}"), Path(f"/proc/{find_uploader_pid(profiler)}")
    assert "libcurl" in (uploader / "maps").read_text() and "libcurl" not in (own / "maps").read_text()
    assert SECRET not in (own / "environ").read_text() and "bpf-map" not in (uploader / "maps").read_text()
    status = dict(line.split(":\t", 1) for line in (uploader / "status").read_text().splitlines())
    assert status["Uid"].split() == [str(NOBODY)] * 4
    assert int(status["CapPrm"], 16) == 0 and status["NoNewPrivs"] == "1" and status["Seccomp"] == "2"
    assert interrupt(profiler) == 0


@pytest.mark.parametrize("source", ["file", "environment"])
def test_killed_uploader_is_restarted_with_credentials(server, output, start_continuous, tmp_path, source):
    """The files are private to root, and gone by the time of the restart."""
    ca_certificate, certificate = make_certificate(tmp_path, "server")
    credentials = tmp_path / "credentials"
    credentials.write_text(SECRET)
    server.start(certificate).responses = [None, HANG]
    if source == "file":
        profiler = start_continuous("--push-ca", ca_certificate, "--push-credentials", credentials,
                                    env=SUDO_ENVIRONMENT)
    else:
        profiler = start_continuous("--push-ca", ca_certificate, env={**SUDO_ENVIRONMENT, CREDENTIALS_VARIABLE: SECRET})
    wait_until(lambda: len(server.requests) == 2)
    ca_certificate.unlink()
    credentials.unlink()
    os.kill(find_uploader_pid(profiler), signal.SIGKILL)
    wait_until(lambda: len(server.profiles) >= 5)
    assert SECRET.encode() in read_writable_memory(find_uploader_pid(profiler))
    # Workers and the command are forked from this process.
    profiler.send_signal(signal.SIGSTOP)
    wait_until(lambda: "State:\tT" in Path(f"/proc/{profiler.pid}/status").read_text())
    assert SECRET.encode() not in read_writable_memory(profiler.pid)
    profiler.send_signal(signal.SIGCONT)
    assert interrupt(profiler) == 0 and profiler.log().count("it will be restarted") == 1
    assert server.sum_stacks() == export_folded(output)
    assert {request.headers["Authorization"] for request in server.requests} == {f"Bearer {SECRET}"}


def test_uploader_killed_at_shutdown_is_restarted_and_rejections_still_count(server, output):
    server.start().responses = [make_error_response(400), HANG]
    command = [
        PROFILER, "-o", output, "--push", server.url, "-e", "page-faults", "-e", "page-faults:u", "-c", "1", "--",
        "true"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as profiler:
        assert any("waiting for the server" in line for line in profiler.stderr)
        wait_until(lambda: len(server.requests) == 2)
        os.kill(find_uploader_pid(profiler), signal.SIGKILL)
        assert "not every upload was accepted" in profiler.stderr.read() and profiler.wait(120) == 1
    assert len(server.profiles) == 1 and not list_spooled_uploads(output)


@pytest.mark.parametrize("options,status,message", [
    (["--push", f"http://user:{SECRET}@HOST"], 2, "without a user, a password or a query"),
    (["--push", f"http://HOST/?token={SECRET}"], 2, "without a user, a password or a query"),
    (["--push", "HOST"], 2, "a URL such as"),
    (["--push", "http://"], 2, "a URL such as"),
    (["--push", "http://127.0.0.1:99999"], 2, "a URL such as"),
    (["--push-tenant", "a\r\nHost: b"], 2, "--push-tenant takes"),
    (["--label", "a-b=1"], 2, "no label named 'a-b'"),
    (["--label", "__name__=1"], 2, "reserved"),
    (["--label", "a=1,b=2"], 2, "without , and }"),
    (["--label", "a="], 2, "1 to 2048 bytes"),
    (["--label", "service_name=a{b"], 2, "in a service_name"),
    ([f"--label=a{index}=1" for index in range(21)], 2, "at most 20 labels"),
    (["--push-credentials", f"user:{SECRET}"], 1, "cannot open the file of --push-credentials"),
    (["--push-credentials", "/dev/stdin"], 1, "must be one line"),
    (["--push-ca", "/dev/null"], 1, "is empty"),
])
def test_invalid_push_options_are_rejected_before_sampling(server, output, options, status, message):
    options = [option.replace("HOST", server.url.removeprefix("http://")) for option in options]
    result = record(output, "--push", server.url, *options, "--", "true", status=status, input=f"{SECRET}\nHost: b\n")
    assert message in result.stderr and SECRET not in result.stderr and not output.exists()


def test_shutdown_waits_for_response_to_request_in_flight(slow_server_run):
    profiler, directory = slow_server_run
    assert profiler.wait(120) == 0 and not list_spooled_uploads(directory)


def test_shutdown_times_out_on_unreachable_server(unreachable_server_run):
    profiler, directory = unreachable_server_run
    assert profiler.wait(120) == 1 and "uploads not sent: 1;" in profiler.stderr.read()
    assert read_summary(directory)["samples"]["counted"] == 1370 and len(list_spooled_uploads(directory)) == 1
