"""The slowdown of a live target, measured outright, beside the overhead that the profiler reports. Needs root.

Copies of one program share a CPU, each in its own cgroup, and all but one are profiled. Their CPU times are compared
over many short rounds. They run without address space randomization and in the scheduler's own time slices, which
together halve the noise. They switch often enough to be sampled outside their cgroups, so the unprofiled copy takes
the bare timer interrupts too, and the measured figure lacks those.
"""
import argparse
import os
import random
import shlex
import signal
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

from attached_profiling import create_temporary_cgroup, make_profiler_command, start_sampling, wrap_in_cgroup
from interleaved_runs import Runner, compute_gain
from programs import PROGRAMS, TRAINING
from recipes import WORKLOADS
from results import RESULTS, print_table, write_json
from support import ROOT, build, read_summary

SERVICE = "service"
ROUND_TIMEOUT_SECONDS = 60


def make_command(name: str, scratch: Path) -> list[object]:
    """Each takes 0.1 to 0.3 s of CPU time, and the service less."""
    if name == SERVICE:
        return [build(WORKLOADS / "idle_service.c", scratch / name), 200]
    if name == "clang":
        return ["clang-19", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/user", "-c", ROOT / "user/inference/recursion.c", "-o",
                os.devnull]
    program = PROGRAMS[name]
    return program.make_command(Path("/usr/bin/python3") if name == "cpython" else program.build(), TRAINING, 1)


def run_round(commands: list[list[str]], cpu: int) -> list[float]:
    """The CPU time of each command."""
    with ExitStack() as stack:
        runners = {}
        for index in random.sample(range(len(commands)), len(commands)):
            runners[index] = Runner(commands[index], Path(os.devnull), cpu)
            stack.callback(runners[index].close)
        for runner in runners.values():
            runner.process.send_signal(signal.SIGCONT)
        for runner in runners.values():
            runner.run_time_slice(ROUND_TIMEOUT_SECONDS)
        if any(runner.process.returncode != 0 for runner in runners.values()):
            raise SystemExit(f"{commands[0]} failed")
        return [runners[index].seconds for index in range(len(commands))]


def measure(name: str, settings: list[str], round_count: int, cpu: int) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        command = ["setarch", "--addr-no-randomize", *make_command(name, Path(scratch))]
        outputs = [Path(scratch, str(index)) for index in range(len(settings))]
        with ExitStack() as stack:
            cgroups = [stack.enter_context(create_temporary_cgroup()) for _ in range(len(settings) + 1)]
            for cgroup, output, setting in zip(cgroups[1:], outputs, settings):
                stack.enter_context(start_sampling(make_profiler_command(cgroup, output, "--binary", "-",
                                                                         *shlex.split(setting))))
            commands = [wrap_in_cgroup(cgroup, command) for cgroup in cgroups]
            rounds = [run_round(commands, cpu) for _ in range(round_count)]
        summaries = [read_summary(output) for output in outputs]
    baseline, *profiled = zip(*rounds)
    figures = {}
    for setting, times, summary in zip(settings, profiled, summaries):
        slowdown = compute_gain(times, baseline)
        figures[setting] = {"measured %": slowdown.percent, "standard error": slowdown.error,
                            "reported %": summary["sampling"]["overhead_percent"],
                            "samples/s": summary["samples"]["counted"] / sum(times),
                            "outside its cgroup": summary["sampling"].get("scope_widened", 0)}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=["sqlite", "cpython", "clang", SERVICE])
    parser.add_argument("--settings", default=",-g", help="options of each profiler, separated by commas")
    parser.add_argument("--rounds", type=int, default=500, help="for each program")
    parser.add_argument("--cpu", type=int, default=max(os.sched_getaffinity(0)))
    options = parser.parse_args()
    figures = {name: measure(name, options.settings.split(","), options.rounds, options.cpu)
               for name in options.programs}
    rows = [(name, setting, row) for name, rows in figures.items() for setting, row in rows.items()]
    print_table("Slowdown of the target", ["program", "options", *rows[0][2]],
                [[name, setting, *(f"{value:.2f}" for value in row.values())] for name, setting, row in rows])
    means = {key: statistics.fmean(row[key] for _, _, row in rows) for key in ("measured %", "reported %")}
    print("\nMeans:", ", ".join(f"{key} {value:.2f}" for key, value in means.items()))
    write_json(RESULTS / "slowdown.json", figures)


if __name__ == "__main__":
    main()
