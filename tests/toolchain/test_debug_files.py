"""A recording of a stripped binary gives the unstripped binary's profile, wherever its debug information is."""
import functools
import os
import pwd
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import (PROFILER, PROGRAMS, build, export_folded, read_build_id, read_summary, record, run,
                     split_off_debug_file)
from synthetic_recordings import (export, export_llvm_profile, list_instructions, make_recording, make_samples_in,
                                  parse_profile)

SOURCES = [PROGRAMS / "inline_levels.c", PROGRAMS / "inline_classes.cc"]
FLAGS = {"gcc": [], "clang-14": ["-fdebug-info-for-profiling"], "clang-19": ["-fdebug-info-for-profiling"]}
COMPILERS = ["gcc", "clang-19"]
# Builds that differ only in the form of their debug information then stand in for each other.
FIXED_BUILD_ID = "-Wl,--build-id=0x" + "5a" * 20
SERVER = "http://127.0.0.1:8002"


def compile_app(directory, compiler, *flags):
    directory.mkdir(parents=True, exist_ok=True)
    run(compiler, "-c", "-O2", "-g", "-fno-exceptions", *FLAGS[compiler], *flags, *SOURCES, cwd=directory)
    run(compiler, FIXED_BUILD_ID, *flags, *(f"{source.stem}.o" for source in SOURCES), "-o", "app", cwd=directory)
    return directory / "app"


@dataclass
class Deployment:
    unstripped: Path
    stripped: Path
    recording: Path
    profile: str
    stacks: dict

    def assert_complete(self, *options):
        result = export_llvm_profile(self.recording, "--binary=app", *options)
        assert result.stdout == self.profile and "restore" not in result.stderr
        assert export_folded(self.recording, "--binary=app", *options) == self.stacks

    def assert_reports(self, text, *options):
        """Asserts that `text` is in the messages of the LLVM export, the folded export and `check`."""
        messages = [export_llvm_profile(self.recording, "--binary=app", *options, status=None).stderr,
                    export(self.recording, "folded", "-o", "-", *options).stderr,
                    run(PROFILER, "check", self.stripped, *options, status=1).stdout]
        assert all(text in message for message in messages), messages


@pytest.fixture(scope="module")
def deploy(tmp_path_factory, root_privileges):
    @functools.cache
    def record_stripped(compiler, *flags):
        directory = tmp_path_factory.mktemp("production")
        unstripped, stripped = compile_app(directory / "build", compiler, *flags), directory / "app"
        run("strip", unstripped, "-o", stripped)
        record(directory / "out", "-e", "cpu-clock", "-F", "5000", "--", stripped, 20_000)
        assert "--debug-dir" in read_summary(directory / "out")["binaries"][0]["problem"]
        options = "--binary=app", "--debug-dir", unstripped.parent
        stacks = export_folded(directory / "out", *options)
        assert any(stack[-3:] == ("outer", "middle", "inner") for stack in stacks)
        return Deployment(unstripped, stripped, directory / "out",
                          export_llvm_profile(directory / "out", *options).stdout, stacks)
    return record_stripped


