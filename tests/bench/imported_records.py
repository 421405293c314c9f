"""Compares `import` with llvm-profgen on the same branch records. Needs root.

The Valgrind tool branch_recorder.c takes the records from a real execution. Its cycles counter gives each instruction
the latency that timer samples measure on this machine. Block overlap is as in overlap.py; llvm-profgen's counts are
those of its address ranges. With --rebuild, the programs built with the two profiles are timed side by side, and
callgrind counts their instructions.
"""
import argparse
import random
import re
import tempfile
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from pathlib import Path
from typing import Iterator, Optional

import inference
import interleaved_runs
from branch_records import format_mapping, format_record
from branch_samples import PIE_BASE, estimate_latencies, run_tool
from cache import compute_digest, get_cached
from overlap import SIZE, compute_overlap, read_exact_counts, record_samples
from programs import ENVIRONMENT, EVALUATION, PROGRAMS, TRAINING, Program
from results import RESULTS, print_table, write_json
from support import PROFILER, run

TOOL_SOURCE = Path(__file__).with_name("branch_recorder.c")
EVENTS = ["br_inst_retired.near_taken", "branches", "cycles"]  # In the order of the tool's counters.
TIMER_SAMPLES = 10_000
PROFGEN = "llvm-profgen-19"


def read_records(program: Program, binary: Path, exact: Counter) -> list[str]:
    """Each line has the counter's number, the sampled address, and the source and target of each branch."""
    def fill(directory: Path) -> None:
        timer = inference.infer_counts(binary, record_samples(program, binary, TIMER_SAMPLES, 0, "--trace", "0"))
        latencies = estimate_latencies(timer.samples, exact)
        table = array("f", (latencies.get(address - PIE_BASE, 0) for address in range(PIE_BASE + max(exact) + 1)))
        (directory / "latencies").write_bytes(table.tobytes())
        run_tool(TOOL_SOURCE, directory, program, binary, SIZE)

    key = compute_digest(binary, TOOL_SOURCE, program.get_workload_key(TRAINING, SIZE))
    return (get_cached(f"records/{program.name}-{key}", fill) / "paths").read_text().splitlines()


def write_script(path: Path, binary: Path, records: list[list[int]], event: Optional[str]) -> Path:
    path.write_text(format_mapping(binary, PIE_BASE) + "".join(
        format_record(address, list(zip(branches[::2], branches[1::2])), event) for address, *branches in records))
    return path


def count_ranges(binary: Path, script: Path, block_ends: list[int]) -> Counter:
    """llvm-profgen's count of each of the sorted `block_ends`."""
    output, counts = script.with_suffix(".ranges"), Counter()
    run(PROFGEN, f"--binary={binary}", f"--perfscript={script}", "--skip-symbolization", "--use-offset=0", "-o", output)
    for first, last, count in re.findall(r"^\s*(\w+)-(\w+):(\d+)$", output.read_text(), re.M):
        for address in block_ends[bisect_left(block_ends, int(first, 16)):bisect_right(block_ends, int(last, 16))]:
            counts[address] += int(count)
    return counts


def count_executed(program: Program, binary: Path) -> dict[str, int]:
    """The instructions and taken jumps of the evaluation workload."""
    def fill(directory: Path) -> None:
        inference.run_callgrind(program.make_command(binary, EVALUATION, 1), directory, env=ENVIRONMENT, timeout=1800)

    key = compute_digest(binary, program.get_workload_key(EVALUATION, 1))
    directory = get_cached(f"callgrind/{program.name}-{key}", fill)
    return {"instructions": sum(inference.read_callgrind(directory, program.name).values()),
            "taken jumps": sum(inference.read_taken_jumps(directory, program.name).values())}


def compare_builds(program: Program, their_profile: Path, our_profile: Path) -> dict[str, str]:
    theirs, ours = (program.build(f"-fprofile-sample-use={profile}") for profile in (their_profile, our_profile))
    gain = interleaved_runs.compute_gain(*interleaved_runs.measure(program, [[theirs], [ours]], rounds=10, seconds=0.5))
    their_counts, our_counts = count_executed(program, theirs), count_executed(program, ours)
    return {**{name: f"{count / their_counts[name] - 1:+.1%}" for name, count in our_counts.items()},
            "speed": f"{gain.percent:+.1f}% ± {gain.error:.1f}"}


def measure(program: Program, options: argparse.Namespace, directory: Path) -> Iterator[dict[str, object]]:
    binary = program.build()
    exact = read_exact_counts(program, binary)
    blocks = [block for graph in inference.read_cfgs(binary) for block in graph.blocks if block]
    true, block_ends = [min(exact[address] for address in block) for block in blocks], [block[-1] for block in blocks]
    lines = read_records(program, binary, exact)
    for event in options.events:
        counter_lines = [line for line in lines if line.startswith(f"{EVENTS.index(event)} ")]
        records = [[int(word, 16) for word in line.split()[1:]]
                   for line in random.Random(1).sample(counter_lines, options.records)]
        bare, output = write_script(directory / "bare", binary, records, None), directory / "output"
        run(PROFILER, "import", write_script(directory / "named", binary, records, event), "--elf", binary,
            "--overwrite", "-o", output)
        row = {"program": program.name + " (held out)" * program.held_out, "event": event}
        for tool, counts in (("llvm-profgen", count_ranges(binary, bare, sorted(block_ends))),
                             ("import", inference.infer_counts(binary, output).instructions)):
            row[tool] = f"{compute_overlap([counts[address] for address in block_ends], true):.1%}"
        if options.rebuild:
            run(PROFGEN, f"--binary={binary}", f"--perfscript={bare}", "--format=text", "-o", directory / "theirs")
            row.update(compare_builds(program, directory / "theirs", output / f"{program.name}.prof"))
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=["sqlite", "lua", "zstd", "json"])
    parser.add_argument("--records", type=int, default=10_000)
    parser.add_argument("--events", nargs="+", choices=EVENTS, default=EVENTS)
    parser.add_argument("--rebuild", action="store_true", help="also compare the rebuilt programs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        rows = [row for name in options.programs for row in measure(PROGRAMS[name], options, Path(directory))]
    print_table("Block overlap with callgrind; our rebuilt program relative to llvm-profgen's", list(rows[0]),
                [list(row.values()) for row in rows])
    write_json(RESULTS / "imported_records.json", rows)


if __name__ == "__main__":
    main()
