"""`check` of a pprof profile against a Go binary."""
import gzip
import json
import os
import re

import pytest

from go_toolchain import GO_VARIABLES, fetch_go
from support import PROFILER, read_function_addresses, run
from synthetic_recordings import export, list_instructions, make_recording, make_sample

SOURCE = """package main

var sink uint64
var callback = indirect

//go:noinline
func direct() { sink++ }

func indirect() { sink-- }

//go:noinline
func work() {
    sink += 2
    direct()
    callback()
}

func main() { work() }
"""


def build_go(directory, source, *flags):
    (directory / "main.go").write_text(source)
    run(fetch_go(), "build", *flags, "-o", "app", "main.go", cwd=directory, env={**os.environ, **GO_VARIABLES})
    return directory / "app"


def check_json(binary, profile, *arguments, **options):
    return json.loads(run(PROFILER, "check", binary, "--profile", profile, "--json", *arguments, **options).stdout)


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    """work() calls direct() in 30 samples and indirect() in 10. Go ignores the third frame, main()."""
    app = build_go(tmp_path_factory.mktemp("go"), SOURCE)
    calls = {(function, re.search(r"\*|<main.\w+>|$", text)[0]): (0, address)
             for function, address, _, text in list_instructions(app) if text.startswith("call")}
    entries, root = read_function_addresses(app), calls["main.main", "<main.work>"]
    directory = make_recording(
        app.parent / "out", app,
        make_sample(root, calls["main.work", "<main.direct>"], (0, entries["main.direct"]), count=30),
        make_sample(root, calls["main.work", "*"], (0, entries["main.indirect"]), count=10))
    export(directory, "pprof", "-o", app.parent / "app.pgo")
    return app.parent / "app.pgo"


@pytest.mark.parametrize("old,new,losses", [
    ("var sink", "\n\nvar sink", []),
    ("sink += 2", "sink += 2\n\n", [("main.work", "moved_lines", 100)]),
    ("callback()", "sink++\n    callback()", [("main.work", "missing_calls", 25)]),
    ("indirect", "renamed", [("main.indirect", "missing_function", 25)])])
def test_call_edges_match_by_name_and_line_offset(profile, tmp_path, old, new, losses):
    document = check_json(build_go(tmp_path, SOURCE.replace(old, new)), profile, "--min-match=0")["profile"]
    assert [(item["function"], item["cause"], item["share"]) for item in document["functions"]] == losses
    assert document["match_share"] == 100 - sum(share for _, _, share in losses)


def test_build_information_tells_profile_use(profile, tmp_path):
    plain = check_json(profile.with_name("app"), profile, "--min-profile-use=100", status=1)
    assert plain["profile_use"]["share"] == 0 and plain["binaries"][0]["compiler"] == "go"
    optimized = build_go(tmp_path, SOURCE, f"-pgo={profile}")
    (tmp_path / "uncompressed").write_bytes(gzip.decompress(profile.read_bytes()))
    check_json(optimized, tmp_path / "uncompressed", "--min-profile-use=100", "--min-match=100")
