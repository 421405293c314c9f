"""Records a cgroup in continuous mode while distinct binaries start, end and are deleted in ever new child
cgroups. Fails unless memory and descriptors stay flat and every interval accounts for all its samples."""
import argparse
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from attached_profiling import (create_temporary_cgroup, make_profiler_command, read_memory_bytes, start_sampling,
                                wrap_in_cgroup)
from many_binaries import make_distinct_programs
from results import print_table

WARM_UP_SHARE = 0.25
GROWTH_LIMIT = 1.1


def run_short_programs(cgroup: Path, templates: Path, numbers: range) -> None:
    """One binary for each number, and each of a build that was never seen before."""
    child = cgroup / f"job{numbers.start}"
    child.mkdir()
    content = (templates / "app0").read_bytes()
    for number in numbers:
        program = templates / f"job{number}"
        program.write_bytes(content.replace(b"GNU\0\0\0\0\0", b"GNU\0" + number.to_bytes(4, "big")))
        program.chmod(0o755)
        subprocess.run(wrap_in_cgroup(child, [program, 10]), check=True)
        program.unlink()
        time.sleep(0.1)
    child.rmdir()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    readings, accounts = [], {}
    with tempfile.TemporaryDirectory() as name, create_temporary_cgroup() as cgroup:
        scratch, end = Path(name), time.monotonic() + 60 * options.minutes
        make_distinct_programs(scratch / "stock", 1)
        with start_sampling(make_profiler_command(cgroup, scratch / "output", "--interval", "10", "--keep",
                                                  "3")) as profiler:
            for first in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(0, 10)):
                run_short_programs(cgroup, scratch / "stock", range(first, first + 10))
                readings.append((read_memory_bytes(profiler.pid), len(os.listdir(f"/proc/{profiler.pid}/fd"))))
                for newest in sorted((scratch / "output").glob("profile-*"))[-1:]:
                    accounts[newest.name] = json.loads((newest / "summary.json").read_text())["samples"]
    steady = readings[int(len(readings) * WARM_UP_SHARE):]
    early, late = ([statistics.fmean(column) for column in zip(*part)]
                   for part in (steady[:len(steady) // 3], steady[-len(steady) // 3:]))
    taken, counted = (sum(account[key] for account in accounts.values()) for key in ("taken", "counted"))
    print_table(f"{len(accounts)} intervals, {10 * len(readings)} binaries, {taken} samples taken, {counted} counted",
                ["Mean", "After warming up", "At the end"],
                [["RSS and BPF maps, MB", f"{early[0] / 1e6:.1f}", f"{late[0] / 1e6:.1f}"],
                 ["Descriptors", f"{early[1]:.0f}", f"{late[1]:.0f}"]])
    if any(account["taken"] != account["counted"] + sum(account["lost"].values()) for account in accounts.values()):
        raise SystemExit("an interval does not account for all its samples")
    if profiler.returncode or any(after > GROWTH_LIMIT * before for before, after in zip(early, late)):
        raise SystemExit("the profiler failed, or grew")


if __name__ == "__main__":
    main()
