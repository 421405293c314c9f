"""The machines that tests record on: this one, and Debian's kernels under QEMU. A machine runs shell scripts,
and sees the profiler and the sample programs at the same paths as this one does."""
import base64
import itertools
import json
import os
import re
import select
import shlex
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from support import BUILD, PROFILER, ROOT, parse_folded, run

KERNELS = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
# KERNEL_SUITE=unstable replaces those with the default kernel of that Debian suite.
KERNEL_SUITE = os.environ.get("KERNEL_SUITE", "")
if KERNEL_SUITE:
    KERNELS = {KERNEL_SUITE: "linux-image-cloud-amd64"}
RESPONSE_TIMEOUT_SECONDS = 120
# Mitigations and the zeroing of allocations are slow to emulate. With CAP_PERFMON, the verifier ignores the former.
COMMON_KERNEL_OPTIONS = "mitigations=off init_on_alloc=0 cryptomgr.notests secretmem.enable=1 quiet panic=-1 oops=panic"


# What scripts can use beside $record. `start OPTIONS` returns once the profiler samples, and `finish` ends it.
# `wait_for_samples COUNT TEXT [FILTER...]` returns once a checkpoint has COUNT samples in folded stacks with TEXT.
# `wait_for_cpu_time PID MILLISECONDS` returns once the process has run for that much longer.
PRELUDE = """
set -e
mkdir "$work"
start() {
    : > "$work/log"
    $record "$@" 2> "$work/log" &
    profiler=$!
    until grep -q 'sampling has started' "$work/log"; do
        kill -0 $profiler || { cat "$work/log" >&2; exit 99; }
        sleep 0.02
    done
}
await() {
    status=0
    wait $profiler || status=$?
    profiler=
    cat "$work/log" >&2
    return $status
}
finish() {
    kill -"${1:-INT}" $profiler
    await
}
wait_for_samples() {
    minimum=$1 text=$2
    shift 2
    until $executable export "$output" --format folded -o - "$@" 2> /dev/null |
        awk -v text="$text" "index(\\$0, text) { sum += \\$NF } END { exit (sum < $minimum) }"; do
        kill -0 $profiler
        sleep 0.1
    done
}
wait_for_cpu_time() {
    read start_time rest < /proc/$1/schedstat
    while read cpu_time rest < /proc/$1/schedstat && [ $((cpu_time - start_time)) -lt $(($2 * 1000000)) ]; do
        sleep 0.05
    done
}
cgroups=$(awk '$3 == "cgroup2" { print $2; exit }' /proc/mounts)
cgroup=$cgroups/bpfsampleprof-test-$$
in_cgroup() {
    sh -c 'echo $$ > "$0/cgroup.procs" && exec "$@"' "$@"
}
clean_up() {
    set +e
    kill -KILL $profiler $background_pids 2> /dev/null
    [ ! -d "$cgroup" ] || echo 1 > "$cgroup/cgroup.kill"
    wait
    while [ -d "$cgroup" ]; do find "$cgroup" -depth -type d -exec rmdir {} + || sleep 0.05; done
}
trap clean_up EXIT
"""


def quote(*words):
    return shlex.join(str(word) for word in words)


def find_uploader_pid(profiler):
    """The child that has loaded libcurl, or None."""
    for child in Path(f"/proc/{profiler.pid}/task/{profiler.pid}/children").read_text().split():
        with suppress(FileNotFoundError, ProcessLookupError):
            if "libcurl" in Path(f"/proc/{child}/maps").read_text():
                return int(child)
    return None


@dataclass
class RecordResult:
    machine: "Machine"
    directory: str
    summary: dict
    messages: str
    export_options: tuple
    output: str = ""

    @cached_property
    def stacks(self):
        export = quote(PROFILER, "export", self.directory, "--format", "folded", "-o", "-", *self.export_options)
        stacks = parse_folded(self.machine.run_shell(export).stdout) if self.sample_count else {}
        sample_count, folded_total = self.summary["events"][self.summary["event"]], sum(stacks.values())
        if self.export_options or folded_total <= sample_count:
            return stacks
        # The periods differ, so folded counts are scaled up. Tests compare them with sample counts.
        return {stack: count * sample_count / folded_total for stack, count in stacks.items()}

    def count_ending_with(self, *names):
        """The samples whose stacks end with these functions."""
        return sum(count for stack, count in self.stacks.items() if stack[-len(names):] == names)

    def count_through(self, name):
        return sum(count for stack, count in self.stacks.items() if name in stack)

    def read_groups(self, key):
        """The rows of `report --by KEY`."""
        command = quote(PROFILER, "report", self.directory, "--json", "--by", key)
        return json.loads(self.machine.run_shell(command).stdout)["groups"]

    def get_binary(self, name):
        found, = (binary for binary in self.summary["binaries"] if binary["name"] == name)
        return found

    @property
    def sample_count(self):
        return self.summary["samples"]["counted"]

    @property
    def lost_count(self):
        return sum(self.summary["samples"]["lost"].values())


class Machine:
    def __init__(self, scratch):
        self.directories = (f"{scratch}/{number}" for number in itertools.count())

    def run_shell(self, script, status=0):
        result = self.execute(script)
        assert status is None or result.returncode == status, \
            f"the script gave {result.returncode}:\n{result.stdout[-2000:]}{result.stderr[-6000:]}"
        return result

    def load(self, directory, messages="", *export_options):
        summary = json.loads(self.run_shell(f"cat {directory}/summary.json").stdout)
        samples = summary["samples"]
        assert samples["taken"] == samples["counted"] + sum(samples["lost"].values())
        assert sum(summary["stacks"].values()) == samples["counted"]
        return RecordResult(self, directory, summary, messages, export_options)

    def add_prelude(self, script):
        """$work is a new directory, and $record profiles into $output, which is returned too."""
        work = next(self.directories)
        settings = f"executable={PROFILER} work={work} output={work}/output record='{PROFILER} -o {work}/output'"
        return settings + PRELUDE + script, f"{work}/output"

    def run_script(self, script, status=0):
        text, directory = self.add_prelude(script)
        result = self.run_shell(text, status)
        result.directory = directory
        return result

    def record_with_script(self, script, status=0):
        result = self.run_script(script, status)
        recorded = self.load(result.directory, result.stderr)
        recorded.output = result.stdout
        return recorded

    def record(self, *arguments, status=0):
        return self.record_with_script(f"$record {quote(*arguments)}", status)


