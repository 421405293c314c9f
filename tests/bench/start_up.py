"""Times recording `true`, from start to exit, beside perf."""
import argparse
import statistics
import tempfile
from pathlib import Path

import perf_baseline
from resource_usage import measure_wall_time_and_peak
from results import RESULTS, print_table, write_json
from support import PROFILER


def list_commands(directory: Path) -> dict[str, list[object]]:
    return {
        "bpfsampleprof": [PROFILER, "-o", directory / "ours"],
        "bpfsampleprof --trace 0": [PROFILER, "--trace", 0, "-o", directory / "untraced"],
        "perf record": ["perf", "--buildid-dir", directory / "ids", "record", "-o", directory / "data"],
        "perf record, without build ids and BPF events":
            perf_baseline.make_record_command(directory / "lean", "cpu-clock", 1999),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    times: dict[str, list[float]] = {}
    for _ in range(parser.parse_args().rounds):
        with tempfile.TemporaryDirectory() as directory:
            for name, command in list_commands(Path(directory)).items():
                # `true` may well get no sample, which is a failure for us.
                times.setdefault(name,
                                 []).append(measure_wall_time_and_peak([*command, "--", "true"], 1, status=None)[0])
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    print_table("Recording `true`", ["", "Median seconds"], [[name, f"{time:.3f}"] for name, time in medians.items()])
    write_json(RESULTS / "start_up.json", medians)


if __name__ == "__main__":
    main()
