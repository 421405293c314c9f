"""What must hold of any recording, tried on seeded random ones."""
import base64
import gzip
import json
import random
import re
from collections import Counter

import pytest

from export_readers import run_pprof
from inline_stacks import read_inline_stacks
from reports import report_json
from support import build
from synthetic_recordings import (ANONYMOUS, OTHER, TIME, export, list_addresses, make_context, make_recording,
                                  make_sample)

# Names that sort differently alone and before a semicolon or a space.
NAMES = ["a", "a b", "a.b", "a<b>", "ab", "a!"]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return build("inline_levels.c", tmp_path_factory.mktemp("built") / "app")


@pytest.fixture(scope="module", params=range(4))
def random_recording(request, app, tmp_path_factory):
    """A directory, and the samples and summed periods of each path of its first event.

    Stacks recur, are truncated, and enter the kernel."""
    generator = random.Random(request.param)
    addresses = generator.sample(list_addresses(app, "main", "outer", "unrolled"), 8)
    frames = {(0, address): [frame[0] for frame in reversed(inline_stack)]
              for address, inline_stack in zip(addresses, read_inline_stacks(app, addresses)) if inline_stack}
    frames |= {(1, number): [name] for number, name in enumerate(NAMES)} | {(1, 99): ["[jit]"]}
    lines, paths = [("name", 1, number, name) for number, name in enumerate(NAMES)], Counter()
    periods = Counter()
    for _ in range(400):
        stack = generator.choices(list(frames), k=generator.randrange(6))
        count, event, in_kernel = generator.randint(1, 50), int(generator.random() < 0.2), int(generator.random() < 0.2)
        end, command, period = generator.choice(["complete",
                                                 "depth"]), generator.choice("xy"), generator.randint(1, 9999)
        lines += [make_context(end, command, period=period),
                  make_sample(*stack, count=count, event=event, in_kernel=in_kernel)]
        if not event:
            kernel = ["[kernel]"] if in_kernel or not stack else []
            path = (*(name for location in stack for name in frames[location]), *kernel)
            paths[path] += count
            periods[path] += count * period
    return make_recording(tmp_path_factory.mktemp("synthetic"), app, ("other", ANONYMOUS, "jit"), *lines, ("resolve",),
                          events=[("cpu-clock", TIME), ("faults", OTHER)]), paths, periods


@pytest.fixture
def recording_and_paths(random_recording):
    return random_recording[:2]


def test_self_sums_to_total_and_children_count_each_sample_once(recording_and_paths):
    directory, paths = recording_and_paths
    for options in [], ["--no-inline"]:
        result = report_json(directory, *options)
        assert sum(function["self"] for function in result["functions"]) == result["total"] == paths.total()
    for function in report_json(directory)["functions"]:
        assert function["self"] == sum(count for path, count in paths.items() if path[-1] == function["name"])
        assert function["children"] == sum(count for path, count in paths.items() if function["name"] in path)


def test_tree_and_diff_views_preserve_total(recording_and_paths):
    directory, paths = recording_and_paths
    for view in "--tree", "--callers":
        nodes = report_json(directory, view, "--threshold", 0)["nodes"]
        assert sum(node["samples"] for node in nodes if not node["depth"]) == paths.total()
    changes = report_json(directory, "--diff", directory)["functions"]
    assert sum(change["before"] for change in changes) == sum(change["after"] for change in changes) == paths.total()


def test_folded_paths_are_unique_and_sorted(random_recording):
    directory, _, periods = random_recording
    assert export(directory, "folded", "-o", "-").stdout.splitlines() == [
        f"{';'.join(path)} {periods[path]}" for path in sorted(periods, key=";".join)]


def test_callgrind_preserves_total(recording_and_paths):
    directory, paths = recording_and_paths
    own_costs = re.sub(r"^calls=.*\n.*\n", "", export(directory, "callgrind", "-o", "-").stdout, flags=re.M)
    assert sum(map(int, re.findall(r"^\d+ (\d+)", own_costs, re.M))) == paths.total()
    assert f"summary: {paths.total()} " in own_costs


def test_pprof_preserves_total(recording_and_paths):
    directory, paths = recording_and_paths
    text = run_pprof(directory, "-top", "-sample_index=samples")
    assert f" of {paths.total()} total" in text


def decode_varints(content):
    """Seven bits a byte, the lowest first."""
    for digits in re.findall(rb"[\x80-\xff]*[\x00-\x7f]", content):
        yield sum((digit & 127) << 7 * index for index, digit in enumerate(digits))


def test_html_preserves_total(recording_and_paths):
    directory, paths = recording_and_paths
    tree = json.loads(re.search(r'"tree":(".*?")', export(directory, "html", "-o", "-").stdout)[1])
    values, total = decode_varints(gzip.decompress(base64.b64decode(tree + "=="))), 0
    for _, _, count in zip(values, values, values):
        total += count
        assert not count or next(values) > 0
    assert total == paths.total()
