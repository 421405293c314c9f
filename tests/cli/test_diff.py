"""--diff by Children, and telling apart and comparing builds of one name, on synthetic recordings."""
import pytest

from reports import report, report_functions, report_groups, report_json
from support import PROFILING_FLAGS, build, read_build_id
from synthetic_recordings import (UNREAD, export, list_addresses, make_context, make_named_recording, make_recording,
                                  make_sample)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """`hash` keeps its Self share, but its callers change."""
    directory = tmp_path_factory.mktemp("diff")
    return (make_named_recording(directory / "after", {"main;load;hash": 200, "main;save;hash": 1400, "main": 400}),
            make_named_recording(directory / "before", {"main;load;hash": 600, "main;save;hash": 200, "main": 200}))


def test_diff_shows_callers_whose_children_changed(pair):
    text = report(pair[0], "--diff", pair[1]).stdout
    assert [" ".join(line.split()) for line in text.splitlines()[-4:]] == [
        "60.00% 10.00% -50.00 0.33x 0.00% 0.00% +0.00 - gone load",
        "20.00% 70.00% +50.00 7.00x 0.00% 0.00% +0.00 - gone save",
        "80.00% 80.00% +0.00~ 2.00x 80.00% 80.00% +0.00~ 2.00x gone hash",
        "100.00% 100.00% +0.00 2.00x 20.00% 20.00% +0.00~ 2.00x gone main"]
    changes = report_functions(pair[0], "--diff", pair[1], "--threshold", 1)
    assert list(changes) == ["load", "save"] and changes["save"]["change"] == 0
    assert changes["save"]["children"] == {"before": 200, "after": 1400, "before_share": 20, "after_share": 70,
                                           "change": 50, "cost": 7, "noise": False}


def test_diff_omits_children_on_request_or_if_either_side_is_truncated(pair, tmp_path):
    make_named_recording(tmp_path, {"load;hash": 8}, make_context("depth"))
    for arguments in (pair[0], "--diff", pair[1], "--no-children"), (pair[0], "--diff", tmp_path):
        changes = report_functions(*arguments)
        assert set(changes) == {"hash", "main"} and "children" not in changes["hash"]
        assert "Children" not in report(*arguments).stdout.split("\n\n", 1)[1]


def test_overloads_in_one_stack_count_once_in_children(tmp_path):
    make_named_recording(tmp_path, {"_Z5twicei;_Z5twicel": 3, "other": 1})
    assert report_functions(tmp_path, "--diff", tmp_path)["twice"]["children"]["after"] == 3


@pytest.fixture(scope="module")
def canary(tmp_path_factory):
    """A recording of two builds named app, which call a library, and their build IDs."""
    def make_samples(index, binary, own_count, library_count):
        main, a, b = ((index, list_addresses(binary, name)[0]) for name in ("main", "a", "b"))
        return make_sample(main, a, count=own_count), make_sample(main, b, (2, 1), count=library_count)

    old, new = (build("call_graph.c", tmp_path_factory.mktemp("build") / "app", *PROFILING_FLAGS, level,
                      f"-Wl,--build-id=0x{build_id}") for level, build_id in (("-O1", "ab" * 20), ("-O2", "ac" * 20)))
    directory = make_recording(tmp_path_factory.mktemp("canary"), old, new, ("other", UNREAD, "libc"),
                               ("name", 2, 1, "memcpy"), ("duration", 10**9), ("counter", "target.live_nanoseconds", 1),
                               *make_samples(0, old, 900, 100), *make_samples(1, new, 50, 50),
                               make_sample((2, 1), count=7))
    return directory, read_build_id(old), read_build_id(new)


def test_builds_of_one_name_are_told_apart(canary):
    directory, old, new = canary
    for view in [], ["--tree"]:
        text = report(directory, "--no-inline", *view).stdout
        assert {line.split()[-2] for line in text.splitlines() if line.endswith(" a")} == \
            {f"app.{old[:8]}", f"app.{new[:8]}"}
        assert {line.split()[-2] for line in text.splitlines() if line.endswith(" memcpy")} == {"libc"}
    assert {(function["binary"], function["build_id"], function["self"])
            for function in report_json(directory, "--no-inline")["functions"] if function["self"]} == \
        {("app", old, 900), ("app", new, 50), ("libc", None, 157)}
    assert [(group["name"], group["build_id"], group["samples"]) for group in report_groups(directory, "build")] == \
        [(f"app.{old[:8]}", old, 900), ("libc", None, 157), (f"app.{new[:8]}", new, 50)]
    assert [(group["name"], group["samples"]) for group in report_groups(directory, "binary")] == \
        [("app", 950), ("libc", 157)]


@pytest.mark.parametrize("builds", ["ab" * 20 + "," + "ac" * 20, "AB,ac", "app.abababab,app.acacacac"])
def test_diff_builds_compares_the_stacks_through_each_build(canary, builds):
    result = report_json(canary[0], "--diff-builds", builds, "--no-inline")
    assert (result["baseline"]["total"], result["total"], result["comparison"]) == (1000, 100, "total")
    assert {change["name"]: (change["change"], change["children"]["change"]) for change in result["functions"]} == \
        {"a": (-40, -40), "memcpy": (40, 40), "b": (0, 40), "main": (0, 0)}


def test_diff_builds_names_both_builds(canary):
    assert "from app.abababab to app.acacacac" in report(canary[0], "--diff-builds", "ab,ac").stdout
    assert '"name":"app.abababab"' in export(canary[0], "html", "--diff-builds", "ab,ac", "-o", "-").stdout


@pytest.mark.parametrize("builds, status, message", [
    ("ab", 2, "takes two build IDs"), ("ab,", 2, "takes two build IDs"), ("ab,ac,ad", 2, "takes two build IDs"),
    ("a,ac", 1, "a matches 2 builds"), ("ab,ff", 1, "ff matches 0 builds"), ("ab,abab", 1, "names one build twice")])
def test_diff_builds_rejects_bad_ids(canary, builds, status, message):
    assert message in report(canary[0], "--diff-builds", builds, status=status).stderr


def test_diff_builds_needs_samples_of_both(canary):
    assert "no samples of app.acacacac match" in \
        report(canary[0], "--diff-builds", "ab,ac", "--binary", "app.abababab", status=1).stderr


def test_only_html_export_compares(pair):
    assert "apply only to --format html" in export(pair[0], "folded", "--diff", pair[1], status=2).stderr
    assert "exclude each other" in export(pair[0], "html", "--diff", pair[1], "--diff-builds", "a,b", status=2).stderr
    assert "absent" in export(pair[0], "html", "--diff", pair[0] / "absent", status=1).stderr
