"""Control-flow graphs and execution counts of real compiled code. callgrind and QEMU supply exact counts."""
import random
import statistics

import pytest
from pytest import approx

import inference
from inference import format_observation
from shapes import BUILDS, CALLS_PER_ITERATION, ITERATIONS, Shapes, simulate_traces
from support import build, record


@pytest.fixture(scope="module", params=BUILDS)
def shapes(request, tmp_path_factory, arm64_sysroot):
    return Shapes(tmp_path_factory.mktemp("shapes"), *BUILDS[request.param])


@pytest.fixture(scope="module")
def clang_shapes(tmp_path_factory):
    return Shapes(tmp_path_factory.mktemp("shapes"), *BUILDS["clang"])


def list_jump_table_sizes(graph):
    """How many blocks each jump table targets. The dispatch node of unknown jumps has an edge to block 0."""
    targets = [[end for start, end, _ in graph.edges if start == index]
               for index, block in enumerate(graph.blocks) if index and not block]
    return sorted(len(ends) for ends in targets if 0 not in ends)


def get_callees(counts, caller):
    return {callee: count for name, _, callee, count in counts.calls if name == caller}


def test_jump_tables_are_recovered_completely(shapes):
    assert list_jump_table_sizes(shapes.graphs["two_switches"]) == [5, 6]
    assert list_jump_table_sizes(shapes.graphs["computed_goto"]) == [4]


def test_cold_part_joins_function_and_abort_is_noreturn(shapes):
    graph = shapes.graphs["with_cold_part"]
    assert [end for _, end, kind in graph.edges if kind == "rare"] == [0, 0]
    assert not any(name.endswith(".cold") for name in shapes.graphs)


def test_cfg_covers_executed_code_and_excludes_padding(shapes):
    assert all(shapes.exact[address] for address in shapes.list_addresses("two_switches", "computed_goto"))
    # The C library's start-up code can lie between a cold function and the others.
    start, end = (extreme(shapes.list_addresses(*CALLS_PER_ITERATION.keys() - {"complain"})) for extreme in (min, max))
    assert {address for address in shapes.exact if start <= address <= end} <= \
        set(shapes.list_addresses(*shapes.graphs))


def test_exact_samples_give_exact_block_entry_and_call_counts(shapes):
    counts = inference.infer_counts(shapes.binary, "time",
                                    shapes.make_exact_samples(shapes.list_addresses(*shapes.graphs)))
    shapes.assert_exact(counts, CALLS_PER_ITERATION)
    for name, calls in CALLS_PER_ITERATION.items():
        assert counts.entries[name] == approx(calls * ITERATIONS, rel=0.03), name
    assert get_callees(counts, "tail_call") == approx({"often": ITERATIONS}, rel=0.03)
    assert get_callees(counts, "with_cold_part") == approx({"complain": ITERATIONS / 50}, rel=0.03)


def test_branch_samples_give_counts_of_blocks_without_branch(shapes):
    branches = [address for name in shapes.graphs for address in shapes.list_branches(name)]
    counts = inference.infer_counts(shapes.binary, "branches", shapes.make_exact_samples(branches))
    # No branch tells whether computed_goto reached `third` by way of `second`.
    shapes.assert_exact(counts, CALLS_PER_ITERATION.keys() - {"computed_goto"})


