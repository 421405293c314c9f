"""The slowdown that one sample causes, beside an empty BPF program on the same event.

At 10 kHz it is measured directly: copies of one program are interleaved on a CPU, each under another sampler. At
lower rates it is below the noise, yet each sample costs more, as the caches are cold. There it is the empty
program's slowdown plus the time that the kernel's BPF statistics give the sampler above the empty program.
"""
import argparse
import os
import statistics
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from attached_profiling import (create_temporary_cgroup, enable_bpf_statistics, make_profiler_command,
                                read_bpf_run_time, start_sampling, wrap_in_cgroup)
from interleaved_runs import TIME_SLICE_SECONDS, Runner
from programs import ENVIRONMENT, PROGRAMS, TRAINING, Program
from results import RESULTS, print_table, write_json
from support import TOOLS

FAST_RATE = 10_000
EMPTY = "empty"
SETTINGS = {"depth 4": ["--trace", "0"], "defaults": [], "trace 32": ["--trace", "32"], "-g": ["-g"]}


def start_sampler(stack: ExitStack, setting: str, rate: int) -> tuple[Path, subprocess.Popen]:
    cgroup = stack.enter_context(create_temporary_cgroup())
    if setting == EMPTY:
        return cgroup, stack.enter_context(start_sampling([TOOLS / "empty_sampler", cgroup, rate]))
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    command = make_profiler_command(cgroup, directory, "-e", "cpu-clock", "-F", rate, "--binary", "-",
                                    *SETTINGS[setting])
    return cgroup, stack.enter_context(start_sampling(command))


def run_interleaved(commands: list[list[str]]) -> list[float]:
    runners = [Runner(command, Path(os.devnull), max(os.sched_getaffinity(0))) for command in commands]
    while waiting := [runner for runner in runners if runner.seconds is None]:
        for runner in waiting:
            runner.run_time_slice(TIME_SLICE_SECONDS)
    for runner in runners:
        runner.close()
    return [runner.seconds for runner in runners]


def measure_slowdowns(program: Program, settings: list[str], rounds: int) -> dict[str, float]:
    """Microseconds a sample, at the fast rate."""
    command = program.make_command(program.build(), TRAINING, program.calibrate_size(TRAINING, 0.5))
    with ExitStack() as stack:
        cgroups = [stack.enter_context(create_temporary_cgroup())]
        cgroups += [start_sampler(stack, setting, FAST_RATE)[0] for setting in settings]
        times = [run_interleaved([wrap_in_cgroup(cgroup, command) for cgroup in cgroups]) for _ in range(rounds)]
    return {setting: statistics.median(1e6 * (row[index] - row[0]) / (row[index] * FAST_RATE) for row in times)
            for index, setting in enumerate(settings, 1)}


def measure_bpf_time(program: Program, setting: str, rate: int, seconds: float) -> float:
    """Microseconds in the BPF program for each sample."""
    command = program.make_command(program.build(), TRAINING, program.calibrate_size(TRAINING, seconds))
    with ExitStack() as stack:
        stack.enter_context(enable_bpf_statistics())
        cgroup, sampler = start_sampler(stack, setting, rate)
        subprocess.run(wrap_in_cgroup(cgroup, command), env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)
        runs, nanoseconds = read_bpf_run_time(sampler.pid)
    return nanoseconds / runs / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", default="sqlite,lua,cpython")
    parser.add_argument("--settings", default=",".join(SETTINGS))
    parser.add_argument("--rates", default="1000,199")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=3, help="of each run at a lower rate")
    options = parser.parse_args()
    settings = [EMPTY, *options.settings.split(",")]
    rows, figures = [], {}
    for name in options.programs.split(","):
        costs = {FAST_RATE: measure_slowdowns(PROGRAMS[name], settings, options.rounds)}
        floor = costs[FAST_RATE][EMPTY]
        for rate in map(int, options.rates.split(",")):
            times = {setting: measure_bpf_time(PROGRAMS[name], setting, rate, options.seconds) for setting in settings}
            costs[rate] = {setting: floor + time - times[EMPTY] for setting, time in times.items()}
        figures[name] = costs
        rows += [[name, rate, *(f"{cost:.1f} ({cost / floor:.2f}x, {cost * rate / 1e4:.2f}%)" for cost in row.values())]
                 for rate, row in costs.items()]
    print_table("Microseconds a sample (times the empty program's, slowdown of the target)",
                ["Program", "Hz", *settings], rows)
    write_json(RESULTS / "sample_cost.json", figures)


if __name__ == "__main__":
    main()
