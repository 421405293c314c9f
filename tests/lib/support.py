"""Helpers that the end-to-end tests and the benchmarks share."""
import json
import os
import re
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
PROFILER = ROOT / os.environ.get("PROFILER", BUILD / "bpfsampleprof")
TOOLS = BUILD / "tests" / "tools"
PROGRAMS = ROOT / "tests" / "programs"
PROFILING_FLAGS = ["-O2", "-g", "-fdebug-info-for-profiling"]
# Parallel test processes share the CPUs.
MAKE_JOBS = f"-j{max(os.cpu_count() // int(os.environ.get('PYTEST_XDIST_WORKER_COUNT', 1)), 1)}"
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
SUDO_ENVIRONMENT = {**os.environ, "SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}


def run(*command, status=0, **options):
    """Runs a command to its end and checks its exit status, unless `status` is None."""
    options.setdefault("timeout", 300)
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            errors="backslashreplace", **options)
    assert status is None or result.returncode == status, \
        f"{result.args} gave {result.returncode}:\n{result.stdout[-2000:]}{result.stderr[-6000:]}"
    return result


def build(source, output, *flags, compiler="clang-19"):
    """Compiles a file of tests/programs, or any absolute path."""
    run(compiler, PROGRAMS / source, "-o", output, *(flags or PROFILING_FLAGS))
    return Path(output)


def read_build_id(binary):
    return run("readelf", "--notes", binary).stdout.split("Build ID: ")[1].split()[0]


def split_off_debug_file(binary, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", binary, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", binary)


def record(directory, *arguments, **options):
    return run(PROFILER, "-o", directory, *arguments, **options)


def read_summary(directory):
    return json.loads((Path(directory) / "summary.json").read_text())


def parse_folded(text):
    """Maps each stack, as a tuple of names from the root, to its samples."""
    lines = (line.rsplit(" ", 1) for line in text.splitlines())
    return {tuple(stack.split(";")): int(count) for stack, count in lines}


def export_folded(directory, *arguments):
    return parse_folded(run(PROFILER, "export", directory, "--format", "folded", "-o", "-", *arguments).stdout)


def wait_until(condition, describe_failure=lambda: "timed out", timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, describe_failure()
        time.sleep(0.02)


def merge(output, *arguments, **options):
    return run(PROFILER, "merge", *arguments, "-o", output, **options)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def read_function_addresses(binary):
    listed = re.findall(r"^(\w+) [Tt] (\S+)$", run("nm", binary).stdout, re.M)
    return {name: int(address, 16) for address, name in listed}


def get_breakpoint_options(binary, function="leaf", period=1):
    """The options that take one sample for every `period` calls of `function`."""
    return ["-e", f"mem:{read_function_addresses(binary)[function]:#018x}:x", "-c", str(period)]
