"""The samples of a branch counter beside the timer's, and samples with unequal weights, in the inference."""
import random
from collections import Counter

import pytest
from pytest import approx

import inference
from inference import format_observation, infer_counts
from shapes import BUILDS, CALLS_PER_ITERATION, ITERATIONS, Shapes, simulate_traces
from support import PROFILER, export_folded, merge, read_summary, run
from synthetic_recordings import TIME, make_context, make_recording, make_sample

TIMER, BRANCHES = ("cpu-clock", TIME), ("branches", 4)  # With their enum event_kind.


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shapes")
    shapes = Shapes(directory, *BUILDS["clang-fixed"])
    shapes.executed = inference.list_executed_addresses([shapes.binary, ITERATIONS // 10], directory)
    shapes.branches = set().union(*(graph.branches for graph in shapes.graphs.values()))
    return shapes


@pytest.fixture(scope="module")
def other_shapes(tmp_path_factory):
    return Shapes(tmp_path_factory.mktemp("shapes"), *BUILDS["clang"])


def simulate_timer(shapes, seed):
    """Indices into a run in which every instruction of two functions takes 20 times as long as the others."""
    stalled = set(shapes.list_addresses("two_switches", "seldom"))
    indices = range(1000, len(shapes.executed) - 1000)
    weights = [20 if shapes.executed[index] in stalled else 1 for index in indices]
    return random.Random(seed).choices(indices, weights, k=2000)


@pytest.fixture(scope="module")
def stalled_traces(shapes):
    return list(simulate_traces(shapes, shapes.executed, simulate_timer(shapes, seed=1), branch_count=4))


def simulate_counter(shapes, max_skid, taken_only=False):
    generator, executed = random.Random(2), shapes.executed
    branches = shapes.find_taken_branches(executed) if taken_only else range(len(executed))
    indices = [index for index in branches
               if 1000 <= index < len(executed) - 1000 and executed[index] in shapes.branches]
    samples = Counter(executed[index + generator.randint(0, max_skid)] for index in generator.choices(indices, k=10000))
    return [format_observation("branch", count, address) for address, count in samples.items()]


def simulate_inverted_counter(shapes):
    """The less often a branch runs, the more samples it gets."""
    return [format_observation("branch", 1 + ITERATIONS ** 2 // (shapes.exact[address] + 60) ** 2, address)
            for address in shapes.branches]


def measure_overlap(shapes, counts):
    heads = [block[0] for name in CALLS_PER_ITERATION for block in shapes.graphs[name].blocks if block]
    estimated, exact = (sum(values[head] for head in heads) for values in (counts.instructions, shapes.exact))
    return sum(min(counts.instructions[head] / estimated, shapes.exact[head] / exact) for head in heads)


@pytest.mark.parametrize("max_skid, taken_only, min_overlap",
                         [(0, False, 0.96), (30, False, 0.87), (0, True, 0.9), (8, True, 0.88)])
def test_branch_samples_remove_time_bias_of_traces(shapes, stalled_traces, max_skid, taken_only, min_overlap):
    alone = infer_counts(shapes.binary, "time", stalled_traces)
    paired = infer_counts(shapes.binary, "time", stalled_traces + simulate_counter(shapes, max_skid, taken_only))
    assert (alone.branch_samples, paired.branch_samples) == ("none", "used")
    assert measure_overlap(shapes, alone) < 0.8 and measure_overlap(shapes, paired) > min_overlap


@pytest.mark.parametrize("fault", ["wrong ratios", "measures time"])
def test_contradictory_branch_samples_change_no_count(shapes, stalled_traces, fault):
    if fault == "wrong ratios":
        lines = simulate_inverted_counter(shapes)
    else:
        lines = [format_observation("branch", 1, shapes.executed[index]) for index in simulate_timer(shapes, seed=2)]
    paired = infer_counts(shapes.binary, "time", stalled_traces + lines)
    assert paired.branch_samples == "contradictory"
    assert paired.instructions == infer_counts(shapes.binary, "time", stalled_traces).instructions


def make_host_samples(shapes, names, has_counter, slowdown=1, binary=0):
    """The exact samples of a host that runs the functions `names`."""
    branches = [address for name in names for address in shapes.list_branches(name)]
    return [make_sample((binary, address), count=factor * shapes.exact[address], event=event)
            for event, factor, addresses in ((0, slowdown, shapes.list_addresses(*names)), (1, has_counter, branches))
            for address in addresses if factor * shapes.exact[address]]


def test_summary_reports_contradictory_branch_samples(shapes, stalled_traces, tmp_path):
    def convert_observation(line):
        kind, count, *addresses = line.split()
        addresses = [int(address, 16) for address in addresses]
        if kind == "run":
            return (kind, count, *addresses)
        return make_sample((0, addresses[0]), count=count, event=int(kind == "branch"))

    for name, lines in ("faulty", simulate_inverted_counter(shapes)), ("sound", simulate_counter(shapes, 30)):
        host = make_recording(tmp_path / name, shapes.binary, *map(convert_observation, stalled_traces + lines),
                              events=[TIMER, BRANCHES])
        messages = merge(tmp_path / f"{name}-sum", host).stderr
        warning = read_summary(tmp_path / f"{name}-sum")["binaries"][0]["warning"] or ""
        assert ["branch counter contradict" in text for text in (messages, warning)] == [name == "faulty"] * 2


def test_code_of_hosts_without_counter_keeps_its_counts(shapes, tmp_path):
    """Both hosts run `two_switches`; only the one without a counter runs `computed_goto`."""
    with_counter = make_recording(tmp_path / "a", shapes.binary, *make_host_samples(shapes, ["two_switches"], True),
                                  events=[TIMER, BRANCHES])
    without = make_recording(tmp_path / "b", shapes.binary,
                             *make_host_samples(shapes, ["two_switches", "computed_goto"], False))
    messages = merge(tmp_path / "sum", with_counter, without).stderr
    counts = infer_counts(shapes.binary, tmp_path / "sum")
    assert counts.branch_samples == "used"
    assert counts.entries["two_switches"] / counts.entries["computed_goto"] == approx(2, rel=0.05)

    report = run(PROFILER, "report", tmp_path / "sum", "--stdio")
    assert "cpu-clock" in report.stdout and "--event" not in messages + report.stderr
    assert sum(export_folded(tmp_path / "sum").values()) == read_summary(tmp_path / "sum")["events"]["cpu-clock"]


def test_branch_samples_of_other_hosts_are_not_paired(shapes, tmp_path):
    """One host sampled only the timer, and another only the counter. Release 0.2.0 left just the votes of each."""
    timer = make_host_samples(shapes, ["two_switches"], False)
    counter = [make_sample((0, address), count=shapes.exact[address]) for address in shapes.list_branches("often")]
    merge(tmp_path / "sum", make_recording(tmp_path / "a", shapes.binary, *timer),
          make_recording(tmp_path / "b", shapes.binary, *counter, events=[BRANCHES]))
    old_sum = make_recording(tmp_path / "old", shapes.binary, *make_host_samples(shapes, ["two_switches"], True),
                             ("counter", "counted_from.cpu-clock", 9), ("counter", "counted_from.branches", 1),
                             events=[TIMER, BRANCHES])
    assert [infer_counts(shapes.binary, total).branch_samples for total in (tmp_path / "sum", old_sum)] == ["none"] * 2


def test_counts_of_fast_and_slow_binary_have_one_unit(shapes, other_shapes, tmp_path):
    """The second binary takes 4 times as long for each execution, and also runs on a host without a counter."""
    names = ["two_switches"]
    with_counter = make_recording(tmp_path / "a", shapes.binary, other_shapes.binary,
                                  *make_host_samples(shapes, names, True),
                                  *make_host_samples(other_shapes, names, True, slowdown=4, binary=1),
                                  events=[TIMER, BRANCHES])
    without = make_recording(tmp_path / "b", other_shapes.binary, *make_host_samples(other_shapes, names, False, 4))
    merge(tmp_path / "sum", with_counter, without)
    for directory, expected in (with_counter, 1), (tmp_path / "sum", 2):
        fast, slow = (infer_counts(one.binary, directory).entries["two_switches"] for one in (shapes, other_shapes))
        assert slow / fast == approx(expected, rel=0.03)


def test_samples_of_negligible_weight_do_not_raise_split_half_overlap(shapes, tmp_path):
    def measure_split_half_overlap(name, *lines):
        return infer_counts(shapes.binary, make_recording(tmp_path / name, shapes.binary, *lines)).split_half_overlap

    addresses = shapes.list_addresses("two_switches")
    recent = [make_context(period=10 ** 6), *(make_sample((0, address)) for address in addresses)]
    old = [make_context(command="old", period=10), *(make_sample((0, address), count=100) for address in addresses)]
    assert measure_split_half_overlap("both", *recent, *old) == \
        approx(measure_split_half_overlap("new", *recent), abs=0.01)


def test_binary_with_low_weights_keeps_its_precision_and_its_share(shapes, other_shapes, tmp_path):
    samples = [make_context(period=10), *make_host_samples(shapes, ["two_switches"], False)]
    alone = infer_counts(shapes.binary, make_recording(tmp_path / "alone", shapes.binary, *samples))
    both = make_recording(tmp_path / "both", shapes.binary, other_shapes.binary, *samples, make_context(period=10 ** 6),
                          *make_host_samples(other_shapes, ["two_switches"], False, binary=1))
    light, heavy = (infer_counts(one.binary, both) for one in (shapes, other_shapes))
    assert light.split_half_overlap == approx(alone.split_half_overlap)
    assert heavy.entries["two_switches"] / light.entries["two_switches"] == approx(10 ** 5, rel=0.01)