class Host(Machine):
    name = "host"

    def execute(self, script):
        return run("sh", "-c", script, status=None, stdin=subprocess.DEVNULL)

    def start_script(self, script):
        return subprocess.Popen(["sh", "-c", self.add_prelude(script)[0]], stdin=subprocess.DEVNULL)


def copy_into(root, path):
    target = root / Path(path).relative_to("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, target)


def copy_with_libraries(root, paths):
    """Copies files, and the shared libraries that they need, to the same paths under `root`."""
    listing = run("ldd", *paths, status=None).stdout
    for path in {*map(str, paths), *re.findall(r"(/\S+) \(0x", listing)}:
        copy_into(root, path)


def build_initramfs(root, kernel, busybox):
    """Adds what boots a guest to the files under `root`."""
    for name in ("bin", "dev", "proc", "sys", "tmp", "etc"):
        (root / name).mkdir(exist_ok=True)
    (root / "tmp").chmod(0o1777)
    shutil.copy(busybox, root / "bin/busybox")
    (root / "bin/sh").symlink_to("busybox")
    shutil.copy(ROOT / "tests/vm/init.sh", root / "init")
    (root / "init").chmod(0o755)
    shutil.copy(kernel / "overlay.ko", root)
    run("sh", "-c", "find . | cpio --quiet -o -H newc -R 0:0 > ../initramfs", cwd=root)
    return root.parent / "initramfs"


class EmulatorFault(Exception):
    """When the kernel patches its own code, QEMU now and then runs a stale copy on the other CPU, which meets
    the patch's temporary int3 and panics."""


class Guest(Machine):
    """An x86-64 guest. It has two CPUs, since some faults in draining need both."""
    kernels = KERNELS
    # Otherwise the kernel distrusts the TSC and uses the HPET, for which the vDSO makes a system call.
    # On a loaded host, the kernel's test of the timer interrupt can time out, which is a panic.
    kernel_options = "console=ttyS0 channel=/dev/ttyS1 no_timer_check tsc=reliable"

    def __init__(self, name, directory, files):
        super().__init__("/tmp")
        self.name = name
        kernel = BUILD / "kernels" / name
        run(ROOT / "tests/vm/fetch-kernel.sh", self.kernels[name], kernel, KERNEL_SUITE)
        self.console = directory / "console"
        busybox = self.install(directory / "root", files)
        # One kernel preempts inside system calls, as Linux 7 does by default.
        preemption = "preempt=full" if name == "6.12" else ""
        self.command = [
            "setpriv", "--pdeathsig", "KILL", *self.get_emulator_command(), "-m", "1024", "-nic", "none",
            "-display", "none", "-monitor", "none", "-no-reboot", "-kernel", kernel / "vmlinuz",
            "-initrd", build_initramfs(directory / "root", kernel, busybox),
            "-append", f"{self.kernel_options} {preemption} {COMMON_KERNEL_OPTIONS}"]
        self.boot()

    def get_emulator_command(self):
        # With ERMS, memcpy() and memset() are `rep movsb` and `rep stosb`, which QEMU emulates byte by byte.
        return ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max,-erms,-fsrm", "-smp", "2",
                "-serial", f"file:{self.console}", "-serial", "stdio"]

    def install(self, root, files):
        """Puts the profiler and `files` under `root`, and returns the busybox to use."""
        copy_with_libraries(root, [PROFILER, *files])
        return shutil.which("busybox")

    def boot(self, attempts=3):
        self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            assert self.read_line() == b"ready"
        except EmulatorFault:
            if attempts == 1:
                raise
            self.boot(attempts - 1)

    def read_line(self):
        is_readable = select.select([self.process.stdout], [], [], RESPONSE_TIMEOUT_SECONDS)[0]
        line = self.process.stdout.readline() if is_readable else b""
        if line:
            return line.strip()
        self.close()
        console = self.console.read_text(errors="replace")
        raise (EmulatorFault if "int3: 0000" in console else AssertionError)(
            f"the guest stopped responding:\n{console[-4000:]}")

    def execute(self, script):
        self.process.stdin.write(base64.b64encode(script.encode()) + b"\n")
        self.process.stdin.flush()
        status, *streams = self.read_line().split(b":")
        output, errors = (base64.b64decode(stream).decode(errors="backslashreplace") for stream in streams)
        return subprocess.CompletedProcess(script, int(status), output, errors)

    def upload(self, *paths):
        """Copies files to the same paths in the guest. Large ones are better given at boot."""
        archive = subprocess.run(["tar", "-czP", *paths], capture_output=True, check=True).stdout
        self.run_shell(f"echo {base64.b64encode(archive).decode()} | base64 -d | tar -xzC /")

    def download(self, directory, target):
        """Copies what a directory of the guest holds into a new one here."""
        target.mkdir()
        archive = base64.b64decode(self.run_shell(f"tar -cC {directory} . | base64").stdout)
        subprocess.run(["tar", "-xC", target], input=archive, check=True)
        return target

    def close(self):
        self.process.kill()
        self.process.wait()
