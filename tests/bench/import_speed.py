"""Times `import` of long lists of program counters beside `sort | uniq -c`, and of `perf script` text beside
the `perf script` that prints it."""
import argparse
import random
import tempfile
from pathlib import Path

from inline_stacks import list_instruction_addresses
from programs import ENVIRONMENT, PROGRAMS, TRAINING
from resource_usage import measure_wall_time_and_peak
from results import RESULTS, print_table, write_json
from support import PROFILER, read_summary, run

BATCH = 100_000


def compare(directory, peer, arguments, rounds):
    out = directory / "out"
    ours = measure_wall_time_and_peak([PROFILER, "import", *arguments, "-o", out, "--overwrite"], rounds)
    theirs = measure_wall_time_and_peak(["sh", "-c", peer], rounds)
    return {"samples": read_summary(out)["samples"]["counted"], "seconds": ours[0], "megabytes": ours[1],
            "peer_seconds": theirs[0], "peer_megabytes": theirs[1]}


def measure_list(directory, binary, lines, distinct, rounds):
    """Every address is as likely as any other, which is the worst case for the caches."""
    generator, path = random.Random(1), directory / "list.txt"
    words = [f"{address:#010x}\n" for address in generator.sample(list_instruction_addresses(binary), distinct)]
    with open(path, "w") as file:
        for _ in range(lines // BATCH):
            file.write("".join(generator.choices(words, k=BATCH)))
    # The C locale is the fastest that sort has.
    return compare(directory, f"LC_ALL=C sort {path} | LC_ALL=C uniq -c >/dev/null", [path, "--elf", binary], rounds)


def measure_perf(directory, program, binary, seconds, rounds):
    data, text = directory / "perf.data", directory / "perf.txt"
    run("perf", "record", "-N", "-e", "cpu-clock", "-F", "20000", "-g", "-o", data,
        *program.make_command(binary, TRAINING, program.calibrate_size(TRAINING, seconds)), env=ENVIRONMENT)
    run("sh", "-c", f"perf script -i {data} >{text}")
    return compare(directory, f"perf script -i {data} >/dev/null", [text], rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=10_000_000)
    parser.add_argument("--seconds", type=float, default=10, help="of recording with perf")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    program = PROGRAMS["sqlite"]
    binary, with_frame_pointers = program.build(), program.build("-fno-omit-frame-pointer")
    with tempfile.TemporaryDirectory() as name:
        figures = {f"list, {distinct:,} addresses":
                   measure_list(Path(name), binary, options.lines, distinct, options.rounds)
                   for distinct in (2_000, 100_000)}
        figures["perf script, call chains"] = measure_perf(Path(name), program, with_frame_pointers,
                                                           options.seconds, options.rounds)
    print_table("Import, profile included, beside `sort | uniq -c` or `perf script`",
                ["Input", "Samples", "Seconds", "MB", "Peer's seconds", "Peer's MB", "Times as fast"],
                [[name, f"{row['samples']:,}", f"{row['seconds']:.2f}", round(row["megabytes"]),
                  f"{row['peer_seconds']:.2f}", round(row["peer_megabytes"]),
                  f"{row['peer_seconds'] / row['seconds']:.1f}"]
                 for name, row in figures.items()])
    write_json(RESULTS / "import_speed.json", figures)


if __name__ == "__main__":
    main()
