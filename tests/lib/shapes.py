"""Builds of programs/shapes.c with their exact execution counts, and simulated branch traces of them."""
import bisect

from pytest import approx

import inference
from aarch64_tables import COMPILERS, SMALL_TABLES
from inference import format_observation
from support import build

ITERATIONS = 6300  # A multiple of every period in the program.
BUILDS = {
    "clang": ("clang-19", "-fPIE", "-pie", "-fuse-ld=lld"),
    "clang-fixed": ("clang-19", "-fno-PIE", "-no-pie"),
    "gcc": ("gcc", "-fPIE", "-pie"),
    "gcc-fixed": ("gcc", "-fno-PIE", "-no-pie"),
    "clang-aarch64": (*COMPILERS["clang"], *SMALL_TABLES["clang"], "-no-pie", "-mbranch-protection=standard"),
    "gcc-aarch64": (*COMPILERS["gcc"], *SMALL_TABLES["gcc"], "-no-pie"),
}
CALLS_PER_ITERATION = {
    "tail_call": 1, "indirect_call": 1, "with_cold_part": 1, "two_switches": 1, "computed_goto": 1, "often": 1.9,
    "seldom": 0.1, "complain": 0.02}


class Shapes:
    def __init__(self, directory, compiler, *flags):
        self.binary = build("shapes.c", directory / "shapes", "-O2", "-g", *flags, compiler=compiler)
        self.graphs = {graph.name: graph for graph in inference.read_cfgs(self.binary)}
        (directory / "exact").mkdir()
        if "aarch64" in compiler + flags[0]:
            self.exact = inference.count_in_qemu([self.binary, ITERATIONS], directory / "exact")
        else:
            inference.run_callgrind([self.binary, ITERATIONS], directory / "exact")
            self.exact = inference.read_callgrind(directory / "exact", "shapes")

    def list_addresses(self, *names):
        return [address for name in names for block in self.graphs[name].blocks for address in block]

    def list_branches(self, name):
        return sorted(self.graphs[name].branches)

    def find_taken_branches(self, executed):
        """The indices of the taken branches in the list `executed`. They include a jump to the next instruction."""
        addresses = sorted(self.list_addresses(*self.graphs))
        fall_through = dict(zip(addresses, addresses[1:]))
        for graph in self.graphs.values():
            falling_blocks = {source for source, _, kind in graph.edges if kind == "next"}
            for index, block in enumerate(graph.blocks):
                if block and block[-1] in graph.branches and index not in falling_blocks:
                    fall_through.pop(block[-1], None)
        return [index for index, address in enumerate(executed[:-1])
                if fall_through.get(address) != executed[index + 1]]

    def make_exact_samples(self, addresses):
        return [format_observation("sample", self.exact[address], address)
                for address in addresses if self.exact[address]]

    def assert_exact(self, counts, names):
        """Counts are relative, so both sides are normalized per iteration."""
        unit = counts.entries["two_switches"]
        for address in self.list_addresses(*names):
            assert counts.instructions[address] / unit == \
                approx(self.exact[address] / ITERATIONS, rel=0.03, abs=0.003), hex(address)


def simulate_traces(shapes, executed, starts, branch_count=32):
    """Observations for one sample and its branch trace at each index of `starts` in the list `executed`."""
    taken = shapes.find_taken_branches(executed)
    for start in starts:
        yield format_observation("sample", 1, executed[start])
        first_taken = bisect.bisect_left(taken, start)
        *followed, final = taken[first_taken:first_taken + branch_count + 1]
        for end in followed:
            yield format_observation("run", 1, executed[start], executed[end], executed[end + 1])
            start = end + 1
        yield format_observation("run", 1, executed[start], executed[final])
