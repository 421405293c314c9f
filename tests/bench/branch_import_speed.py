"""Times `import` and llvm-profgen from the text of `perf script --show-mmap-events -F ip,brstack` to a profile.

The records are SQLite's, from imported_records.py, and repeat. Each has 32 entries. The largest input is ten times
--records and is only piped to `import`. Times are CPU seconds.
"""
import argparse
import subprocess
import tempfile
from itertools import cycle, islice
from pathlib import Path
from typing import Iterable

from branch_records import format_mapping, format_record
from branch_samples import PIE_BASE
from imported_records import read_records
from overlap import read_exact_counts
from programs import PROGRAMS
from results import RESULTS, print_table, write_json
from support import PROFILER, read_summary

LOAD_ADDRESS = 0x5555_5555_4000
DEPTH = 32


def measure_command(command: list[object], lines: Iterable[bytes] = ()) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of the largest process. `lines` are the standard input."""
    with tempfile.NamedTemporaryFile("r") as report:
        with subprocess.Popen(["/usr/bin/time", "-o", report.name, "-f", "%U %S %M", *map(str, command)],
                              stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=1 << 20) as process:
            process.stdin.writelines(lines)
        assert process.returncode == 0, f"{command} gave {process.returncode}"
        user, system, kilobytes = map(float, report.read().split())
    return user + system, kilobytes / 1024


def format_line(record: str) -> bytes:
    address, *branches = (int(word, 16) - PIE_BASE + LOAD_ADDRESS for word in record.split()[1:])
    return f" {format_record(address, list(zip(branches[::2], branches[1::2])))}".encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--profgen", default="llvm-profgen-19")
    options = parser.parse_args()
    program = PROGRAMS["sqlite"]
    binary = program.build()
    records = [format_line(record) for record in read_records(program, binary, read_exact_counts(program, binary))
               if record.startswith("0 ")]
    rows = []
    with tempfile.TemporaryDirectory() as name:
        script, output = Path(name) / "script", Path(name) / "output"
        for count, is_piped in ((options.records // DEPTH, False), (options.records, False), (options.records, True),
                                (10 * options.records, True)):
            lines = [format_mapping(binary, LOAD_ADDRESS).encode(), *islice(cycle(records), count)]
            command = [PROFILER, "import", "--overwrite", "-o", output]
            if is_piped:
                ours, theirs = measure_command([*command, "-"], lines), None
            else:
                with open(script, "wb") as file:
                    file.writelines(lines)
                ours = measure_command([*command, script])
                theirs = measure_command([options.profgen, f"--binary={binary}", f"--perfscript={script}",
                                          "--format=text", "-o", Path(name) / "profile"])
            assert read_summary(output)["branch_records"]["count"] == count and (output / "sqlite.prof").exists()
            comparison = [f"{theirs[0]:.2f}", round(theirs[1]), f"{theirs[0] / ours[0]:.1f}"] if theirs else [""] * 3
            rows.append([f"{count:,}" + ", piped" * is_piped, f"{ours[0]:.2f}", round(ours[1]), *comparison])
    print_table(f"From branch records to a profile, beside {options.profgen}",
                ["Records", "Seconds", "MB", "Peer's seconds", "Peer's MB", "Times as fast"], rows)
    write_json(RESULTS / "branch_import_speed.json", rows)


if __name__ == "__main__":
    main()
