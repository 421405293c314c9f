"""The executable of `make static`, on hosts that have none of its libraries."""
import json
import os
import re
import shutil

import pytest

from runners import KERNELS, Guest
from support import BUILD, MAKE_JOBS, PROFILING_FLAGS, ROOT, build, run

STATIC_PROFILER = BUILD / "static" / "bpfsampleprof"
USER_ID = 4321
RECORD = ["-o", "/tmp/prof", "-e", "cpu-clock", "-F", "2000"]
ENTER_ROOT = 'mount -t proc proc "$0/proc" && mount -t sysfs sysfs "$0/sys" && exec chroot "$0" "$@"'


@pytest.fixture(scope="module")
def make_messages():
    STATIC_PROFILER.unlink(missing_ok=True)
    return run("make", "-s", MAKE_JOBS, "static", f"BUILD={os.path.relpath(BUILD, ROOT)}", "CFLAGS=-O0",
               cwd=ROOT).stderr


@pytest.fixture(scope="module")
def files(make_messages, tmp_path_factory):
    """A directory with the profiler, a program to sample and busybox, all static."""
    directory = tmp_path_factory.mktemp("static")
    shutil.copy(STATIC_PROFILER, directory)
    shutil.copy(shutil.which("busybox"), directory)
    build("biased_branch.c", directory / "app", *PROFILING_FLAGS, "-static")
    return directory


@pytest.fixture
def root(files, tmp_path, root_privileges):
    directory = shutil.copytree(files, tmp_path / "root")
    for name in ("proc", "sys", "tmp", "etc"):
        (directory / name).mkdir()
    directory.chmod(0o755)
    (directory / "tmp").chmod(0o1777)
    return directory


def run_profiler(root, *arguments, status=0, **variables):
    return run("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", ENTER_ROOT, root, "/bpfsampleprof",
               *arguments, status=status, env={"PATH": "/usr/sbin:/usr/bin", **variables})


def assert_profiles_app(run_command):
    """`run_command` takes the profiler's arguments, and returns its standard output."""
    run_command(*RECORD, "-g", "--", "/app", "20000000")
    assert re.search(r"^choose:[1-9]\d*:", run_command("export", "/tmp/prof", "--format", "llvm", "--binary", "app",
                                                       "-o", "-"), re.M)
    assert "main;choose;often " in run_command("export", "/tmp/prof", "--format", "folded", "-o", "-")
    assert re.search(r"%.* often", run_command("report", "/tmp/prof"))
    assert "imul" in run_command("report", "/tmp/prof", "--annotate", "often")


def test_static_executable_loads_no_shared_libraries(make_messages):
    """glibc makes the linker warn of each such call: dlopen(), getpwnam(), getaddrinfo() and so on."""
    assert "statically linked applications" not in make_messages
    assert "INTERP" not in run("readelf", "--program-headers", STATIC_PROFILER).stdout


def test_static_executable_works_in_empty_root(root):
    assert_profiles_app(lambda *arguments: run_profiler(root, *arguments).stdout)


@pytest.mark.guest
def test_static_executable_works_in_guest_without_libraries(files, tmp_path):
    class StaticGuest(Guest):
        def install(self, root, files):
            return shutil.copytree(files, root) / "busybox"

    guest = StaticGuest(next(iter(KERNELS)), tmp_path, files)
    try:
        assert_profiles_app(lambda *arguments: guest.run_shell(" ".join(["/bpfsampleprof", *arguments])).stdout)
    finally:
        guest.close()


def test_sudo_user_comes_from_etc_files(root):
    (root / "etc/nsswitch.conf").write_text("passwd: sss files\ngroup: sss files\n")
    (root / "etc/passwd").write_text(f"root:x:0:0::/root:/bin/sh\nada:x:{USER_ID}:100::/home/ada:/bin/sh\n")
    (root / "etc/group").write_text("users:x:100:ada\nstaff:x:50:bob,ada\naudio:x:29:bob\n")
    result = run_profiler(root, *RECORD, "--", "/busybox", "sh", "-c",
                          "/app 5000000; echo $HOME; /busybox grep Groups /proc/self/status",
                          SUDO_UID=str(USER_ID), SUDO_GID="100")
    assert result.stdout.split() == ["/home/ada", "Groups:", "50", "100"]
    assert (root / "tmp/prof/app.prof").stat().st_uid == USER_ID


def test_unknown_sudo_user_is_reported(root):
    result = run_profiler(root, *RECORD, "--", "/app", "5000000", SUDO_UID=str(USER_ID), SUDO_GID="100")
    assert f"user {USER_ID} is not in /etc/passwd" in result.stderr
    assert (root / "tmp/prof/app.prof").stat().st_uid == USER_ID


def test_non_ascii_names_need_no_locale(root):
    (root / "app").rename(root / "café")
    run_profiler(root, *RECORD, "--", "/café", "5000000")
    assert "café" in [binary["name"] for binary in json.loads((root / "tmp/prof/summary.json").read_text())["binaries"]]


def test_features_missing_from_static_executable_are_reported(root):
    result = run_profiler(root, "--push", "http://127.0.0.1:1", "--", "/app", status=1)
    assert "the static executable has no --push" in result.stderr
    assert re.search(r"^note +build +static: no --push", run_profiler(root, "check").stdout, re.M)
    run_profiler(root, *RECORD, "--", "/app", "5000000")
    (root / "app").unlink()
    result = run_profiler(root, "export", "/tmp/prof", "--format", "llvm", "--binary", "app", "-o", "-", status=1,
                          DEBUGINFOD_URLS="http://127.0.0.1:1")
    assert "the static executable cannot load libdebuginfod" in result.stderr
