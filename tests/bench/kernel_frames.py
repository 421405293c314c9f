"""Kernel frames: self shares beside `perf record -g` in one run, and what they cost.

The costs are compared with runs that lack CAP_SYSLOG, in which samples get no kernel frames.
"""
import argparse
import math
import re
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import perf_baseline
from attached_profiling import (create_temporary_cgroup, enable_bpf_statistics, make_profiler_command,
                                read_bpf_run_time, read_cpu_nanoseconds, start_sampling, wrap_in_cgroup)
from reports import report_json
from resource_usage import measure_wall_time_and_peak
from results import RESULTS, print_table, write_json
from support import PROFILER, read_summary, run, wait_until

DD = ["dd", "if=/dev/zero", "of=/dev/null", "bs=4096", "status=none"]
LAUNCHERS = {"with": [], "without": ["setpriv", "--bounding-set=-syslog", "--inh-caps=-syslog"]}
OUR_FREQUENCY, PERF_FREQUENCY = 1999, 1783  # Coprime, so that neither samples in phase with the other.
PERF_START_SECONDS = 2
TOP_COUNT = 20
CONNECTION_COUNT = 8


class Dd:
    def __init__(self, stack: ExitStack):
        self.cgroup = stack.enter_context(create_temporary_cgroup())
        self.process = stack.enter_context(subprocess.Popen(wrap_in_cgroup(self.cgroup, DD)))
        stack.callback(self.process.kill)

    def run_load(self, seconds: float) -> None:
        time.sleep(seconds)


