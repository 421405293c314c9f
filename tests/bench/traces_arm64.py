"""Traces of Debian's arm64 programs in a QEMU guest: how many differ from single-stepping, and how long those
are that the BPF program takes."""
import argparse
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import runners
from arm64 import CROSS_GCC, LIBRARY_DIRECTORIES, Arm64Guest
from cache import get_cached
from recipes import WORKLOADS
from results import RESULTS, print_table, write_json
from runners import quote
from support import ROOT, TOOLS, build, run
from traces import BRANCHES, format_early_ends, print_figures

PACKAGES = "python3.11 sqlite3 lua5.4 zstd"
SETUP = f"export LD_LIBRARY_PATH={':'.join('/root/' + directory for directory in LIBRARY_DIRECTORIES)}; cd /root; "
COMMANDS = {
    "cpython": ["usr/bin/python3.11", "-S", "cpython_training.py", 1],
    "sqlite": ["usr/bin/sqlite3", ":memory:", *[".read sqlite_training.sql"] * 4],
    "lua": ["usr/bin/lua5.4", "lua_training.lua", 20],
    "zstd": ["usr/bin/zstd", "--single-thread", "--no-asyncio", "-9", "-c", "usr/bin/python3.11"],
    "awk": ["awk", "BEGIN { for (i = 0; i < 1e5; i++) seen[substr(i * i, 2, 3)] += split(i, parts, /[05]/) }"],
    "libc": ["./library_calls"],
}


def build_archive(directory: Path) -> None:
    run(ROOT / "tests/vm/fetch-sysroot.sh", "arm64", directory / "root", PACKAGES)
    build("library_calls.c", directory / "root/library_calls", "-O2", "-mbranch-protection=standard",
          compiler=CROSS_GCC)
    run("tar", "-cf", directory / "root.tar", "--exclude=usr/share", "-C", directory / "root", ".", "-C", WORKLOADS,
        ".")


def check_single_stepping(guest: Arm64Guest, name: str, samples: int) -> dict:
    result = guest.run_shell(SETUP + quote(TOOLS / "trace_check", samples, BRANCHES, *COMMANDS[name]))
    sys.stderr.write(result.stderr)
    return json.loads(result.stdout)


def record_traces(guest: Arm64Guest, name: str) -> dict:
    script = f"{SETUP} $record -e cycles -c 500000 --trace {BRANCHES} -d 1 -- {quote(*COMMANDS[name])} > /dev/null"
    traces = json.loads(
        guest.run_shell(f"cat {guest.run_script(script, status=None).directory}/summary.json").stdout)["traces"]
    return {**traces, "traces": traces["count"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", default=",".join(COMMANDS))
    parser.add_argument("--samples", type=int, default=1000, help="for each program")
    options = parser.parse_args()
    names = options.programs.split(",")
    runners.RESPONSE_TIMEOUT_SECONDS = 3600
    archive = get_cached("arm64-programs", build_archive) / "root.tar"
    with tempfile.TemporaryDirectory() as directory, \
            closing(Arm64Guest("arm64-6.1", Path(directory), [archive])) as guest:
        guest.run_shell(f"mkdir -p /root && tar -xf {archive} -C /root")
        figures = {name: check_single_stepping(guest, name, options.samples) for name in names}
        in_kernel = {name: record_traces(guest, name) for name in names}
    print_figures("arm64 traces", figures)
    rows = [[name, one["traces"], f"{one['mean_length']:.1f}",
             format_early_ends(one)] for name, one in in_kernel.items()]
    print_table("The BPF program's traces", ["Program", "Traces", "Branches", "Early ends"], rows)
    write_json(RESULTS / "traces_arm64.json", {"stepped": figures, "recorded": in_kernel})


if __name__ == "__main__":
    main()
