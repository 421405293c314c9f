"""Fixtures for the tests that record: the sample programs, and the machines to run them on."""
import inspect
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from arm64 import SYSROOT, Arm64Guest
from firmware import build_firmware, read_entry_addresses
from runners import KERNELS, EmulatorFault, Guest, Host
from s3_server import Bucket, FaultyProxy, S3Server
from sample_programs import COLLIDING_BUILD_ID, Arm64Programs, SamplePrograms
from support import PROFILING_FLAGS, ROOT, TOOLS, build, run

# Longest first, so that the test processes finish together.
EXECUTION_ORDER = ["guests", "arm64", "packaging", "toolchain", "record", "cli"]


def get_machine_name(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return parameters.get("machine") or parameters.get("machine_and_programs") or parameters.get("guest")


def is_redundant(item):
    """Of the guests, a test with the marker `one_kernel` runs only on the oldest."""
    return item.get_closest_marker("one_kernel") and get_machine_name(item) in list(KERNELS)[1:]


def get_execution_rank(item):
    names = get_xdist_group(item), item.path.parent.name
    return next((index for index, name in enumerate(EXECUTION_ORDER) if name in names), len(EXECUTION_ORDER))


def get_xdist_group(item):
    machine_name = get_machine_name(item)
    if machine_name == "arm64" or "arm64_guest" in item.fixturenames:
        return "arm64"
    return "guests" if machine_name in KERNELS or "guests" in item.fixturenames else item.path.stem


def derive_markers(item):
    """The markers of pytest.ini that follow from the directory and the fixtures of `item`."""
    directory, uses_guest = item.path.parent.name, get_xdist_group(item) in ("guests", "arm64")
    conditions = {
        "root": "root_privileges" in item.fixturenames or (directory == "record" and not uses_guest),
        "guest": uses_guest,
        "browser": "browser" in item.fixturenames,
        "slow": uses_guest or directory in ("toolchain", "packaging") or "s3_server" in item.fixturenames,
    }
    return [name for name, holds in conditions.items() if holds]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of parallel test processes, one boots each guest and one makes each file's fixtures."""
    items[:] = sorted((item for item in items if not is_redundant(item)), key=get_execution_rank)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(get_xdist_group(item)))
        for name in derive_markers(item):
            item.add_marker(name)


def require_root():
    if os.geteuid() != 0:
        pytest.fail('this test needs root; run pytest with sudo, or deselect it with -m "not root"', pytrace=False)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root"):
        require_root()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs a test once more, on a fresh guest, if the emulator brought the guest down."""
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    values = (value[0] if name == "machine_and_programs" else value for name, value in arguments.items())
    guests = [value for value in values if isinstance(value, Guest)]
    if not guests:
        return None
    try:
        pyfuncitem.obj(**arguments)
    except EmulatorFault:
        guests[0].boot()
        pyfuncitem.obj(**arguments)
    return True


@pytest.fixture(scope="session")
def root_privileges():
    """A fixture that requests this one gives all its tests the marker `root`."""
    require_root()


@pytest.fixture(scope="session")
def public_directory():
    """Unlike pytest's own directories, other users can enter this one."""
    with tempfile.TemporaryDirectory(prefix="bpfsampleprof-tests-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="session")
def programs(public_directory):
    return SamplePrograms(public_directory / "programs")


@pytest.fixture(scope="session")
def host(public_directory):
    (public_directory / "host").mkdir()
    return Host(public_directory / "host")


@pytest.fixture(scope="session")
def guests(tmp_path_factory, programs):
    """Boots each kernel when it is first asked for."""
    booted = {}

    def boot(name):
        if name not in booted or booted[name].process.poll() is not None:
            tools = [shutil.which(tool) for tool in ("setpriv", "crun")] + [TOOLS / "list_ranges"]
            booted[name] = Guest(name, tmp_path_factory.mktemp("guest"), [*tools, *programs.directory.iterdir()])
        return booted[name]

    yield boot
    for guest in booted.values():
        guest.close()


@pytest.fixture(params=KERNELS)
def guest(request, guests):
    return guests(request.param)


@pytest.fixture(params=["host", *KERNELS])
def machine(request, host):
    return host if request.param == "host" else request.getfixturevalue("guests")(request.param)


@pytest.fixture(scope="session")
def arm64_sysroot():
    run(ROOT / "tests/vm/fetch-sysroot.sh", "arm64", SYSROOT)
    return SYSROOT


@pytest.fixture(scope="session")
def arm64_programs(public_directory, arm64_sysroot):
    return Arm64Programs(public_directory / "arm64")


@pytest.fixture(scope="session")
def arm64_guest(tmp_path_factory, arm64_programs):
    """ARM64_KERNEL chooses another kernel: 6.12, or 6.12-16k with pages of 16 KiB."""
    guest = Arm64Guest("arm64-" + os.environ.get("ARM64_KERNEL", "6.1"), tmp_path_factory.mktemp("guest"),
                       list(arm64_programs.directory.iterdir()))
    yield guest
    guest.close()


@pytest.fixture
def arm64(arm64_guest):
    if arm64_guest.process.poll() is not None:
        arm64_guest.boot()
    return arm64_guest


@pytest.fixture(params=["host", *KERNELS, "arm64"])
def machine_and_programs(request):
    """A machine of either architecture, and its programs."""
    get = request.getfixturevalue
    if request.param == "arm64":
        return get("arm64"), get("arm64_programs")
    return get("host") if request.param == "host" else get("guests")(request.param), get("programs")


@pytest.fixture(scope="session")
def colliding_builds(tmp_path_factory):
    """Two programs named app with one build ID. Their code differs, in size too."""
    return [build("spin.c", tmp_path_factory.mktemp(name) / "app", *PROFILING_FLAGS, level, f"-DWORK={name}",
                  f"-Wl,--build-id=0x{COLLIDING_BUILD_ID}") for name, level in (("first", "-O2"), ("second", "-O0"))]


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    yield server
    server.stop()


@pytest.fixture
def bucket(s3_server, tmp_path):
    return Bucket(s3_server, tmp_path.name)


@pytest.fixture
def s3_proxy(s3_server):
    proxy = FaultyProxy(s3_server)
    yield proxy
    proxy.stop()


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """Cortex-M3 firmware."""
    return build_firmware(tmp_path_factory.mktemp("firmware") / "fw.elf")


@pytest.fixture(scope="session")
def entry_addresses(image):
    return read_entry_addresses(image)
