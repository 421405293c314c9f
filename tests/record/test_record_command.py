"""The command line of `record`: its errors, its output directory, and how it treats the profiled command."""
import fcntl
import itertools
import os
import pty
import re
import shutil
import signal
import stat
import subprocess
import termios
from pathlib import Path

import pytest

from support import NOBODY, PROFILER, SUDO_ENVIRONMENT, build, export_folded, read_build_id, read_summary, record, run

CLOCK = ("-e", "cpu-clock")


def assert_one_line(result, expected):
    assert re.fullmatch(r"bpfsampleprof: [^\n]+\n", result.stderr) and expected in result.stderr, result.stderr


@pytest.mark.parametrize("arguments, status, expected", [
    ("--pid 4194304", 1, "no such process: 4194304"),
    ("--pid 12,x", 2, "--pid takes an integer"),
    ("--cgroup no/such/group", 1, "no such cgroup: no/such/group"),
    ("--container ffffffffffff0", 1, "no running container 'ffffffffffff0'"),
    ("--unit no-such-unit", 1, "no running unit 'no-such-unit'"),
    ("-e bogus -- touch ran", 2, "unknown event 'bogus'"),
    ("-e cycles:pppp -- touch ran", 2, "unknown modifier"),
    ("-e cpu-clock -e cpu-clock -- touch ran", 2, "given twice"),
    ("-e mem:0x1001:w -- touch ran", 1, "cannot set the breakpoint"),
    ("-d 0 -- touch ran", 2, "--duration takes a time"),
    ("-d 5x -- touch ran", 2, "not '5x'"),
    ("-F 10 -c 10 -- touch ran", 2, "exclude each other"),
    ("--depth 0 -- touch ran", 2, "--depth takes"),
    ("--keep 2 -- touch ran", 2, "--keep needs --interval"),
    ("--pid 1 -- touch ran", 2, "give one target"),
    ("--", 2, "no command follows"),
    ("touch ran", 2, "unknown command 'touch'"),
    ("-- ./missing", 1, "cannot run ./missing: No such file"),
    ("-o /proc/version/x -- touch ran", 1, "cannot create the output directory"),
    ("-o /proc/self/fdinfo -- touch ran", 1, "cannot write to the output directory"),
    ("--debug-dir missing -- touch ran", 1, "--debug-dir missing"),
])
def test_invalid_arguments_give_one_error_line_before_command_runs(tmp_path, arguments, status, expected):
    assert_one_line(run(PROFILER, *arguments.split(), status=status, cwd=tmp_path), expected)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("retained, expected", [("", "needs CAP_BPF and CAP_PERFMON"), (",+bpf", "needs CAP_PERFMON;")])
def test_missing_capability_is_reported(tmp_path, retained, expected):
    result = run("setpriv", "--inh-caps=-all", f"--bounding-set=-all{retained}", PROFILER, "--", "true",
                 status=1, cwd=tmp_path)
    assert_one_line(result, expected)


def test_record_writes_profile_summary_and_rebuild_hint(tmp_path, programs):
    """At 6,000 samples the split-half overlap is over 7 standard deviations above the threshold of 90%."""
    result = run(PROFILER, *CLOCK, "--label", "team=a=b", "--", programs["spin"], 3000, cwd=tmp_path)
    directory, = tmp_path.iterdir()
    assert re.fullmatch(r"profile-\d{8}-\d{6}", directory.name)
    assert {"recording", "summary.json", "spin.prof"} <= {path.name for path in directory.iterdir()}
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in [directory, *directory.rglob("*")])
    figures = read_summary(directory)
    assert figures["event"] == "cpu-clock" and figures["labels"] == {"team": "a=b"}
    assert 4000 < figures["samples"]["counted"] < 9000
    top = figures["binaries"][0]
    assert (top["name"], top["path"], top["profile"]) == ("spin", str(programs["spin"]), "spin.prof")
    assert top["build_id"] == read_build_id(programs["spin"])
    assert not (directory / "binaries" / top["build_id"]).exists()
    assert re.search(rf"^ +\d+\.\d% +{top['samples']} +spin +spin\.prof \(enough samples", result.stderr, re.M)
    assert f"-g -fdebug-info-for-profiling -fprofile-sample-use={directory}/spin.prof\n" in result.stderr


def test_command_keeps_standard_streams_and_exit_status(tmp_path, programs):
    result = record(tmp_path / "out", "--", "sh", "-c", f"cat; ls /proc/$$/fd; exec {programs['spin']} 50 7",
                    status=7, input="typed\n")
    assert result.stdout.split() == ["typed", "0", "1", "2"]
    assert (tmp_path / "out/spin.prof").exists()
    record(tmp_path / "killed", "--", "sh", "-c", f"{programs['spin']} 50; kill -KILL $$", status=137)
    assert (tmp_path / "killed/spin.prof").exists()


