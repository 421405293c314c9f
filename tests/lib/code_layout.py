"""Reads the function and block order of a build of tests/programs/layout.c."""
import re

from documented_recipes import replace_once
from support import PROGRAMS, read_function_addresses, run

SOURCE = "layout.c"
HOT_FUNCTIONS = {"choose", "often", "dispatch", "bubble_sort"}


def make_next_release_source():
    """The same program with a new function, and with new blocks in `choose` and `dispatch` that never run."""
    source = (PROGRAMS / SOURCE).read_text()
    source = replace_once(source, "IDLE(idle_one)\n", "volatile int is_tracing;\nIDLE(idle_zero)\nIDLE(idle_one)\n")
    for statement in "    if (rare[round % 10]) {", "    switch (round % 8) {":
        source = replace_once(source, statement, "    if (is_tracing)\n        sink = round;\n" + statement)
    return source


def measure_hot_span(binary):
    """The bytes from the first hot function to the last."""
    addresses = [address for name, address in read_function_addresses(binary).items() if name in HOT_FUNCTIONS]
    assert len(addresses) == len(HOT_FUNCTIONS)
    return max(addresses) - min(addresses)


def read_call_order(binary, function="choose"):
    """The functions that `function` calls, in the order of its code."""
    body = re.search(rf"^\w+ <(?:app::)?{function}>:\n(?:.+\n)+", run("objdump", "-dC", binary).stdout, re.M)[0]
    return re.findall(r"call +\w+ <(?:app::)?(\w+)>", body)
