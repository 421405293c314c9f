"""Runs `report` and reads what it prints."""
import json

from support import PROFILER, PROFILING_FLAGS, build, get_breakpoint_options, run


def report(directory, *arguments, **options):
    return run(PROFILER, "report", directory, *arguments, **options)


def report_json(directory, *arguments):
    return json.loads(report(directory, "--json", *arguments).stdout)


def report_functions(directory, *arguments):
    return {function["name"]: function for function in report_json(directory, *arguments)["functions"]}


def report_groups(directory, key, *arguments):
    return report_json(directory, "--by", key, *arguments)["groups"]


def report_paths(directory, view, *arguments):
    """Maps each node of a tree, as a tuple of names from the top, to its samples."""
    found, path = {}, ()
    for node in report_json(directory, view, *arguments)["nodes"]:
        path = (*path[:node["depth"]], node["name"])
        found[path] = node["samples"]
    return found


def find_row(text, name):
    """The words of the one line that ends with `name`."""
    line, = (line for line in text.splitlines() if line.endswith(f" {name}"))
    return line.split()


def build_call_graph(directory):
    return build("call_graph.c", directory / "call_graph", *PROFILING_FLAGS, "-no-pie")


def record_leaf_calls(directory, program, *options, period=1, arguments=()):
    # Each CPU counts its own period, so a migration would drop a partial period. The program inherits the profiler's
    # affinity, since only the command's own unwind tables are loaded before it starts.
    pinning = ["taskset", "1"] if period > 1 else []
    run(*pinning, PROFILER, "-o", directory, *get_breakpoint_options(program, period=period), *options, "--", program,
        *arguments)
    return directory
