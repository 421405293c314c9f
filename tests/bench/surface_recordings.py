"""Rows of the surface benchmark that grow a recording's stacks, names, threads or binaries, or the recording count."""
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Callable, Iterable, Iterator, Sequence

from inputs import CLANG_COMPILE, generate_stacks, make_many_stacks
from many_binaries import make_distinct_programs
from programs import ENVIRONMENT
from recipes import WORKLOADS
from s3_server import SECOND, Bucket, S3Server, make_key
from stored_recordings import RecordingCopier
from support import PROFILER, merge, record, run
from surface_command import (OUTPUT, Command, Commands, Dimension, get_input, make_check, make_export, make_exports,
                             make_merge, make_report)
from synthetic_recordings import UNREAD, list_addresses, make_context, make_recording, make_sample

Line = tuple[object, ...]  # of make_recording()
STACK_FORMATS = ["folded", "pprof", "callgrind", "html"]
HOUR = 3600 * SECOND
START_TIME = 1740787200 * SECOND
NODE_SCRIPT = """for (let round = 0; round < 40; round++)
    JSON.parse(JSON.stringify(Array.from({length: 20000}, (_, i) => ({key: 'k' + i * 7919 % 10007, i}))))
        .sort((left, right) => left.key.localeCompare(right.key))"""


def make_stack_commands(recording: Path, other: Path) -> Commands:
    return {"report": make_report(recording),
            **{f"report {view}": make_report(recording, view) for view in ("--json", "--tree", "--callers")},
            "report --diff": make_report(recording, "--diff", other),
            "report, terminal UI": Command(["report", recording], keys="tebeyq"),
            **make_exports(STACK_FORMATS, recording),
            "export html --diff": make_export("html", recording, "--diff", other),
            "merge": make_merge(recording, other)}


def make_real_commands(frequency: int) -> Commands:
    """The same work of installed programs, sampled at `frequency`."""
    def fill(directory: Path) -> None:
        for name, command in (("clang", CLANG_COMPILE), ("node", ["node", "-e", NODE_SCRIPT]),
                              ("python", ["/usr/bin/python3", WORKLOADS / "cpython_training.py", 20])):
            record(directory / name, "-g", "-e", "cpu-clock", "-F", frequency, "--", *command, env=ENVIRONMENT)
        merge(directory / "scripts", directory / "node", directory / "python")
        merge(directory / "all", directory / "clang", directory / "scripts")

    directory = get_input(f"installed-{frequency}", fill)
    return {**make_stack_commands(directory / "all", directory / "clang"),
            "merge": make_merge(directory / "clang", directory / "scripts")}


def make_distinct_stack_commands(count: int) -> Commands:
    recording, other = make_many_stacks(count), make_many_stacks(count, seed=2)
    return {**make_stack_commands(recording, other), "export llvm": make_export("llvm", recording),
            "merge --append": Command(["merge", other, "--append", "-o", OUTPUT], initial_output=recording)}


def make_function_names(binary: int, count: int) -> list[Line]:
    """Mangled C++ names for the addresses from 1 to `count`."""
    return [("name", binary, f"{index:x}", f"_ZN7service11Class{index // 10:06}7method{index % 10}ERKSs")
            for index in range(1, count + 1)]


def make_samples(stacks: Sequence[tuple[str, ...]], seed: int) -> list[Line]:
    generator = random.Random(seed)
    return [make_sample(count=generator.randint(1, 9)) + stack for stack in stacks]


def make_recording_pair(name: str, make_lines: Callable[[int], Iterable[Line]]) -> tuple[Path, Path]:
    """Two recordings, of the lines that `make_lines` returns for the seeds 1 and 2."""
    directory = get_input(name, lambda directory: [make_recording(directory / str(seed), *make_lines(seed))
                                                   for seed in (1, 2)])
    return directory / "1", directory / "2"


def make_function_commands(count: int) -> Commands:
    def make_lines(seed: int) -> list[Line]:
        stacks = [tuple(f"0:{max(index >> shift, 1):x}" for shift in (12, 8, 4, 0)) for index in range(1, count + 1)]
        return [("other", UNREAD, "service"), *make_function_names(0, count), *make_samples(stacks, seed)]

    return make_stack_commands(*make_recording_pair(f"functions-{count}", make_lines))


