"""Compares our inline stacks with llvm-symbolizer's on every instruction of large binaries, and what
100,000 addresses cost each of them; then what a profile of those addresses costs us and llvm-profgen."""
import argparse
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from inline_stacks import (LLVM_SYMBOLIZER, OUR_SYMBOLIZER, UNEXPLAINED, compare_with_llvm, decode_llvm_discriminator,
                           decode_plain_discriminator, format_addresses, list_instruction_addresses,
                           read_symbol_addresses)
from inputs import PACKAGED, unpack_package
from programs import PROGRAMS
from results import RESULTS, print_table, write_json
from support import PROFILER, run

TIMED_ADDRESSES = 100_000
BATCH = 200_000


def unpack_with_variants(name):
    binary, directory = unpack_package(name)
    return binary, {"": directory / "decompressed", ", compressed": directory / "debug"}


def compile_program(name):
    binary = PROGRAMS[name].build()
    return binary, {"": binary}


def measure_cost(command, text):
    """Seconds by the clock, CPU seconds and peak megabytes. The command runs in a new directory."""
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        report = run("sh", "-c", 'exec /usr/bin/time -f "%U %S %M" "$@" >/dev/null', "sh", *command, input=text,
                     cwd=directory)
        seconds = time.perf_counter() - start
    user, system, kilobytes = map(float, report.stderr.split()[-3:])
    return seconds, user + system, kilobytes / 1024


def compare_costs(commands, text, rounds):
    costs = [sum((measure_cost(command, text) for command in commands), ()) for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*costs)]


def measure(debug_file, addresses, rounds):
    return compare_costs([[*OUR_SYMBOLIZER, debug_file], [*LLVM_SYMBOLIZER, f"--obj={debug_file}"]],
                         format_addresses(addresses), rounds)


def measure_profile(binary, debug_file, addresses, rounds):
    """Ours is a complete `import`: it also runs profile inference, and stores a recording with inline stacks."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if debug_file != binary:  # llvm-profgen finds no code in a stripped binary.
            run("eu-unstrip", binary, debug_file, "-o", directory / "unstripped")
            binary = directory / "unstripped"
        ranges = [f"{address:x}-{address:x}:1\n" for address in addresses]
        (directory / "counts").write_text("".join([f"{len(ranges)}\n", *ranges, "0\n"]))
        commands = [[PROFILER, "import", "-", "--elf", binary, "-o", "out"],
                    ["llvm-profgen-19", f"--binary={binary}", f"--unsymbolized-profile={directory}/counts",
                     "--use-offset=0", "--format=text", "-o", directory / "theirs"]]
        costs = compare_costs(commands, format_addresses(addresses), rounds)
        assert (directory / "theirs").stat().st_size > len(addresses)
        return costs


def check(debug_file, addresses, decode):
    reasons, aliases = Counter(), read_symbol_addresses(debug_file)
    for start in range(0, len(addresses), BATCH):
        found, unexplained = compare_with_llvm(debug_file, addresses[start:start + BATCH], decode, aliases)
        reasons += found
        for difference in unexplained[:3]:
            print(*difference, sep="\n  ", file=sys.stderr)
    return reasons


def print_checks(checks):
    reasons = [reason for reason, _ in sum(checks.values(), Counter()).most_common() if reason != UNEXPLAINED]
    print_table("Instructions, by how their inline stack compares with llvm-symbolizer's", ["", *checks],
                [[reason, *(f"{counts[reason]:,}" for counts in checks.values())]
                 for reason in [*reasons, UNEXPLAINED]])


def print_costs(result, peer, costs):
    print_table(f"Up to {TIMED_ADDRESSES:,} addresses to {result}",
                ["", "Time", peer, "faster", "less CPU", "memory", peer, "share"],
                [[name, f"{wall:.2f} s", f"{their_wall:.2f} s", f"{their_wall / wall:.1f}x", f"{their_cpu / cpu:.1f}x",
                  f"{size:.0f} MB", f"{their_size:.0f} MB", f"{size / their_size:.2f}"]
                 for name, (wall, cpu, size, their_wall, their_cpu, their_size) in costs.items()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binaries", default="cpython,json," + ",".join(PACKAGED))
    parser.add_argument("--rounds", type=int, default=5, help="of timing; 0 leaves it out")
    parser.add_argument("--no-check", action="store_true", help="leave out the comparison of inline stacks")
    options = parser.parse_args()
    costs, profile_costs, checks = {}, {}, {}
    for name in options.binaries.split(","):
        binary, debug_files = unpack_with_variants(name) if name in PACKAGED else compile_program(name)
        addresses = list_instruction_addresses(binary)
        timed = sorted(random.Random(1).sample(addresses, min(TIMED_ADDRESSES, len(addresses))))
        if options.rounds:
            for variant, debug_file in debug_files.items():
                costs[name + variant] = measure(debug_file, timed, options.rounds)
            profile_costs[name] = measure_profile(binary, debug_files[""], timed, options.rounds)
        if not options.no_check:
            decode = decode_plain_discriminator if name in PACKAGED else decode_llvm_discriminator
            checks[name] = check(debug_files[""], addresses, decode)
    if checks:
        print_checks(checks)
    if costs:
        print_costs("inline stacks", "llvm-symbolizer", costs)
        print_costs("an LLVM profile", "llvm-profgen", profile_costs)
    write_json(RESULTS / "symbolizer.json", {"chains": checks, "costs": costs, "profile_costs": profile_costs})
    return any(counts[UNEXPLAINED] for counts in checks.values())


if __name__ == "__main__":
    sys.exit(main())
