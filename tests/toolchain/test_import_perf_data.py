"""perf.data files through the installed perf, and the text that it prints of their branch stacks."""
import os
import shutil
import subprocess

import pytest

from perf_data import BRANCH_ANY_CALL, RECORD_SAMPLE, LoopProgram, PerfData, encode_record, read_branches
from stored_recordings import read_columns
from support import NOBODY, PROFILER, SUDO_ENVIRONMENT, export_folded, read_build_id, read_summary, run

RECORD_COUNT = 20


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return LoopProgram(tmp_path_factory.mktemp("app") / "my (1) app")


@pytest.fixture(scope="module")
def other_build(tmp_path_factory):
    return LoopProgram(tmp_path_factory.mktemp("other") / "other", "-pie", "-DPADDED").path


def create_data(app, path=None, command="app", **settings):
    data = PerfData(**settings)
    data.add_exec(100, command)
    data.add_mapping(100, path or app.path, *app.mapping)
    data.add_fork(101, 100)
    for _ in range(RECORD_COUNT):
        data.add_sample(101, [app.bias + app.leaf, app.bias + app.return_to_work], app.get_entries(), tid=102)
    return data


def import_file(directory, path, *options, **settings):
    return run(PROFILER, "import", path, "-o", directory / "out", "--overwrite", *options, **settings)


def list_profiles(directory):
    return [path.name for path in (directory / "out").glob("*.prof")]


@pytest.mark.parametrize("has_call_chains", [False, True])
def test_branch_records_of_perf_data_become_ranges(tmp_path, app, has_call_chains):
    data = create_data(app, has_call_chains=has_call_chains)
    data.add_lost(100, 7)
    data.build_ids[app.path] = read_build_id(app.path)
    import_file(tmp_path, data.write(tmp_path / "perf.data"))
    assert read_branches(tmp_path / "out") == app.get_expected_branches(RECORD_COUNT)
    assert export_folded(tmp_path / "out") == {("work", "hot")[not has_call_chains:]: RECORD_COUNT}
    samples, columns = read_summary(tmp_path / "out")["samples"], read_columns(tmp_path / "out")
    assert (samples["taken"], samples["lost"]["by_perf"]) == (RECORD_COUNT + 7, 7)
    assert (columns["[samples]", "pid"], columns["[samples]", "tid"]) == (["101"], ["102"])
    assert list_profiles(tmp_path) == [f"{app.path.name}.prof"]


@pytest.mark.parametrize("options, has_call_chains", [
    *((f"--show-mmap-events -F {fields}", has_call_chains) for has_call_chains in (False, True)
      for fields in ("ip,brstack", "pid,ip,brstack --show-task-events", "pid,brstack", "+brstack,+insn,+misc")),
    ("-F +brstack", False),
])
def test_branch_records_of_text_become_ranges(tmp_path, app, options, has_call_chains):
    path = create_data(app, has_call_chains=has_call_chains).write(tmp_path / "perf.data")
    text = run("perf", "script", "-i", path, *options.split()).stdout
    for form in text, "".join(line.strip() + "\r\n" for line in text.splitlines()):
        import_file(tmp_path, "-", input=form)
        assert {stack[-1]: count for stack, count in export_folded(tmp_path / "out").items()} == {"hot": RECORD_COUNT}
        assert read_branches(tmp_path / "out") == app.get_expected_branches(RECORD_COUNT)


def test_records_of_calls_only_give_no_ranges(tmp_path, app):
    data = create_data(app, branch_filter=BRANCH_ANY_CALL).write(tmp_path / "perf.data")
    import_file(tmp_path, data, "--elf", app.path)
    assert not read_branches(tmp_path / "out") and export_folded(tmp_path / "out") == {("hot",): RECORD_COUNT}


def test_call_chain_does_not_depend_on_perf_configuration_or_host_limit(tmp_path, app):
    data = PerfData(has_call_chains=True)
    data.add_mapping(100, app.path, *app.mapping)
    data.add_sample(100, [app.bias + app.leaf] + [app.bias + app.functions["work"] + 1] * 300)
    (tmp_path / ".perfconfig").write_text("[call-graph]\norder = caller\n")
    import_file(tmp_path, data.write(tmp_path / "perf.data"), "--elf", app.path,
                env={**os.environ, "HOME": str(tmp_path)})
    assert export_folded(tmp_path / "out") == {("work",) * 300 + ("hot",): 1}


def test_symbolic_branch_records_are_reported(tmp_path, app):
    text = run("perf", "script", "-i", create_data(app).write(tmp_path / "perf.data"), "-F", "+brstacksym").stdout
    assert f"{RECORD_COUNT} branch records have no addresses" in import_file(tmp_path, "-", input=text).stderr
    assert export_folded(tmp_path / "out") == {("hot",): RECORD_COUNT}


@pytest.mark.parametrize("has_call_chains", [False, True])
def test_any_command_name_is_read(tmp_path, app, has_call_chains):
    commands = ["#1", "# x", "|5 y", "dd", "123", "a 1 1.5: b:", "x [001]", "PERF_RECORD_COM", "0x1 (/a)", "insn: 8d",
                "a\tb", "worker 7", "ABI:2", "metric:", "two\nlines"]
    data = PerfData(has_call_chains=has_call_chains)
    for pid, command in enumerate(commands, 100):
        data.add_exec(pid, command)
        data.add_mapping(pid, app.path, *app.mapping)
        data.add_sample(pid, [app.bias + app.leaf], app.get_entries())
    import_file(tmp_path, data.write(tmp_path / "perf.data"))
    expected = {command.replace("\t", "?").split("\n")[-1]: 1 for command in commands}
    assert read_summary(tmp_path / "out")["commands"] == expected
    assert read_branches(tmp_path / "out") == app.get_expected_branches(len(commands))