def make_depth_commands(depth: int) -> Commands:
    """300 stacks of random frames among 1,000 functions, so deep ones recurse."""
    def make_lines(seed: int) -> list[Line]:
        generator, frames = random.Random(1), [f"0:{index:x}" for index in range(1, 1001)]
        stacks = [tuple(generator.choices(frames, k=depth)) for _ in range(300)]
        return [("other", UNREAD, "service"), *make_function_names(0, len(frames)), *make_samples(stacks, seed)]

    return make_stack_commands(*make_recording_pair(f"depth-{depth}", make_lines))


def make_kernel_commands(count: int) -> Commands:
    """Three kernel frames below each user stack. Every 300 kernel functions are a module."""
    def make_lines(seed: int) -> list[Line]:
        generator, module_count = random.Random(1), count // 300
        functions = [(1 + index % module_count, f"{16 * index:x}") for index in range(count)]
        frames = [f"{binary}:{address}" for binary, address in functions]
        stacks = [("0:1", f"0:{generator.randint(2, 100):x}", *generator.choices(frames, k=2), leaf) for leaf in frames]
        return [("other", UNREAD, "service"), *make_function_names(0, 100),
                *(("kernel", f"module{index}" if index else "", f"{index + 1:040x}") for index in range(module_count)),
                *(("name", binary, address, f"kernel_{address}") for binary, address in functions),
                *make_samples(stacks, seed)]

    recording, other = make_recording_pair(f"kernel-{count}", make_lines)
    return {"report": make_report(recording), "report --by binary": make_report(recording, "--by", "binary"),
            **make_exports(["pprof"], recording), "merge": make_merge(recording, other)}


def make_thread_commands(count: int) -> Commands:
    """Each thread has 50 of 2,000 stacks. Every 4 threads are a process with its own command and cgroup. The second
    recording has other IDs."""
    def make_lines(seed: int) -> Iterator[Line]:
        generator, stacks = random.Random(seed), generate_stacks([f"0:{index:x}" for index in range(1, 1001)], 2000)
        yield from [("other", UNREAD, "service"), *make_function_names(0, 1000)]
        for tid in range(seed * 100_000, seed * 100_000 + count):
            pid = tid - tid % 4
            yield from [("thread", pid, tid, f"job{pid}"), make_context(command=f"job{pid}", cgroup=f"/pods/{pid}"),
                        *make_samples(generator.sample(stacks, 50), tid)]

    recording, other = make_recording_pair(f"threads-{count}", make_lines)
    half = ",".join(map(str, range(100_000, 100_000 + count, 2)))
    return {"report": make_report(recording),
            **{f"report --by {key}": make_report(recording, "--by", key) for key in ("thread", "process", "cgroup")},
            "report --tid, half of them": make_report(recording, "--tid", half),
            **make_exports(["pprof"], recording), "merge": make_merge(recording, other)}


def make_binary_recording(count: int, name: str) -> Path:
    """Returns a directory with `programs`, and with `recording` and its `profile`. `name` is a format for the index.
    The recording has no names yet, so every command symbolizes every binary."""
    def fill(directory: Path) -> None:
        make_distinct_programs(directory / "programs", count)
        paths = [directory / "programs" / f"app{index}" for index in range(count)]
        addresses = list_addresses(paths[0], "main", "work")
        make_recording(directory / "recording",
                       *(("binary", path, name.format(index)) for index, path in enumerate(paths)),
                       *(make_sample((index, address), count=10) for index in range(count) for address in addresses))
        run(PROFILER, *make_export("llvm", "recording", "--binary", "app*").arguments, cwd=directory)
        (directory / OUTPUT).rename(directory / "profile")
    return get_input(f"binaries-{name.format('s')}-{count}", fill)


def make_binary_commands(count: int) -> Commands:
    directory = make_binary_recording(count, "app{}")
    recording = directory / "recording"
    return {"report": make_report(recording), "report --inlines": make_report(recording, "--inlines"),
            "export llvm, their sum": make_export("llvm", recording, "--binary", "app*"),
            "merge": make_merge(recording),
            "record, 1 ms of each": Command(["record", "-o", OUTPUT, "--", "find", directory / "programs", "-type", "f",
                                             "-exec", "{}", 1, ";"], ENVIRONMENT),
            "check --profile": make_check(directory / "profile", *sorted((directory / "programs").iterdir()))}


