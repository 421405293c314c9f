"""The privileges of the systemd unit and of the DaemonSet are enough for their command lines. The target is one
process of another user, in place of the whole machine. The CronJob's command writes a roll-up."""
import re
import shlex
import shutil
import subprocess
import time

import pytest
import yaml

from pyroscope import Pyroscope
from s3_server import SECOND, make_key
from support import AS_NOBODY, PROFILER, ROOT, run
from synthetic_recordings import make_named_recording

UNIT = (ROOT / "packaging/bpfsampleprof.service").read_text()


def get_settings(name):
    return re.findall(rf"^{name}=(.*)", UNIT, re.M)


def expand_system_calls(names):
    """Expands systemd's groups."""
    calls = {name for name in names if not name.startswith("@")}
    for group in set(names) - calls:
        listing = run("systemd-analyze", "syscall-filter", group).stdout
        calls |= expand_system_calls(re.findall(r"^ +([@\w-]+)$", listing, re.M))
    return calls


@pytest.fixture
def run_profiler(public_directory, programs, request, root_privileges, s3_server, bucket):
    """Runs the profiler under setpriv on a private, deleted program, and checks what the servers got."""
    directory = public_directory / request.node.name
    directory.mkdir()
    directory.chmod(0o777)
    app = shutil.copy(programs["spin_one"], directory / "app")
    shutil.chown(app, 1234)
    app.chmod(0o700)
    target = subprocess.Popen([app, "1000000"], user=1234, group=1234)
    app.unlink()
    server = Pyroscope().start()

    def run_profiler(launcher, options):
        run(*launcher, shutil.copy(PROFILER, directory), *options, "-o", directory / "out", "--push", server.url,
            "--push", bucket.url, "--pid", target.pid, "-e", "cpu-clock", "--interval", 0.3, "--duration", 0.7,
            env=s3_server.make_environment(PATH="/usr/bin"))
        assert len(bucket.list_keys()) == len(list(directory.glob("out/profile-*")))
        assert any("work_one" in stack for stack in server.sum_stacks()) and not server.faults
        assert list(directory.glob("out/profile-*/app.prof"))

    yield run_profiler
    server.stop()
    target.kill()
    target.wait()


def format_capabilities(capabilities):
    return "-all," + ",".join("+" + name.lower().removeprefix("cap_") for name in capabilities)


def test_systemd_unit_privileges_and_syscall_filter_are_sufficient(run_profiler, tmp_path):
    assert get_settings("AmbientCapabilities") == get_settings("CapabilityBoundingSet")
    granted = format_capabilities(get_settings("AmbientCapabilities")[0].split())
    options = [word for word in shlex.split(get_settings("ExecStart")[0])[1:] if word != "$OPTIONS"]
    run_profiler([
        "strace", "-f", "-o", tmp_path / "calls", "setpriv", "--reuid=61234", "--regid=61234", "--clear-groups",
        "--no-new-privs", *(f"--{kind}={granted}" for kind in ("bounding-set", "inh-caps", "ambient-caps"))], options)
    trace = (tmp_path / "calls").read_text()
    used = set(re.findall(r"^\d+ +(\w+)\(", trace[trace.rindex("execve("):], re.M))
    allowed, denied = (expand_system_calls(line.lstrip("~").split()) for line in get_settings("SystemCallFilter"))
    assert {"bpf", "connect"} < used and used - (allowed - denied) == set()


def read_daemonset_container():
    daemon_set = yaml.safe_load((ROOT / "packaging/daemonset.yaml").read_text())
    container, = daemon_set["spec"]["template"]["spec"]["containers"]
    return container


def test_daemonset_capabilities_are_sufficient(run_profiler):
    container = read_daemonset_container()
    capabilities = container["securityContext"]["capabilities"]["add"]
    if int(run("cat", "/proc/sys/kernel/perf_event_paranoid").stdout) > 2:
        capabilities[:3] = ["SYS_ADMIN"]
    run_profiler(["setpriv", "--no-new-privs", f"--bounding-set={format_capabilities(capabilities)}"],
                 container["args"])


def test_daemonset_needs_none_of_its_optional_secrets(programs, root_privileges, tmp_path):
    server = Pyroscope().start()
    run(PROFILER, *read_daemonset_container()["args"], "-o", tmp_path / "out", "--push", server.url,
        *programs.get_breakpoint_options("paths"), "--", programs["paths"], 1,
        env={"HOME": str(tmp_path), "AWS_ENDPOINT_URL": server.url})
    server.stop()
    assert server.profiles


def test_cronjob_rolls_up_previous_day(s3_server, bucket, public_directory, root_privileges, tmp_path):
    job = yaml.safe_load((ROOT / "packaging/rollup-cronjob.yaml").read_text())["spec"]["jobTemplate"]["spec"]
    container, = job["template"]["spec"]["containers"]
    # Whether or not midnight passes meanwhile, exactly one of these is from the previous day.
    for day in range(-2, 1):
        start = (int(time.time()) // 86400 + day) * 86400 * SECOND + SECOND
        directory = make_named_recording(tmp_path, {"f": 1}, ("start", start), ("duration", SECOND),
                                         ("chunks", 1, day + 2, day + 3))
        bucket.put(make_key(start, SECOND, 1, day + 2, day + 3), (directory / "recording").read_bytes())
    (public_directory / "cronjob").mkdir()
    shutil.copy(PROFILER, public_directory / "cronjob")
    run(*AS_NOBODY, *container["command"], cwd="/", env=s3_server.make_environment(
        PATH=f"{public_directory}/cronjob:/usr/bin", **{container["env"][0]["name"]: bucket.url}))
    rollup, = bucket.list_keys("rollups/")
    assert f"-{SECOND}-{SECOND}-" in rollup
