"""Runs the fuzz targets of a sanitized build, one after another, and stops at the first finding."""
import argparse
import os
import re
import shutil
import sys

from seeds import SEEDS, write_seeds
from support import BUILD, run

# A quick run has this many inputs, and the same ones each time.
QUICK_RUNS = {"binary": 1200, "recording_body": 8000, "compiler_profile": 1500, "options": 20000,
              "source_file": 500}
DEFAULT_QUICK_RUNS = 3000
FIXED_ADDRESSES = ["setarch", "--addr-no-randomize"]
# Leaks are then checked once, at the end.
REPEATABLE = ["-seed=1", "-use_cmp=0", "-use_memmem=0", "-detect_leaks=0", "-reload=0"]
# The limit is for libdw, which allocates whatever size a corrupt file declares, and handles failure.
ENVIRONMENT = {"ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=1100:quarantine_size_mb=32",
               "UBSAN_OPTIONS": "print_stacktrace=1", "PATH": os.environ["PATH"]}


def run_fuzzer(target, seconds):
    directory, corpus = BUILD / "fuzz" / target, BUILD / "fuzz" / "corpus" / target
    shutil.rmtree(directory, ignore_errors=True)
    write_seeds(target, directory)
    corpus.mkdir(parents=True, exist_ok=True)
    program = BUILD / "tests" / "fuzz" / "targets" / target
    command = [program, "-close_fd_mask=3", "-timeout=20", "-malloc_limit_mb=1000000", f"-artifact_prefix={corpus}-"]
    if seconds:
        command += [f"-max_total_time={seconds}", corpus]
    else:
        command = [*FIXED_ADDRESSES, *command, *REPEATABLE, f"-runs={QUICK_RUNS.get(target, DEFAULT_QUICK_RUNS)}"]
    result = run(*command, "seeds", cwd=directory, env=ENVIRONMENT, status=None, timeout=None)
    if result.returncode:
        report = re.sub(r"^#\d+\t.*\n", "", result.stderr, flags=re.M)
        sys.exit(f"{report}\nTo repeat it: cd {directory} && {program} THAT_FILE")
    runs, edges = re.search(r"#(\d+)\tDONE +cov: (\d+)", result.stderr).groups()
    print(f"{target}: {runs} inputs, {edges} edges, no finding", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, help="for each target, starting from the corpus of earlier runs")
    parser.add_argument("targets", nargs="*", default=SEEDS)
    options = parser.parse_args()
    for target in options.targets:
        run_fuzzer(target, options.seconds)


if __name__ == "__main__":
    main()