def make_build_commands(count: int) -> Commands:
    directory = make_binary_recording(count, "app")
    recording = directory / "recording"
    return {"report --by build": make_report(recording, "--by", "build"),
            "report --diff-builds": make_report(recording, "--diff-builds", "00000000,00000001"),
            "report --annotate": make_report(recording, "--annotate", "main"),
            "export llvm --target": make_export("llvm", recording, "--binary", "app", "--target",
                                                directory / "programs/app0"),
            "merge": make_merge(recording)}


def make_intervals(count: int) -> Path:
    """Hourly intervals of 10 hosts, in hostN/. Each has 200 stacks and a label value of its own."""
    def fill(directory: Path) -> None:
        generator, frames = random.Random(1), [f"0:{index:x}" for index in range(1, 201)]
        for index in range(count):
            hour, host = divmod(index, 10)
            start = START_TIME + hour * HOUR
            name = f"host{host}/profile-{datetime.fromtimestamp(start // SECOND, timezone.utc):%Y%m%d-%H%M%S}.000"
            (directory / name).parent.mkdir(exist_ok=True)
            make_recording(directory / name, ("other", UNREAD, "service"), *make_function_names(0, len(frames)),
                           ("label", "zone", host % 2), ("label", "pod", index), ("start", start),
                           ("duration", HOUR), ("chunks", host + 1, hour, hour + 1),
                           *make_samples([tuple(generator.choices(frames, k=3)) for _ in frames], index))
        merge(directory / "sum", *directory.glob("host[0-8]"))
    return get_input(f"intervals-{count}", fill)


def make_interval_commands(count: int) -> Commands:
    directory = make_intervals(count)
    hosts = sorted(directory.glob("host*"))
    middle = f"{datetime.fromtimestamp((START_TIME + count // 20 * HOUR) // SECOND, timezone.utc):%Y-%m-%dT%H:%MZ}"
    return {"report": make_report(*hosts),
            "report, each as an argument": make_report(*sorted(directory.glob("host*/profile-*"))),
            "report, beside a sum of most": make_report(directory / "sum", *hosts),
            "report --since": make_report(*hosts, "--since", middle),
            "report --label": make_report(*hosts, "--label", "zone=1"),
            "report --half-life": make_report(*hosts, "--half-life", "1d"),
            "merge": make_merge(*hosts),
            "merge --append": Command(["merge", *hosts, "--append", "-o", OUTPUT], initial_output=directory / "sum")}


@contextmanager
def start_s3_server() -> Iterator[S3Server]:
    with tempfile.TemporaryDirectory() as directory:
        server = S3Server(Path(directory))
        try:
            yield server
        finally:
            server.stop()


def make_bucket_commands(count: int, server: S3Server) -> Commands:
    """Each object is the same 1,000 stacks of SQLite, from another run."""
    def put(index: int) -> None:
        start = START_TIME + index // 10 * HOUR
        bucket.put(make_key(start, HOUR, index + 1), copier.encode(index + 1, start=start, duration=HOUR))

    bucket, copier = Bucket(server, f"objects-{count}"), RecordingCopier(make_many_stacks(1000))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, range(count)))
    commands = {"report": make_report(bucket.url),
                "export llvm --half-life": make_export("llvm", bucket.url, "--half-life", "1d"),
                "merge -o s3://": Command(["merge", bucket.url, "-o", f"{bucket.url}-sum"])}
    return {name: replace(command, environment=server.make_environment()) for name, command in commands.items()}


DIMENSIONS = [
    Dimension("Sampling frequency of clang, Node.js and Python", (100, 1000, 10_000), make_real_commands),
    Dimension("Distinct stacks", (1000, 30_000, 300_000), make_distinct_stack_commands),
    Dimension("Function names", (1000, 20_000, 200_000), make_function_commands),
    Dimension("Stack depth", (10, 100, 1000), make_depth_commands),
    Dimension("Kernel functions", (600, 9000, 90_000), make_kernel_commands),
    Dimension("Threads", (40, 400, 4000), make_thread_commands),
    Dimension("Binaries", (10, 100, 1000), make_binary_commands),
    Dimension("Builds of one name", (10, 100, 1000), make_build_commands),
    Dimension("Recordings", (20, 200, 2000), make_interval_commands),
    Dimension("Objects in a bucket", (10, 100, 1000), make_bucket_commands, start_s3_server),
]