@pytest.mark.parametrize("has_build_id, reason", [(True, "another build than the one"), (False, "is another build")])
def test_rebuilt_binary_is_not_used(tmp_path, app, other_build, has_build_id, reason):
    path = shutil.copy(other_build, tmp_path / "app")
    data, build_id = create_data(app, path), read_build_id(app.path)
    data.build_ids = {path: build_id} if has_build_id else {}
    data.write(tmp_path / "perf.data")
    assert reason in import_file(tmp_path, tmp_path / "perf.data").stderr
    assert export_folded(tmp_path / "out") == {("[app]",): RECORD_COUNT} and not list_profiles(tmp_path)
    cached = tmp_path / ".debug" / ".build-id" / build_id[:2] / build_id[2:] / "elf"
    cached.parent.mkdir(parents=True)
    shutil.copy(app.path, cached)
    import_file(tmp_path, tmp_path / "perf.data", *([] if has_build_id else ["--elf", cached]),
                env={**os.environ, "HOME": str(tmp_path)})
    assert read_branches(tmp_path / "out") == app.get_expected_branches(RECORD_COUNT)


def test_short_build_id_that_old_perf_padded_is_accepted(tmp_path):
    app = LoopProgram(tmp_path / "app", "-pie", "-Wl,--build-id=md5")
    data = create_data(app)
    data.build_ids[app.path] = read_build_id(app.path).ljust(40, "0")
    import_file(tmp_path, data.write(tmp_path / "perf.data"))
    assert list_profiles(tmp_path) == ["app.prof"]


@pytest.fixture(scope="module")
def recorded_data(tmp_path_factory, app, root_privileges):
    path = tmp_path_factory.mktemp("recorded") / "perf.data"
    run("perf", "record", "-N", "-F", "2000", "-e", "cpu-clock", "-g", "-o", path, "sh", "-c",
        '"$0"; dd if=/dev/zero of=/dev/null bs=1M count=1000', app.path)
    return path


def test_recorded_data_keeps_every_sample_and_kernel_frame(tmp_path, recorded_data):
    import_file(tmp_path, recorded_data)
    lines = run("perf", "script", "-i", recorded_data, "-G", "-F", "pid,ip,sym").stdout.splitlines()
    samples = [line.split() for line in lines]
    stacks, columns = export_folded(tmp_path / "out"), read_columns(tmp_path / "out")
    assert sum(stacks.values()) == len(samples) and set(columns["[samples]", "pid"]) == {row[0] for row in samples}
    for name in "hot", *{row[2] for row in samples if row[1].startswith("ffff") and row[2] != "[unknown]"}:
        assert sum(count for stack, count in stacks.items() if stack[-1] == name) == \
            sum(row[2] == name for row in samples) > 0
    assert all(int(address, 0) < 2**48 for address in columns["[locations]", "address"])


def test_data_is_read_from_pipe_and_under_sudo(tmp_path, recorded_data):
    import_file(tmp_path, recorded_data)
    expected = read_summary(tmp_path / "out")["commands"]
    with subprocess.Popen(["cat", recorded_data], stdout=subprocess.PIPE) as pipe:
        import_file(tmp_path, "-", stdin=pipe.stdout)
    assert read_summary(tmp_path / "out")["commands"] == expected
    os.chown(tmp_path, NOBODY, NOBODY)
    run(PROFILER, "import", recorded_data, "-o", "sudo", cwd=tmp_path, env=SUDO_ENVIRONMENT)
    assert read_summary(tmp_path / "sudo")["commands"] == expected


def test_perf_may_be_a_shell_script_or_missing(tmp_path, app):
    data, environment = create_data(app).write(tmp_path / "perf.data"), {**os.environ, "PATH": str(tmp_path)}
    assert "install the package linux-perf" in import_file(tmp_path, data, env=environment, status=1).stderr
    (tmp_path / "perf").write_text(f'#!/bin/sh\nrelease=$({shutil.which("uname")} -r) || exit\n'
                                   f'exec {shutil.which("perf")} "$@"\n')
    (tmp_path / "perf").chmod(0o755)
    import_file(tmp_path, data, env=environment)
    assert export_folded(tmp_path / "out") == {("hot",): RECORD_COUNT}


def test_truncated_data_is_rejected(tmp_path, app):
    path = create_data(app).write(tmp_path / "perf.data")
    for size in 50, 2000:
        (tmp_path / "short").write_bytes(path.read_bytes()[:size])
        assert "may be truncated" in import_file(tmp_path, tmp_path / "short", status=1).stderr
        assert not (tmp_path / "out").exists()


def test_truncated_pipe_format_is_reported(tmp_path, app):
    path = tmp_path / "perf.data"
    with path.open("wb") as output:
        subprocess.run(["perf", "record", "-qN", "-e", "cpu-clock", "-o", "-", app.path], stdout=output, check=True)
    assert "truncated" not in import_file(tmp_path, path).stderr.replace(str(tmp_path), "")
    expected = export_folded(tmp_path / "out")
    path.write_bytes(path.read_bytes() + encode_record(RECORD_SAMPLE, bytes(32))[:-8])
    assert "perf.data is truncated" in import_file(tmp_path, path).stderr
    assert export_folded(tmp_path / "out") == expected


def test_report_of_perf_data_points_to_import(tmp_path, app):
    path = create_data(app).write(tmp_path / "perf.data")
    assert f"`bpfsampleprof import {path} -o DIR`" in run(PROFILER, "report", path, status=1).stderr
