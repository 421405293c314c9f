"""Compares the speed of builds of one program on a noisy machine.

Sequential runs differ by several percent as the host's load changes. So all builds start together and run in
short time slices on one CPU, under equal conditions, and times are compared only within a round.
"""
import math
import os
import random
import select
import shutil
import signal
import statistics
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Sequence

from programs import ENVIRONMENT, EVALUATION, Program

TIME_SLICE_SECONDS = 0.015


class Runner:
    """A process that runs only during its time slices."""

    def __init__(self, command: Sequence[str], output: Path, cpu: int) -> None:
        self.output = output
        self.seconds: Optional[float] = None  # user and system time, once it has ended
        with open(output, "w") as file:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, env=ENVIRONMENT,
                                            preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))
        os.kill(self.process.pid, signal.SIGSTOP)
        self.handle = os.pidfd_open(self.process.pid)

    def run_time_slice(self, seconds: float) -> None:
        signal.pidfd_send_signal(self.handle, signal.SIGCONT)
        if not select.select([self.handle], [], [], seconds)[0]:
            signal.pidfd_send_signal(self.handle, signal.SIGSTOP)
            return
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = os.waitstatus_to_exitcode(status)
        self.seconds = usage.ru_utime + usage.ru_stime

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.handle)


def run_round(program: Program, binaries: Sequence[Path], size: int, time_slices: Sequence[float]) -> list[float]:
    """The CPU time of each binary. All must succeed, and print what the first one prints."""
    cpu = max(os.sched_getaffinity(0))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runners = {}
        for index in random.sample(range(len(binaries)), len(binaries)):
            # Where a file's pages lie in memory changes its speed, so each round gets new ones.
            copy = Path(shutil.copy(binaries[index], scratch / f"{index:03}"))
            runners[index] = Runner(program.make_command(copy, EVALUATION, size), copy.with_suffix(".out"), cpu)
            stack.callback(runners[index].close)
        while waiting := [index for index, runner in runners.items() if runner.seconds is None]:
            for index in waiting:
                runners[index].run_time_slice(time_slices[index])
        for index, runner in runners.items():
            if runner.process.returncode or runner.output.read_bytes() != runners[0].output.read_bytes():
                raise SystemExit(f"{binaries[index]} failed, or its output differs from {binaries[0]}'s")
        return [runners[index].seconds for index in range(len(binaries))]


def measure(program: Program, layouts: Sequence[Sequence[Path]], rounds: int, seconds: float) -> list[list[float]]:
    """For each build, its CPU time in every round. The rounds rotate through the build's binaries in `layouts`. One
    run takes about `seconds`."""
    size = program.calibrate_size(EVALUATION, seconds)
    times = [[time] for time in run_round(program, [own[0] for own in layouts], 1, [TIME_SLICE_SECONDS] * len(layouts))]
    for index in range(rounds):
        binaries = [own[index % len(own)] for own in layouts]
        # Faster builds get shorter time slices, so that all end together and none runs in conditions of its own.
        totals = [sum(series) for series in times]
        time_slices = [TIME_SLICE_SECONDS * total / totals[0] for total in totals]
        for series, time in zip(times, run_round(program, binaries, size, time_slices)):
            series.append(time)
    return [series[1:] for series in times]


@dataclass(frozen=True)
class Gain:
    percent: float
    error: float  # the standard error, in points


def compute_gain(baseline: Sequence[float], times: Sequence[float]) -> Gain:
    """The mean speed-up over the rounds, less the fifth at each extreme (a trimmed mean, Tukey's error)."""
    ratios = sorted(math.log(before / after) for before, after in zip(baseline, times))
    trim_count = len(ratios) // 5
    trimmed = ratios[trim_count:len(ratios) - trim_count]
    clamped = [trimmed[0]] * trim_count + trimmed + [trimmed[-1]] * trim_count
    error = statistics.stdev(clamped) * math.sqrt(len(ratios)) / len(trimmed)
    return Gain(100 * math.expm1(statistics.fmean(trimmed)), 100 * error)
