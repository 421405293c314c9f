"""Reads exports with their real consumers: `go tool pprof`, callgrind_annotate and gprof."""
import re

from support import PROGRAMS, run
from synthetic_recordings import export


def run_pprof(directory, *options):
    export(directory, "pprof")
    return run("go", "tool", "pprof", *options, directory / "profile.pb.gz").stdout


def read_pprof_costs(directory, *options):
    text = run_pprof(directory, "-top", "-sample_index=samples", *options)
    rows = re.findall(r"^ +(\d+) +\S+% +\S+% +(\d+) +\S+% +(.*)", text, re.M)
    return {name: (int(own), int(total)) for own, total, name in rows}


def run_callgrind_annotate(directory, *options):
    export(directory, "callgrind")
    result = run("callgrind_annotate", "--threshold=100", "--show=Samples", "--show-percs=no", *options,
                 directory / "profile.callgrind", cwd=PROGRAMS)
    assert result.stderr == ""
    return result.stdout


def read_callgrind_costs(directory, *options):
    rows = re.findall(r"^ *([\d,]+) +\S+?:(.*) \[.*\]$", run_callgrind_annotate(directory, "--auto=no", *options), re.M)
    return {name: int(cost.replace(",", "")) for cost, name in rows if cost != "0"}


def read_gprof_costs(binary, directory):
    """The unit, and for each function its own cost and its calls."""
    text = run("gprof", "-b", "-p", binary, directory / f"{binary.name}.gmon").stdout
    rows = re.findall(r"^ *[\d.]+ +[\d.]+ +([\d.]+) +(?:(\d+) +[\d.]+ +[\d.]+ +)?(\w+)$", text, re.M)
    return re.search(r"counts as (.*)\.", text)[1], {name: (float(own), int(calls or 0))
                                                     for own, calls, name in rows}


def count_by_release(directory):
    """Maps each value of the label `release` to its sample count."""
    text = run_pprof(directory, "-tags", "-sample_index=samples")
    section = re.search(r"release: Total.*?(\n\n|$)", text, re.S)[0]
    return {value: float(count) for count, value in re.findall(r"([\d.]+) +\(.*\): (\w+)", section)}
