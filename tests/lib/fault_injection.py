"""Runs commands that write an output directory, each with one fault at a seeded random point, and checks after each
that what was published is complete and that nothing older was lost. A run works on what the one before left."""
import json
import os
import random
import shutil
import struct
import subprocess
from collections import Counter

from reports import report_json
from stored_recordings import count_samples_by_label
from support import PROFILER, build, read_build_id, run
from synthetic_recordings import parse_profile

FAULT_KINDS = ["kill_all", "kill_one", "fail_once", "fail_all"]
RETAINED_INTERVAL_COUNT = 5
SAMPLE_COUNT = 3 * 1370
INTERVALS = ["--interval", "0.1"]
SCENARIOS = {
    "append": ["--append"],
    "overwrite": ["--overwrite"],
    "prune": [*INTERVALS, "--append", "--keep", RETAINED_INTERVAL_COUNT],
    "append_intervals": [*INTERVALS, "--append"],
    "overwrite_intervals": [*INTERVALS, "--overwrite"],
    "merge_append": ["--append"],
    "merge_overwrite": ["--overwrite"],
}


def read_state(directory):
    """Maps each directory that has a recording, by its name within `directory`, to its samples by run."""
    parents = [path.parent for path in directory.glob("**/recording") if path.parent.name != ".partial"]
    return {os.path.relpath(parent, directory): count_samples_by_label(parent) for parent in parents}


def sum_counts(state):
    return sum(state.values(), Counter())


def assert_complete(directory, archived_name):
    for binary in json.loads((directory / "summary.json").read_text())["binaries"]:
        if binary["profile"]:
            assert parse_profile((directory / binary["profile"]).read_text())
    assert (directory / "recording").exists()
    assert not (directory / archived_name).exists() or read_build_id(directory / archived_name) in archived_name


class FaultInjector:
    def __init__(self, work, programs, scenario):
        self.work, self.programs, self.scenario = work, programs, scenario
        self.output = work / "output"
        self.library = build("inject_fault.c", work / "inject_fault.so", "-O1", "-shared", "-fPIC", compiler="gcc")
        self.archived_name = f"binaries/{read_build_id(programs['paths'])}"
        self.options = [*programs.get_breakpoint_options("paths"), "--depth", 1, "--trace", 0, "--checkpoint", "0.03"]

    def make_record_command(self, label, *options):
        """The program is deleted, so that it is archived."""
        app = self.work / "app"
        script = f"cp {self.programs['paths']} {app}; {app}; sleep 0.06; {app}; sleep 0.06; {app}; rm {app}"
        return [PROFILER, *self.options, "--label", f"run={label}", *options, "--", "sh", "-c", script]

    def make_command(self, label):
        options = ["-o", self.output, *SCENARIOS[self.scenario]]
        if not self.scenario.startswith("merge"):
            return self.make_record_command(label, *options)
        run(*self.make_record_command(label, "-o", self.work / "part", "--overwrite"))
        return [PROFILER, "merge", self.work / "part", *options]

    def run_with_fault(self, label, kind, index):
        """Returns the result, and the number of calls that changed the output."""
        counter = self.work / "counter"
        counter.write_bytes(bytes(8))
        environment = {**os.environ, "LD_PRELOAD": str(self.library), "FAULT_DIRECTORY": str(self.output),
                       "FAULT_COUNTER": str(counter), "FAULT_KIND": kind, "FAULT_INDEX": str(index)}
        result = run(*self.make_command(label), status=None, env=environment, start_new_session=True,
                     stdin=subprocess.DEVNULL)
        # A killed process closes standard error before it releases the lock.
        run("flock", self.output, "true")
        return result, struct.unpack("<q", counter.read_bytes())[0]

    def check_old_samples(self, before, after, label):
        old, new = sum_counts(before), sum_counts(after)
        if "overwrite" in self.scenario:
            published = sum_counts({name: counts for name, counts in after.items() if ".overwrite" not in name})
            assert published[label] or all(after.get(name) == counts for name, counts in before.items())
        elif self.scenario == "prune":
            names = sorted(name for name in before if name.startswith("profile-"))
            retained = [name for name in names if name in after]
            assert len(after) >= min(len(before), RETAINED_INTERVAL_COUNT)
            assert all(after[name] == before[name] for name in retained)
            assert retained == names[len(names) - len(retained):]
        else:
            assert {key: new[key] for key in old} == old

    def run_and_check(self, label, kind, index):
        before = read_state(self.output)
        result, call_count = self.run_with_fault(label, kind, index)
        try:
            after = read_state(self.output)
            self.check_old_samples(before, after, label)
            for interval in self.output.glob("profile-*"):
                assert_complete(interval, self.archived_name)
            assert sum_counts(after)[label] <= SAMPLE_COUNT
            if result.returncode == 0 and self.scenario != "prune":
                assert sum_counts(after)[label] == SAMPLE_COUNT
            expected = after["."] if "." in after else sum_counts(
                {name: counts for name, counts in after.items() if ".overwrite" not in name})
            assert not expected or report_json(self.output)["total"] == expected.total()
            assert (self.output / "mine.prof").read_text() == "mine"
        except AssertionError as error:
            raise AssertionError(f"{self.scenario}, {label}: {kind} at call {index}:\n{result.stderr}") from error
        return result, call_count

    def run_seeds(self, seeds):
        """Returns the number of runs that met their fault."""
        shutil.rmtree(self.output, ignore_errors=True)
        self.output.mkdir()
        (self.output / "mine.prof").write_text("mine")
        for label in "first", "second":
            result, call_count = self.run_and_check(label, "kill_all", 10**9)
            assert result.returncode == 0, result.stderr
        fault_count = 0
        for seed in seeds:
            generator = random.Random(f"{self.scenario}{seed}")
            index = generator.randrange(call_count)
            fault_count += self.run_and_check(f"seed{seed}", FAULT_KINDS[seed % len(FAULT_KINDS)], index)[1] > index
        result, _ = self.run_and_check("last", "kill_all", 10**9)
        assert result.returncode == 0 and not list(self.output.glob(".[op]*")), result.stderr
        return fault_count