def extract_debug_file(binary, path, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", *options, binary, path)
    return path


@pytest.mark.parametrize("compiler,flags", [
    ("gcc", ""), ("gcc", "-flto"), ("clang-19", ""), ("clang-19", "-flto=thin -fuse-ld=lld")])
def test_debug_file_is_found_by_name_and_by_build_id(deploy, tmp_path, compiler, flags):
    deployment = deploy(compiler, *flags.split())
    for index, (location, compression) in enumerate([
            ("app.debug", "none"), ("deep/down/app.debug", "zlib"), (f".build-id/5a/{'5a' * 19}.debug", "zlib-gnu")]):
        extract_debug_file(deployment.unstripped, tmp_path / str(index) / location,
                           f"--compress-debug-sections={compression}")
        deployment.assert_complete("--debug-dir", tmp_path / str(index))


def test_record_follows_debug_link(deploy, tmp_path):
    deployment = deploy("clang-19")
    app = Path(shutil.copy(deployment.unstripped, tmp_path))
    split_off_debug_file(app, tmp_path / ".debug" / "any name")
    record(tmp_path / "out", "-e", "cpu-clock", "--", app, 20_000)
    assert (tmp_path / "out" / "app.prof").read_text() == \
        export_llvm_profile(tmp_path / "out", "--binary=app", "--debug-dir", deployment.unstripped.parent).stdout


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_dwo_files_are_found_from_separate_debug_file(deploy, tmp_path, compiler, version):
    deployment, symbols = deploy(compiler), tmp_path / "symbols"
    extract_debug_file(compile_app(tmp_path / "build", compiler, "-gsplit-dwarf", version), symbols / "app.debug")
    deployment.assert_complete("--debug-dir", symbols)
    (tmp_path / "build").rename(tmp_path / "moved")
    deployment.assert_reports(f"restore it there or as {symbols}/inline_", "--debug-dir", symbols)
    for file in (tmp_path / "moved").glob("*.dwo"):
        file.rename(symbols / file.name)
    deployment.assert_complete("--debug-dir", symbols)


def test_missing_or_mismatched_dwo_file_is_reported(tmp_path):
    app = compile_app(tmp_path, "clang-19", "-gsplit-dwarf")
    out = make_recording(tmp_path / "out", app, *make_samples_in(app, "outer", "_ZN6shapes3runEi"))
    lost = tmp_path / "inline_classes.dwo"
    for replace, message in (lambda: shutil.copy(tmp_path / "inline_levels.dwo", lost), "from another build"), \
                            (lambda: os.mkfifo(lost), "missing"):
        lost.unlink()
        replace()
        for result in export_llvm_profile(out), export(out, "folded", "-o", "-"):
            assert f"{lost} is {message}" in result.stderr and "outer" in result.stdout


@pytest.mark.parametrize("hint", ["-gdwarf-5", "-fno-split-dwarf-inlining"])
def test_dwarf_4_skeleton_with_inlined_calls_is_rejected_with_working_hint(tmp_path, hint):
    def export_profile(directory, *flags, status):
        app = compile_app(directory, "clang-19", "-gdwarf-4", "-gsplit-dwarf", "-fsplit-dwarf-inlining", *flags)
        return export_llvm_profile(make_recording(directory / "out", app, *make_samples_in(app, "outer")),
                                   status=status)

    assert hint in export_profile(tmp_path / "before", status=1).stderr
    assert "outer:" in export_profile(tmp_path / "after", hint, status=0).stdout


@pytest.mark.parametrize("compiler", COMPILERS)
def test_debug_info_replaces_discarded_local_symbols(tmp_path, compiler):
    app = build("layout.c", tmp_path / "app", "-O2", "-g", *FLAGS[compiler], FIXED_BUILD_ID, compiler=compiler)
    out = make_recording(tmp_path / "out", app, *make_samples_in(app, "accumulate", "choose"))
    with_symbols = export_llvm_profile(out).stdout
    run("strip", "--discard-all", "--keep-section=.debug_*", app)
    assert " accumulate" not in run("nm", app).stdout and "accumulate" in with_symbols
    assert export_llvm_profile(out).stdout == with_symbols and "accumulate" not in export(out, "bolt", "-o", "-").stdout
    run("strip", "--strip-debug", app)
    assert "% in code without a symbol" in export(out, "symbol-order", "-o", "-").stderr


@pytest.mark.parametrize("kind", ["llvm", "symbol-order"])
def test_truncated_or_unreadable_debug_file_is_reported(deploy, tmp_path, kind):
    deployment = deploy("clang-19")
    (tmp_path / "app").write_bytes(deployment.unstripped.read_bytes()[:-3000])
    arguments = [deployment.recording, kind, "--binary", "app", "--debug-dir", tmp_path, "-o", "-"]
    assert f"{tmp_path}/app is truncated" in export(*arguments, status=1).stderr
    os.chown(tmp_path / "app", 1234, 1234)
    (tmp_path / "app").chmod(0o600)
    assert f"{tmp_path}/app may not be read" in export(*arguments, status=1).stderr


def read_libdw_version():
    library = Path(re.search(r"libdw.* => (\S+)", run("ldd", PROFILER).stdout)[1])
    return int(re.search(r"libdw-0\.(\d+)", library.resolve().name)[1])


def test_dwp_file_is_read_or_reported_by_libdw_version(deploy, tmp_path):
    deployment, symbols = deploy("clang-19"), tmp_path / "symbols"
    app = compile_app(tmp_path / "build", "clang-19", "-gsplit-dwarf")
    extract_debug_file(app, symbols / "app.debug")
    run("llvm-dwp-19", "-e", app, "-o", symbols / "app.dwp", cwd=app.parent)
    app.parent.rename(tmp_path / "moved")
    deployment.assert_reports(f"cannot read {symbols}/app.dwp; restore {app.parent}/inline_", "--debug-dir", symbols)
    if read_libdw_version() >= 191:
        (symbols / "app.dwp").rename(symbols / "app.debug.dwp")
    else:
        (tmp_path / "moved").rename(app.parent)
    deployment.assert_complete("--debug-dir", symbols)


@pytest.mark.parametrize("flags,name,sections", [
    ("-g", "app", ".debug_*"), ("-g", "app", ".debug_str"),
    ("-gsplit-dwarf", "inline_levels.dwo", ".debug_*"), ("-gsplit-dwarf", "inline_levels.dwo", ".debug_str.dwo")])
def test_zstd_sections_are_read_or_reported_by_libdw_version(deploy, tmp_path, flags, name, sections):
    deployment = deploy("clang-19")
    compile_app(tmp_path, "clang-19", flags)
    run("llvm-objcopy-19", f"--compress-sections={sections}=zstd", tmp_path / name)
    if read_libdw_version() < 189:
        deployment.assert_reports(f"in {tmp_path / name}; run objcopy --decompress-debug-sections", "--debug-dir",
                                  tmp_path)
        run("objcopy", "--decompress-debug-sections", tmp_path / name)
    deployment.assert_complete("--debug-dir", tmp_path)


@pytest.mark.parametrize("compressed", ["app", "app.debug"])
def test_readable_debug_file_is_preferred_over_zstd_one(deploy, tmp_path, compressed):
    deployment = deploy("clang-19")
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    readable = extract_debug_file(deployment.unstripped, second / "app.debug")
    source = deployment.unstripped if compressed == "app" else readable
    run("llvm-objcopy-19", "--compress-debug-sections=zstd", source, first / compressed)
    deployment.assert_complete("--debug-dir", first, "--debug-dir", second)


def run_dwz(deployment, directory, *options):
    """Debug files as a distribution packages them. Returns the common one."""
    files = [extract_debug_file(deployment.unstripped, directory / name) for name in ("app.debug", "twin.debug")]
    run("dwz", *options, "-m", directory / "common.debug", "-M", "/nowhere/common.debug", *files)
    files[1].unlink()
    return directory / "common.debug"


@pytest.mark.parametrize("flags", ["", "-flto"])
def test_dwz_file_is_found_by_name_and_by_build_id(deploy, tmp_path, flags):
    deployment = deploy("gcc", *flags.split())
    common = run_dwz(deployment, tmp_path)
    build_id = read_build_id(common)
    deployment.assert_complete("--debug-dir", tmp_path)
    (tmp_path / ".build-id" / build_id[:2]).mkdir(parents=True)
    moved = common.rename(tmp_path / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug")
    deployment.assert_complete("--debug-dir", tmp_path)
    moved.unlink()
    deployment.assert_reports("dwz file /nowhere/common.debug, which is missing", "--debug-dir", tmp_path)
    run_dwz(deployment, tmp_path, "--dwarf-5")
    deployment.assert_reports("run dwz without --dwarf-5", "--debug-dir", tmp_path)


@pytest.fixture
def debuginfod(deploy, tmp_path):
    """Debian's server, with a stripped binary, its debug file and a dwz file. It would listen on every address,
    so it gets a network of its own. Gives the command that enters that network."""
    deployment = deploy("gcc")
    common = run_dwz(deployment, tmp_path / "served")
    shutil.copy(deployment.stripped, common.parent)
    script = 'busybox ip link set lo up && exec debuginfod -p 8002 -d :memory: -F "$0"'
    with subprocess.Popen(["unshare", "--net", "sh", "-c", script, common.parent], env={"PATH": os.environ["PATH"]},
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        enter = ["nsenter", f"--net=/proc/{server.pid}/ns/net"]
        try:
            deadline = time.monotonic() + 60
            while os.readlink(f"/proc/{server.pid}/ns/net") == os.readlink("/proc/self/ns/net") or any(
                    run(*enter, "busybox", "wget", "-qO/dev/null", f"{SERVER}/buildid/{path}", status=None).returncode
                    for path in (f"{read_build_id(common)}/debuginfo", f"{'5a' * 20}/debuginfo",
                                 f"{'5a' * 20}/executable")):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            yield enter
        finally:
            server.kill()


def test_debuginfod_is_used_only_when_urls_are_set(deploy, debuginfod, tmp_path):
    deployment, cache = deploy("gcc"), tmp_path / "cache"

    def read_request_counts():
        metrics = run(*debuginfod, "busybox", "wget", "-qO-", f"{SERVER}/metrics").stdout
        return re.findall(r"^http_requests_total(?!.*metrics).*", metrics, re.M)

    def fetch(status, **environment):
        return run(*debuginfod, PROFILER, "export", deployment.recording, "--format=llvm", "--binary=app", "-o-",
                   env={"DEBUGINFOD_CACHE_PATH": str(cache), "PATH": os.environ["PATH"], **environment}, status=status)

    away = deployment.stripped.rename(tmp_path / "away")
    try:
        before = read_request_counts()
        for environment in {}, {"DEBUGINFOD_URLS": ""}:
            assert "DEBUGINFOD" not in fetch(1, **environment).stderr
        assert before and read_request_counts() == before and not cache.exists()
        assert fetch(0, DEBUGINFOD_URLS=SERVER).stdout == deployment.profile and read_request_counts() != before
        shutil.rmtree(cache)
        assert "DEBUGINFOD_URLS gave nothing" in fetch(1, DEBUGINFOD_URLS=f"{SERVER}/elsewhere").stderr
    finally:
        away.rename(deployment.stripped)


def test_debuginfod_caches_in_home_of_sudo_user(deploy, debuginfod, public_directory):
    deployment, user = deploy("gcc"), pwd.getpwnam("nobody")
    home = public_directory / "debuginfod-home"
    home.mkdir()
    os.chown(home, user.pw_uid, user.pw_gid)
    (home / "passwd").write_text(f"nobody:x:{user.pw_uid}:{user.pw_gid}::{home}:/bin/sh\n")
    script = f"mount --bind {home}/passwd /etc/passwd && exec {PROFILER} check {deployment.stripped}"
    result = run(*debuginfod, "unshare", "--mount", "sh", "-c", script,
                 env={"PATH": os.environ["PATH"], "HOME": "/root", "DEBUGINFOD_URLS": SERVER,
                      "SUDO_UID": str(user.pw_uid), "SUDO_GID": str(user.pw_gid)})
    assert f"of the code, in {home}/" in result.stdout


def export_stripped_profile(app, *functions):
    """The profile of samples in these functions, which must be the same once the binary is stripped."""
    out = make_recording(app.parent / "out", app, *make_samples_in(app, *functions))
    expected = export_llvm_profile(out).stdout
    split_off_debug_file(app, app.parent / "symbols" / "app.dbg")
    assert export_llvm_profile(out, "--debug-dir", app.parent / "symbols").stdout == expected
    return parse_profile(expected)


def test_mixed_compile_units_give_same_profile_as_separate_ones(tmp_path):
    units = [("gcc", "-gdwarf-2"), ("clang-19", "-gdwarf-5"), ("gcc", "-gdwarf-5", "-gsplit-dwarf"),
             ("clang-14", "-gdwarf-4"), ("gcc", "-gdwarf-4", "-gz")]
    alone = {}
    for index, (compiler, *flags) in enumerate(units):
        renames = [f"-D{name}={name}{index}" for name in ("main", "outer", "unrolled", "levels_sink", "levels_steps")]
        run(compiler, "-c", "-O2", "-g", "-fPIC", *FLAGS[compiler], *flags, *renames, SOURCES[0], "-o",
            tmp_path / f"{index}.o")
        (tmp_path / str(index)).mkdir()
        run("gcc", "-shared", tmp_path / f"{index}.o", "-o", tmp_path / str(index) / "app")
        alone.update(export_stripped_profile(tmp_path / str(index) / "app", f"outer{index}"))
    run("gcc", "-shared", *sorted(tmp_path.glob("*.o")), "-o", tmp_path / "app")
    mixed = export_stripped_profile(tmp_path / "app", *(f"outer{index}" for index in range(len(units))))
    assert set(mixed) == set(alone) and len({key[0] for key in mixed}) == len(units)


@pytest.mark.parametrize("compiler,flags,part", [
    ("gcc", "-freorder-blocks-and-partition", "work.cold"), ("gcc", "-flto", "work.cold"),
    ("clang-19", "-fbasic-block-sections=all", "work.__part.1")])
def test_cold_parts_are_attributed_to_parent_function(tmp_path, compiler, flags, part):
    (tmp_path / "app.c").write_text("""#include <stdlib.h>
        volatile int sink;
        __attribute__((noinline, used)) void work(int count) {
            if (count == 77) {
                sink = 5;
                abort();
            }
            sink = count;
        }
        int main(int count, char **words) { work(count); }""")
    run(compiler, "-O2", "-g", *FLAGS[compiler], flags, "app.c", "-o", "app", cwd=tmp_path)
    parts = {function for function, *_ in list_instructions(tmp_path / "app") if function.startswith("work")}
    profile = export_stripped_profile(tmp_path / "app", *parts)
    assert part in parts and {key[0] for key in profile} == {"work"} and profile["work", "2"] > 0


@pytest.mark.parametrize("linker", ["gold", "lld"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_icf_code_is_attributed_to_each_folded_function(tmp_path, compiler, linker):
    body = "extern volatile int sink;\nint {}(int x) {{{}\nsink = x;\nreturn sink * 7; }}\n"
    (tmp_path / "one.c").write_text(body.format("one", ""))
    (tmp_path / "two.c").write_text(body.format("two", "\n" * 10))
    (tmp_path / "main.c").write_text("int sink, one(int), two(int); int main() { return one(1) + two(2); }")
    run(compiler, "-O2", "-g", *FLAGS[compiler], "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all",
        "main.c", "two.c", "one.c", "-o", "app", cwd=tmp_path)
    assert len({line.split()[0] for line in run("nm", tmp_path / "app").stdout.splitlines()
                if line.endswith((" one", " two"))}) == 1
    lines = {
        key for key in export_stripped_profile(tmp_path / "app", "one", "two") if key[1].isdigit() and key[1] != "0"}
    assert lines == {("one", "1"), ("one", "2"), ("two", "11"), ("two", "12")}