def test_skidded_branch_samples_give_exact_counts(clang_shapes):
    graph = clang_shapes.graphs["two_switches"]
    lines = [format_observation("sample", clang_shapes.exact[block[0]], block[len(block) // 2])
             for block in graph.blocks if block]
    counts = inference.infer_counts(clang_shapes.binary, "branches", lines)
    for address in clang_shapes.list_addresses("two_switches"):
        assert counts.instructions[address] == approx(clang_shapes.exact[address], rel=0.03)


def test_stalls_and_kernel_time_do_not_inflate_counts(clang_shapes):
    arms = [block for block in clang_shapes.graphs["two_switches"].blocks if len(block) >= 12]
    lines = clang_shapes.make_exact_samples(clang_shapes.list_addresses("two_switches"))
    lines += [format_observation("sample", 20 * ITERATIONS, arms[0][6])]
    lines += [format_observation("kernel", ITERATIONS, address) for address in arms[1]]
    counts = inference.infer_counts(clang_shapes.binary, "time", lines)
    assert counts.instructions[arms[0][0]] < 1.6 * clang_shapes.exact[arms[0][0]]
    assert counts.instructions[arms[1][0]] == approx(clang_shapes.exact[arms[1][0]], rel=0.1)


def test_indirect_targets_from_stacks_are_weighted_by_calls(clang_shapes):
    """`seldom` is given as much time below it as `often`, in the kernel."""
    site = clang_shapes.list_branches("indirect_call")[0]
    lines = clang_shapes.make_exact_samples(clang_shapes.list_addresses("indirect_call"))
    for name, share in ("often", 9), ("seldom", 1):
        lines += [format_observation("sample", share * ITERATIONS // 10, address, site + 1)
                  for address in clang_shapes.list_addresses(name)]
    lines += [format_observation("kernel", 10 * ITERATIONS, clang_shapes.list_addresses("seldom")[0], site + 1)]
    counts = inference.infer_counts(clang_shapes.binary, "time", lines)
    assert get_callees(counts, "indirect_call") == \
        approx({"often": 0.9 * ITERATIONS, "seldom": 0.1 * ITERATIONS}, rel=0.03)


def test_unsampled_callers_and_callees_get_entry_counts(clang_shapes):
    caller = inference.infer_counts(clang_shapes.binary, "time", [
        format_observation("sample", 3, address, clang_shapes.list_branches("indirect_call")[0])
        for address in clang_shapes.list_addresses("often")])
    assert 0.3 < caller.entries["indirect_call"] / caller.entries["often"] <= 1
    callee = inference.infer_counts(clang_shapes.binary, "time", [
        format_observation("sample", 1, address) for address in clang_shapes.list_addresses("tail_call")])
    assert 0.3 < callee.entries["often"] / callee.entries["tail_call"] <= 1.05


def test_single_sample_infers_no_zero_count(clang_shapes):
    addresses = clang_shapes.list_addresses("two_switches")
    counts = inference.infer_counts(clang_shapes.binary, "time", [format_observation("sample", 1, addresses[0])])
    assert all(counts.instructions[address] > 0.005 * counts.entries["two_switches"] for address in addresses)


def test_unreached_block_of_well_sampled_function_gets_zero(clang_shapes):
    addresses = clang_shapes.list_addresses("with_cold_part")
    counts = inference.infer_counts(clang_shapes.binary, "time", clang_shapes.make_exact_samples(addresses))
    unreached = [address for address in addresses if not clang_shapes.exact[address]]
    assert unreached and unreached == [address for address in addresses if not counts.instructions[address]]


def test_traces_override_time_samples_for_indirect_targets(clang_shapes):
    """`seldom` is so slow that it has most samples, so most traces start in it."""
    first, last = (clang_shapes.list_addresses("indirect_call")[index] for index in (0, -1))
    site, after = clang_shapes.list_branches("indirect_call")[0], clang_shapes.list_addresses("indirect_call")
    after = after[after.index(site) + 1]
    lines = [format_observation("sample", 1, address) for address in clang_shapes.list_addresses("indirect_call")]
    for name, calls, starts in ("often", 900, 1), ("seldom", 100, 400):
        body = clang_shapes.list_addresses(name)
        lines += [format_observation("run", calls, first, site, body[0]),
                  format_observation("run", calls, body[0], body[-1], after),
                  format_observation("sample", starts, body[5]),
                  format_observation("run", starts, body[5], body[-1], after),
                  format_observation("run", calls + starts, after, last)]
    counts = inference.infer_counts(clang_shapes.binary, "time", lines)
    targets = get_callees(counts, "indirect_call")
    assert targets["often"] / targets["seldom"] == approx(9)
    assert counts.entries["often"] / counts.entries["seldom"] == approx(9, rel=0.3)


def test_overstated_recursion_in_traces_does_not_inflate_counts(clang_shapes):
    """By the traced ratios each entry makes 1.5 calls, so the recursion would never end."""
    graph = clang_shapes.graphs["recurse"]
    calling = next(block for block in graph.blocks if len(graph.branches.intersection(block[:-1])) == 2)
    lines = [format_observation("sample", 2, address) for address in clang_shapes.list_addresses("recurse")]
    for start, end, _ in graph.edges[1:]:
        block, target = graph.blocks[start], graph.blocks[end] or [0]
        count = 300 if calling in (block, target) else 100
        lines.append(format_observation("run", count, block[-1], block[-1], target[0]))
    lines += [format_observation("run", 300, call, call, graph.address)
              for call in graph.branches.intersection(calling[:-1])]
    assert inference.infer_counts(clang_shapes.binary, "time", lines).entries["recurse"] < 6


def test_plt_call_resolves_to_function_in_same_library(tmp_path):
    library = build("shapes.c", tmp_path / "shapes.so", "-O2", "-shared", "-fPIC", compiler="gcc")
    graph = next(graph for graph in inference.read_cfgs(library) if graph.name == "tail_call")
    lines = [format_observation("sample", 5, address) for address in graph.blocks[1]]
    counts = inference.infer_counts(library, "time", lines)
    assert list(get_callees(counts, "tail_call")) == ["often"]


@pytest.mark.parametrize("compiler", ["clang++-19", "g++"])
def test_landing_pad_flow_is_not_counted_as_entry(tmp_path, compiler):
    binary = build("throws.cc", tmp_path / "throws", "-O2", compiler=compiler)
    graph = next(graph for graph in inference.read_cfgs(binary) if graph.name == "catches")
    pads = [graph.blocks[end] for start, end, kind in graph.edges if start == 0 and kind == "rare"]
    lines = [format_observation("sample", 50, address) for block in graph.blocks for address in block]
    counts = inference.infer_counts(binary, "time", lines)
    assert pads and all(counts.instructions[pad[0]] > 20 for pad in pads)
    assert counts.entries["catches"] == approx(counts.instructions[graph.address], rel=0.01)


def test_split_half_overlap_grows_with_sample_count(clang_shapes):
    def measure_overlap(count):
        lines = [format_observation("sample", count, block[0])
                 for block in clang_shapes.graphs["two_switches"].blocks if block]
        return inference.infer_counts(clang_shapes.binary, "time", lines).split_half_overlap

    assert measure_overlap(1) == 0
    assert 1 - measure_overlap(100) == approx(2 * (1 - measure_overlap(400)), rel=0.02)


def test_traces_give_entry_counts_despite_stalls(tmp_path):
    """Every instruction of `tail_call` takes five times as long as the others, and so starts more traces."""
    shapes = Shapes(tmp_path, *BUILDS["clang-fixed"])
    executed = inference.list_executed_addresses([shapes.binary, ITERATIONS // 10], tmp_path)
    stalled = set(shapes.list_addresses("tail_call"))
    indices = range(1000, len(executed) - 1000)
    starts = random.Random(1).choices(indices, [5 if executed[index] in stalled else 1 for index in indices], k=8000)
    counts = inference.infer_counts(shapes.binary, "time", simulate_traces(shapes, executed, starts))
    iterations = [counts.entries[name] / calls for name, calls in CALLS_PER_ITERATION.items() if name != "complain"]
    assert iterations == approx([statistics.mean(iterations)] * len(iterations), rel=0.15)


@pytest.mark.root
def test_live_recording_gives_indirect_target_ratio(clang_shapes, tmp_path):
    """The estimate is about 0.88. At this frequency its standard deviation is 0.003."""
    record(tmp_path / "profile", "-e", "cpu-clock", "-F", 9999, "--", clang_shapes.binary, 30_000_000)
    counts = inference.infer_counts(clang_shapes.binary, tmp_path / "profile")
    targets = get_callees(counts, "indirect_call")
    assert targets["often"] / sum(targets.values()) == approx(0.9, abs=0.04)
    assert counts.split_half_overlap > 0.9
