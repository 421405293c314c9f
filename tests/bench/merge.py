"""Times `merge` of 100 and 1,000 recordings, beside `llvm-profdata merge` of 100 of their profiles."""
import argparse
import itertools
import shutil
import tempfile
from pathlib import Path

from inline_stacks import list_instruction_addresses
from programs import ENVIRONMENT, PROGRAMS, TRAINING
from resource_usage import measure_wall_time_and_peak
from results import RESULTS, print_table, write_json
from stored_recordings import RecordingCopier
from support import PROFILER, read_summary, record
from synthetic_recordings import make_context, make_recording, make_sample

COUNTS = 100, 1000
NEW_STACKS = 2000


def record_overlapping(directory, program, binary, distinct):
    """Real recordings of one workload, repeated: the sum stops growing."""
    command = program.make_command(binary, TRAINING, program.calibrate_size(TRAINING, 0.5))
    for number in range(distinct):
        record(directory / f"overlapping{number}", "-e", "cpu-clock", "-F", "20000", "--", *command, env=ENVIRONMENT)
    originals = [directory / f"overlapping{number}" for number in range(distinct)]
    copiers = list(map(RecordingCopier, originals))
    copies = [copiers[number % distinct].write(directory / f"copy{number}", run_id=number)
              for number in range(max(COUNTS))]
    for copy, original in zip(copies[:min(COUNTS)], itertools.cycle(originals)):
        for profile in original.glob("*.prof"):
            (copy / profile.name).symlink_to(profile)
    return copies


def make_disjoint_recordings(directory, binary):
    """Recordings that share no stack: the sum is as large as all of them."""
    addresses = list_instruction_addresses(binary)
    return [make_recording(directory / f"disjoint{number}", binary, make_context(cgroup=f"/host{number}"),
                           *(make_sample((0, addresses[number]), (0, leaf)) for leaf in addresses[:NEW_STACKS]))
            for number in range(max(COUNTS))]


def measure(directory, inputs, rounds):
    out = directory / "sum"
    seconds, megabytes = measure_wall_time_and_peak([PROFILER, "merge", *inputs, "-o", out, "--overwrite"], rounds)
    profiles = [path for part in inputs for path in part.glob("*.prof")]
    peer = ["llvm-profdata-19", "merge", "--sample", "--text", *profiles, "-o", directory / "sum.prof"]
    compared = profiles and len(inputs) == min(COUNTS)
    figures = {"samples": read_summary(out)["samples"]["counted"], "file_bytes": (out / "recording").stat().st_size,
               "seconds": round(seconds, 2), "megabytes": megabytes,
               "peer_seconds": round(measure_wall_time_and_peak(peer, rounds)[0], 2) if compared else "-"}
    shutil.rmtree(out)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--distinct", type=int, default=10, help="real recordings to make")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    program = PROGRAMS["sqlite"]
    binary = program.build()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        series = {"overlapping": record_overlapping(directory, program, binary, options.distinct),
                  "disjoint": make_disjoint_recordings(directory, binary)}
        figures = {f"{count:,} {kind}": measure(directory, series[kind][:count], options.rounds)
                   for kind, count in itertools.product(series, COUNTS)}
    print_table("Merge, profiles included",
                ["Recordings", "Samples", "Merged file, kB", "Seconds", "MB", "llvm-profdata's seconds"],
                [[name, f"{row['samples']:,}", row["file_bytes"] // 1000, row["seconds"], round(row["megabytes"]),
                  row["peer_seconds"]] for name, row in figures.items()])
    write_json(RESULTS / "merge.json", figures)


if __name__ == "__main__":
    main()