def test_selected_binary_without_samples_fails_and_lists_sampled_binaries(tmp_path, programs):
    messages = record(tmp_path, *programs.get_breakpoint_options("paths"), "--binary", "spin", "--", programs["paths"],
                      status=1).stderr
    assert "--binary spin: no samples fell in such a binary (sampled: paths)" in messages
    assert not list(tmp_path.glob("*.prof"))


def test_overwrite_without_samples_fails_and_preserves_old_recording(tmp_path, programs):
    never = ("-e", "mem:0x1000:x", "--", "true")
    assert "no samples" in record(tmp_path / "empty", *never, status=1).stderr
    assert not list((tmp_path / "empty").glob("*.prof"))
    record(tmp_path / "empty", "--", programs["spin"], 50)
    for old, new in itertools.product([(), ("--interval", 10)], repeat=2):
        record(tmp_path / "out", "--overwrite", *old, "--", programs["spin"], 50)
        record(tmp_path / "out", "--overwrite", *new, *never, status=1)
        assert len(list((tmp_path / "out").rglob("spin.prof"))) == 1


def test_append_preserves_profiles_that_cannot_be_regenerated(tmp_path, programs):
    directory, app = tmp_path / "out", tmp_path / "app"
    shutil.copy(programs["spin_one"], app)
    record("out", *CLOCK, "--binary", "./app", "--", app, 100, cwd=tmp_path)
    first = (directory / "app.prof").read_text()
    shutil.copy(programs["spin_two"], app)
    assert "of the samples, is left out" in record(directory, *CLOCK, "--append", "--", app, 100).stderr
    profiles = [path.read_text() for path in directory.glob("app.*.prof")]
    assert len(profiles) == 2 and first in profiles and (directory / "app.prof").read_text() in set(profiles) - {first}
    other_event = record(directory, "--append", "-e", "cpu-clock:u", "--", app, 10)
    assert "still come from cpu-clock;" in other_event.stderr and read_summary(directory)["event"] == "cpu-clock"
    assert first in [path.read_text() for path in directory.glob("app.*.prof")]


def test_root_exports_from_archived_binary_of_other_user(public_directory, programs):
    work = public_directory / "archived"
    work.mkdir()
    work.chmod(0o777)
    shutil.copy(programs["spin_one"], work / "app")
    record("out", "--", "sh", "-c", "./app 100; rm app", cwd=work, env=SUDO_ENVIRONMENT)
    assert "work_one:" in run(PROFILER, "export", work / "out", "--format", "llvm", "--binary", "app", "-o", "-").stdout


def test_existing_recording_requires_append_or_overwrite(tmp_path, programs):
    directory = tmp_path / "out"
    exact = (*programs.get_breakpoint_options("paths"), "--", programs["paths"])
    record(directory, *exact)
    assert_one_line(record(directory, *exact, status=1), "already contains a recording")
    record(directory, "--append", *exact)
    assert read_summary(directory)["samples"]["taken"] == sum(export_folded(directory).values()) == 2 * 1370

    gone = tmp_path / "gone"
    record(directory, "--overwrite", "--", "sh", "-c", f"cp {programs['spin']} {gone}; {gone} 100; rm {gone}")
    run(PROFILER, "export", directory, "--format", "folded")
    retained = directory / "binaries" / read_summary(directory)["binaries"][0]["build_id"]
    mine = [directory / "notes.prof", directory / "binaries/notes"]
    for path in mine:
        path.write_text("mine")
    old = [retained, directory / "gone.prof", directory / "profile.folded"]
    assert all(path.exists() for path in old)
    record(directory, "--overwrite", *exact)
    assert read_summary(directory)["samples"]["taken"] == 1370
    assert not any(path.exists() for path in old) and all(path.exists() for path in mine)


def test_output_directory_is_locked_against_second_run(host, programs):
    result = host.run_script(f"""
        start -F 999 --pid $$
        $record --overwrite -- true || echo refused
        {programs["spin"]} 100
        finish
    """)
    assert result.stdout == "refused\n" and "another bpfsampleprof is writing" in result.stderr


def test_symbolic_links_are_not_followed(tmp_path, programs):
    directory, victim = tmp_path / "out", tmp_path / "victim"
    directory.mkdir()
    victim.write_text("untouched")
    for name in ("spin.prof", "summary.json", "recording.partial"):
        (directory / name).symlink_to(victim)
    record(directory, "--", programs["spin"], 50)
    assert victim.read_text() == "untouched" and not (directory / "spin.prof").is_symlink()
    (tmp_path / "link").symlink_to(directory)
    assert_one_line(record(f"{tmp_path}/link/", "--overwrite", "--", "true", status=1), "is a symbolic link")