class Memcached:
    """Only the server is in the cgroup."""

    def __init__(self, stack: ExitStack):
        self.cgroup = stack.enter_context(create_temporary_cgroup())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        self.process = stack.enter_context(subprocess.Popen(
            wrap_in_cgroup(self.cgroup, ["memcached", "-u", "nobody", "-t", 1, "-l", address[0], "-p", address[1]])))
        stack.callback(self.process.kill)
        wait_until(lambda: stack.enter_context(socket.socket()).connect_ex(address) == 0)
        self.connections = [stack.enter_context(socket.create_connection(address)) for _ in range(CONNECTION_COUNT)]
        self.send_requests(b"set key 0 0 100\r\n" + 100 * b"x" + b"\r\n")

    def send_requests(self, request: bytes) -> None:
        for connection in self.connections:
            connection.sendall(request)
        for connection in self.connections:
            connection.recv(4096)

    def run_load(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.send_requests(b"get key\r\n")


def read_aliases() -> dict[str, str]:
    """Maps each name of a kernel function to the first name at its address. The profilers choose differently."""
    first_names: dict[str, str] = {}
    symbols = re.findall(r"^(\w+) [TtWw] ([^.\s]+)", Path("/proc/kallsyms").read_text(), re.M)
    return {name: first_names.setdefault(address, name) for address, name in symbols}


def count_perf_leaves(data: Path, aliases: dict[str, str]) -> Counter[str]:
    """User code is counted by binary, since the workloads are stripped."""
    counts: Counter[str] = Counter()
    script = run("perf", "script", "--input", data, "--fields", "ip,sym,dso", "--hide-call-graph").stdout
    for name, path in re.findall(r"^ *\w+ ([^.\s]+).* \((.*)\)$", script, re.M):
        counts[aliases.get(name, name) if path == "[kernel.kallsyms]" else Path(path).name] += 1
    return counts


def count_our_leaves(directory: Path, aliases: dict[str, str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for function in report_json(directory, "--no-inline", "--threshold", 0)["functions"]:
        is_kernel = function["binary"] == "[kernel]"
        counts[aliases.get(function["name"], function["name"]) if is_kernel else function["binary"]] += function["self"]
    return counts


def compare_shares(name: str, workload: Dd | Memcached, directory: Path, seconds: float) -> dict[str, float]:
    command = make_profiler_command(workload.cgroup, directory / name, "-g", "-e", "cpu-clock", "-F", OUR_FREQUENCY,
                                    "--trace", 0)
    data = directory / f"{name}.data"
    perf_command = [*perf_baseline.make_record_command(data, "cpu-clock", PERF_FREQUENCY), "-g", "--pid",
                    workload.process.pid]
    workload.process.send_signal(signal.SIGSTOP)
    with start_sampling(command), subprocess.Popen(map(str, perf_command)) as perf:
        time.sleep(PERF_START_SECONDS)
        workload.process.send_signal(signal.SIGCONT)
        cpu_nanoseconds = -read_cpu_nanoseconds(workload.process.pid)
        workload.run_load(seconds)
        workload.process.send_signal(signal.SIGSTOP)
        cpu_nanoseconds += read_cpu_nanoseconds(workload.process.pid)
        perf.send_signal(signal.SIGINT)
    workload.process.send_signal(signal.SIGCONT)
    aliases = read_aliases()
    ours, theirs = count_our_leaves(directory / name, aliases), count_perf_leaves(data, aliases)
    rows, distances = [], []
    for function, count in theirs.most_common(TOP_COUNT):
        pooled = (count + ours[function]) / (theirs.total() + ours.total())
        error = math.sqrt(pooled * (1 - pooled) * (1 / theirs.total() + 1 / ours.total()))
        shares = count / theirs.total(), ours[function] / ours.total()
        distances.append((shares[1] - shares[0]) / error)
        rows.append([function, *(f"{share:.2%}" for share in shares), f"{distances[-1]:+.1f}"])
    rows.append([f"Seconds, of {cpu_nanoseconds / 1e9:.2f} that the scheduler accounted",
                 f"{theirs.total() / PERF_FREQUENCY:.2f}", f"{ours.total() / OUR_FREQUENCY:.2f}", ""])
    print_table(f"Self shares of {name}", ["Function", "perf", "Ours", "Standard errors"], rows)
    return {"root_mean_square": math.sqrt(statistics.fmean(distance**2 for distance in distances)),
            "maximum": max(map(abs, distances))}


def measure_sample_cost(workload: Dd | Memcached, directory: Path, launcher: list[str], options: list[str],
                        seconds: float) -> str:
    """The microseconds in the BPF program for each sample at the default rate, and the reported slowdown."""
    with enable_bpf_statistics(), \
            start_sampling([*launcher, *make_profiler_command(workload.cgroup, directory, *options)]) as sampler:
        workload.run_load(seconds)
        nanoseconds = read_bpf_run_time(sampler.pid)[1]
    summary = read_summary(directory)
    return f"{nanoseconds / summary['samples']['taken'] / 1000:.1f} µs, {summary['sampling']['overhead_percent']:.2f}%"


def measure_command_times(directory: Path, rounds: int) -> dict[str, dict[str, float]]:
    times: dict[str, dict[str, list[float]]] = {"record -g": {}, "report": {}}
    for _ in range(rounds):
        for name, launcher in LAUNCHERS.items():
            record = [*launcher, PROFILER, "-g", "--overwrite", "-o", directory, "--", *DD, "count=50000"]
            commands = {"record -g": record, "report": [PROFILER, "report", directory]}
            for step, command in commands.items():
                times[step].setdefault(name, []).append(measure_wall_time_and_peak(command, 1)[0])
    return {step: {name: statistics.median(seconds) for name, seconds in row.items()} for step, row in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="of each run")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    distances, costs = {}, {}
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for name, start_workload in ("memcached", Memcached), ("dd", Dd):
            with ExitStack() as stack:
                workload = start_workload(stack)
                distances[name] = compare_shares(name, workload, directory, options.seconds)
                costs[name] = [measure_sample_cost(workload, directory / "cost", launcher, depth, options.seconds / 2)
                               for depth in ([], ["-g"]) for launcher in LAUNCHERS.values()]
        times = measure_command_times(directory / "times", options.rounds)
    print_table("Standard errors between the shares", ["", "Root mean square", "Maximum"],
                [[name, *(f"{value:.1f}" for value in row.values())] for name, row in distances.items()])
    print_table("Time in the BPF program for each sample, and the reported slowdown",
                ["", "Defaults", "Without kernel frames", "-g", "Without kernel frames"],
                [[name, *row] for name, row in costs.items()])
    print_table("Median seconds", ["", "With kernel frames", "Without"],
                [[step, *(f"{seconds:.3f}" for seconds in row.values())] for step, row in times.items()])
    write_json(RESULTS / "kernel_frames.json", {"distances": distances, "costs": costs, "times": times})


if __name__ == "__main__":
    main()
