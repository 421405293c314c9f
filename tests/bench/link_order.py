"""Measures how closely each link order packs a program's hot code.

The program is recorded on its training workload, linked again in each order, and recorded anew on both
workloads. The figure is the number of 4 KiB pages that hold 99% of those samples.
"""
import argparse
from collections import Counter
from itertools import accumulate
from pathlib import Path

import inference
from programs import EVALUATION, PROGRAMS, TRAINING, Program
from results import RESULTS, print_table, write_json
from variants import FEW_SAMPLES, Recorder, Sampling, Settings, export

SECTIONS = "-ffunction-sections"
SETTINGS = Settings("cpu-clock", None)
PAGE_BYTES = 4096
SHARE = 0.99
# Each format's linker, and the option that takes its file.
ORDERS = {
    "symbol-order": ("-fuse-ld=lld", "--symbol-ordering-file"),
    "call-graph-order": ("-fuse-ld=lld", "--call-graph-ordering-file"),
    "section-order": ("-fuse-ld=gold", "--section-ordering-file"),
    "ld-script": ("-fuse-ld=bfd", "--script"),
}


def count_hot_pages(program: Program, binary: Path, workload: str) -> int:
    recording = Recorder(Sampling(9973, 2, workload), ("--trace", "0")).record_cached(program, binary, SETTINGS, 0)
    pages: Counter[int] = Counter()
    for address, samples in inference.infer_counts(binary, recording).samples.items():
        pages[address // PAGE_BYTES] += samples
    sums = accumulate(sorted(pages.values(), reverse=True))
    return 1 + sum(total < SHARE * pages.total() for total in sums)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", choices=PROGRAMS, default="cpython")
    program = PROGRAMS[parser.parse_args().program]
    builds = {"none": program.build(SECTIONS)}
    recording = Recorder(FEW_SAMPLES).record_cached(program, builds["none"], SETTINGS, 0)
    for kind, (linker, option) in ORDERS.items():
        builds[kind] = program.build(SECTIONS, link=[linker, f"-Wl,{option}={export(program, recording, kind)}"])
    pages = {kind: [count_hot_pages(program, binary, workload) for workload in (TRAINING, EVALUATION)]
             for kind, binary in builds.items()}
    print_table(f"{program.name}: pages that hold {SHARE:.0%} of the samples",
                ["Order", "Profiled workload", "Other workload"],
                [[kind, *(f"{count} ({count / plain:.2f})" for count, plain in zip(counts, pages["none"]))]
                 for kind, counts in pages.items()])
    write_json(RESULTS / "link-order.json", pages)


if __name__ == "__main__":
    main()