def test_file_names_are_sanitized_and_shell_quoted(tmp_path):
    program = build("spin.c", os.fsdecode(bytes(tmp_path) + b"/..\x1b[2J\xff\n$(x) '"))
    result = record(tmp_path / "it's", "--", program, 100)
    assert "\x1b" not in result.stderr
    name = read_summary(tmp_path / "it's")["binaries"][0]["profile"]
    assert name == "_.?[2J??$(x) '.prof" and (tmp_path / "it's" / name).exists()
    word = re.search(r"-fprofile-sample-use=(.*)", result.stderr)[1]
    assert run("sh", "-c", f"printf %s {word}").stdout == f"{tmp_path}/it's/{name}"


def test_sudo_user_runs_command_and_owns_output(public_directory, programs):
    directory = public_directory / "sudo"
    result = record(directory, "--", "sh", "-c",
                    f"id -u; echo $USER; grep CapEff /proc/$$/status; {programs['spin']} 100", env=SUDO_ENVIRONMENT)
    assert result.stdout.split() == [str(NOBODY), "nobody", "CapEff:", "0" * 16]
    assert (directory / "spin.prof").exists()
    assert {path.stat().st_uid for path in [directory, *directory.rglob("*")]} == {NOBODY}


def test_duration_terminates_command(tmp_path, programs):
    record(tmp_path / "out", "-d", "0.3", "--", programs["spin"], 200000, timeout=60)
    assert read_summary(tmp_path / "out")["duration"] >= 0.3 and (tmp_path / "out/spin.prof").exists()


def test_daemon_of_command_returns_to_profiler_cgroup(tmp_path, programs):
    script = f"cat /proc/self/cgroup > inside; sleep 100 > /dev/null 2>&1 & echo $!; {programs['spin']} 30"
    daemon = int(record("out", "--", "sh", "-c", script, cwd=tmp_path).stdout)
    try:
        own = Path("/proc/self/cgroup").read_text()
        assert Path(f"/proc/{daemon}/cgroup").read_text() == own != (tmp_path / "inside").read_text()
        assert list(read_summary(tmp_path / "out")["cgroups"]) == re.findall("^0::(.*)", own, re.M)
    finally:
        os.kill(daemon, signal.SIGKILL)


def test_stale_command_cgroup_is_removed_and_live_one_is_preserved(host, programs):
    """The live one's is empty too: it is stopped while its command ends."""
    result = host.run_script(f"""
        mkdir $cgroup
        sh -c 'echo $$ > "$0/cgroup.procs" && exec "$@"' $cgroup $record -- {programs['spin']} 500 &
        profiler=$!
        live=$cgroup/bpfsampleprof-$profiler.command
        until grep -qs spin /proc/$(cat $live/cgroup.procs)/comm; do sleep 0.01; done
        kill -STOP $profiler
        until grep -q 'populated 0' $live/cgroup.events; do sleep 0.01; done
        mkdir $cgroup/bpfsampleprof-1.command
        in_cgroup $cgroup {PROFILER} -o $work/other -- {programs['spin']} 30
        echo $live $cgroup/*.command
        kill -CONT $profiler
        wait $profiler""")
    live, *left = result.stdout.split()
    assert left == [live]


def read_until(terminal, pattern):
    seen = b""
    while not re.search(pattern, seen):
        seen += os.read(terminal, 4096)
    return seen


def enter_the_foreground():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A script's background jobs inherit it as ignored.


@pytest.mark.parametrize("wrapper", [[], ["timeout", "100"]], ids=["plain", "in_a_process_group_of_its_own"])
def test_terminal_shows_progress_and_ctrl_c_writes_output(tmp_path, programs, wrapper):
    terminal, inner = pty.openpty()
    with subprocess.Popen([PROFILER, "-d", "60", "-o", tmp_path / "out",
                           "--", *wrapper, programs["spin"], "60000"],
                          stdin=inner, stderr=inner, start_new_session=True,
                          preexec_fn=enter_the_foreground) as profiler:
        os.close(inner)
        read_until(terminal, rb"recording: \d+ s left, [1-9]\d+ samples, 0 lost")
        os.write(terminal, b"\x03")
        read_until(terminal, rb"-fprofile-sample-use=")
        assert profiler.wait(30) == 0
    os.close(terminal)
    assert (tmp_path / "out/spin.prof").exists() and read_summary(tmp_path / "out")["duration"] < 30
