"""From a clone to an installed program and a package. One build serves all: by clang 14 (the main build is GCC's), by
an ordinary user, without optional libraries, and with the kernel's BTF hidden."""
import re
import shutil
from types import SimpleNamespace

import pytest

from llvm_ir import compile_with_profile, get_likely_arm_probability
from support import AS_NOBODY, MAKE_JOBS, NOBODY, PROFILER, PROGRAMS, ROOT, build, run

WITHOUT_SYSFS = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys && exec "$@"', "sh"]
MAKE = ["make", MAKE_JOBS, "CC=clang-14", "CLANG=clang-14", "CFLAGS=-O0", "WERROR=-Werror",
        "WITHOUT=capstone ncursesw libcurl expat nettle libdebuginfod libdeflate liblzma"]


def clone_tree(directory):
    """Through a repository of its own, so that what is not yet committed is tested too."""
    git = ["git", f"--git-dir={directory}/origin.git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init", "--bare")
    run(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    run(*git, f"--work-tree={ROOT}", "commit", "--message=test")
    run("git", "clone", f"file://{directory}/origin.git", directory / "clone")
    run("chown", "-R", f"{NOBODY}:{NOBODY}", directory)
    return directory / "clone"


def list_files(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def installation(public_directory, root_privileges):
    directory = public_directory / "shipped"
    directory.mkdir()
    clone = clone_tree(directory)

    def make(*arguments):
        run(*WITHOUT_SYSFS, *AS_NOBODY, *MAKE, *arguments, cwd=clone, env={"PATH": "/usr/bin:/bin"}, umask=0o077)

    make("install", f"PREFIX={directory}/the prefix")
    make("deb")
    make("install", f"DESTDIR={directory}/staged")
    staged = list_files(directory / "staged")
    make("uninstall", f"DESTDIR={directory}/staged")
    package, = clone.glob("build/bpfsampleprof_*.deb")
    shutil.move(package, directory)
    shutil.rmtree(clone)
    shutil.rmtree(directory / "origin.git")
    return SimpleNamespace(directory=directory, prefix=directory / "the prefix", package=directory / package.name,
                           staged=staged, program=directory / "the prefix/bin/bpfsampleprof")


def assert_records_usable_profile(program, directory):
    source = shutil.copy(PROGRAMS / "biased_branch.c", directory)
    build(source, directory / "app")
    run(program, "-o", "prof", "-e", "cpu-clock", "-F", 5000, "--", "./app", 20_000_000, cwd=directory)
    module = compile_with_profile("clang-19", source, directory / "prof/app.prof").stdout
    assert 0.8 < get_likely_arm_probability(module) < 0.97
    assert "choose" in run(program, "export", "prof", "--format", "html", "-o", "-", cwd=directory).stdout


def read_help(program, command):
    return run(program, command, "--help", env={"ARGP_HELP_FMT": "rmargin=2000"}).stdout


def list_commands():
    names = re.findall(r'\{"(\w+)", command_\w+\}', (ROOT / "user/main.c").read_text())
    assert "record" in names
    return names


def test_installed_program_records_usable_profile(installation, tmp_path):
    assert_records_usable_profile(installation.program, tmp_path)


def test_package_installs_records_and_purges(installation, tmp_path):
    root = tmp_path / "root"
    (root / "var/lib/dpkg/updates").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={root}", f"--log={tmp_path}/log", "--force-script-chrootless", "--force-depends"]
    run(*dpkg, "--install", installation.package)
    assert run(*dpkg, "--verify", "bpfsampleprof").stdout.count("??5") == 0
    assert_records_usable_profile(root / "usr/bin/bpfsampleprof", tmp_path)
    run(*dpkg, "--purge", "bpfsampleprof")
    assert not (root / "usr").exists()


def test_package_declares_version_and_library_dependencies(installation):
    def read_field(name):
        return run("dpkg-deb", "--field", installation.package, name).stdout.strip()

    for command in list_commands():
        assert run(installation.program, command, "--version").stdout == f"bpfsampleprof {read_field('Version')}\n"
    libraries = re.findall(r"\(NEEDED\).*\[(.+)\]", run("readelf", "-d", installation.program).stdout)
    multiarch = run("gcc", "-print-multiarch").stdout.strip()
    owners = run("dpkg", "--search", *(f"*/{multiarch}/{library}" for library in libraries)).stdout
    assert {line.split(":")[0] for line in owners.splitlines()} == {
        dependency.split()[0] for dependency in read_field("Depends").split(",")}
    entries = [line.split() for line in run("dpkg-deb", "--contents", installation.package).stdout.splitlines()]
    assert {(entry[0][1:], entry[1]) for entry in entries} == {("rwxr-xr-x", "root/root"), ("rw-r--r--", "root/root")}


def test_uninstall_removes_all_installed_files(installation):
    assert {"usr/local/bin/bpfsampleprof", "usr/local/share/man/man1/bpfsampleprof.1"} < installation.staged
    assert list_files(installation.directory / "staged") == set()


def test_push_without_libcurl_gives_install_hint(installation, tmp_path):
    result = run(installation.program, "--push", "http://127.0.0.1:1", "--", "true", cwd=tmp_path, status=1)
    assert "install libcurl4-openssl-dev" in result.stderr and not any(tmp_path.iterdir())


def test_man_page_contains_all_help_text(installation):
    page = run("man", "--warnings", "-l", installation.prefix / "share/man/man1/bpfsampleprof.1",
               env={"PATH": "/usr/bin", "MANWIDTH": "1000", "LC_ALL": "C"})
    assert page.stderr == ""
    for command in list_commands():
        section = re.search(rf"^   {command}\n(.*?)^ {{0,3}}\S", page.stdout, re.M | re.S)[1]
        assert re.search(r"^ {7}(-\w, )?--\w", section, re.M) and not re.search(r"^ {8,}--\w", section, re.M)
        for line in read_help(PROFILER, command).splitlines():
            if not re.search(r"--help|--usage|--version|^Mandatory", line):
                assert " ".join(line.replace("`", "").split()).removeprefix("Usage: ").removeprefix("or: ") in \
                    " ".join(section.split())


def test_systemd_unit_is_valid(installation):
    result = run("systemd-analyze", "verify", installation.prefix / "lib/systemd/system/bpfsampleprof.service",
                 env={"PATH": "/usr/bin", "MANPATH": f"{installation.prefix}/share/man"})
    assert result.stdout + result.stderr == ""
