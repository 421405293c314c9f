"""One profile from several builds and binaries, and what makes a profile fit to check in."""
import re

import pytest

from inference import make_exact_recording
from llvm_ir import compile_with_profile, get_likely_arm_probability
from releases import build_release
from support import PROFILING_FLAGS, build, merge, read_build_id, read_summary, record
from synthetic_recordings import export, export_llvm_profile, parse_profile

OLD_ROUNDS, NEW_ROUNDS = 6000, 2000
# The new release takes the likely arm in 1 of 10 rounds, two lines further down, and has a new branch.
EDITS = [("    if (round % 10 != 0) { ", "    /* Two more\n       lines. */\n    if (round % 10 == 0) { "),
         ("    /* end */", "    if (round % 8 != 1)\n        counters[6] = often(value + 9); /* new branch */")]
EXPECTED_PROBABILITY = (0.9 * OLD_ROUNDS + 0.1 * NEW_ROUNDS) / (OLD_ROUNDS + NEW_ROUNDS)


def record_release(directory, rounds, rate, *edits, name="app", flags=()):
    """The recording has `rate` samples for each execution, so that its weight does not depend on CPU time."""
    release = build_release(directory, *edits, name=name, flags=[*PROFILING_FLAGS, *flags])
    return release, make_exact_recording(release.binary, directory, "", rounds, rate=rate)


@pytest.fixture(scope="module")
def rollout(tmp_path_factory):
    """The old and the new release, each with its recording. The new one has more samples of fewer rounds."""
    return (record_release(tmp_path_factory.mktemp("old"), OLD_ROUNDS, 1),
            record_release(tmp_path_factory.mktemp("new"), NEW_ROUNDS, 5, *EDITS))


def read_probability(release, profile):
    return get_likely_arm_probability(compile_with_profile("clang-19", release.source, profile).stdout)


def test_builds_of_one_name_are_matched_to_newest_and_added(rollout, tmp_path):
    (old, old_recording), (new, new_recording) = rollout
    messages = merge(tmp_path / "sum", new_recording, old_recording).stderr
    assert f"-fprofile-sample-use={tmp_path}/sum/app.prof\n" in messages and messages.count("-fprofile-sample-use") == 1
    assert read_probability(new, tmp_path / "sum" / "app.prof") == pytest.approx(EXPECTED_PROBABILITY, abs=0.03)
    own_profile = tmp_path / "sum" / f"app.{read_build_id(old.binary)[:8]}.prof"
    assert read_probability(old, own_profile) == pytest.approx(0.9, abs=0.03)
    profile = parse_profile((tmp_path / "sum" / "app.prof").read_text())
    assert new.get_share(profile, "update", "new branch") == pytest.approx(7 / 8, abs=0.03)
    row, = (row for row in read_summary(tmp_path / "sum")["sums"] if row["profile"] == "app.prof")
    assert [part["build_id"] for part in row["builds"]] == [read_build_id(new.binary), read_build_id(old.binary)]


@pytest.mark.root
def test_sum_is_reproducible_and_names_its_builds(rollout, tmp_path):
    (old, _), (new, _) = rollout
    old_recording, new_recording = tmp_path / "old", tmp_path / "new"
    for release, recording in (old, old_recording), (new, new_recording):
        record(recording, "-e", "cpu-clock", "--", release.binary, 10_000_000)
    text = export_llvm_profile(old_recording, new_recording, "--binary", "app").stdout
    assert export_llvm_profile(new_recording, old_recording, "--binary", "app").stdout == text
    merge(tmp_path / "sum", old_recording, new_recording)
    assert (tmp_path / "sum" / "app.prof").read_text() == text
    counts = [next(row["samples"] for row in read_summary(recording)["binaries"] if row["name"] == "app")
              for recording in (new_recording, old_recording)]
    date = r"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\dZ"
    assert re.match(rf"# bpfsampleprof: {sum(counts)} samples of cpu-clock\n" + "".join(
        rf"# build: app {read_build_id(release.binary)}, {count} samples, {date} to {date}\n"
        for release, count in zip((new, old), counts)) + r"\w", text)
    export(tmp_path / "sum", "llvm", "--binary", f"app.{read_build_id(old.binary)[:8]}")
    assert (tmp_path / "sum" / "app.prof").read_text() == text
    merge(tmp_path / "sum", old_recording, "--overwrite")
    assert [path.name for path in (tmp_path / "sum").glob("app*.prof")] == ["app.prof"]


def test_binaries_of_different_names_share_one_set_of_locations(rollout, tmp_path):
    (_, old_recording), _ = rollout
    tool, tool_recording = record_release(tmp_path, NEW_ROUNDS, 5, *EDITS, name="tool")
    export(old_recording, "llvm", tool_recording, "--binary", "app", "--binary", "tool", "-o", tmp_path / "both.prof")
    assert read_probability(tool, tmp_path / "both.prof") == pytest.approx(EXPECTED_PROBABILITY, abs=0.03)


def test_versions_of_library_get_sum_under_soname(tmp_path):
    releases = [record_release(tmp_path / name, rounds, 1, *edits, name=name, flags=["-Wl,-soname,libx.so.1"])
                for name, rounds, edits in (("libx.so.1.1", OLD_ROUNDS, []), ("libx.so.1.2", NEW_ROUNDS, EDITS))]
    messages = merge(tmp_path / "sum", *(recording for _, recording in releases)).stderr
    assert re.findall(r"-fprofile-sample-use=.*/(.*)", messages) == ["libx.so.1.prof"]
    assert read_probability(releases[1][0], tmp_path / "sum" / "libx.so.1.prof") == \
        pytest.approx(EXPECTED_PROBABILITY, abs=0.03)
    assert len(list((tmp_path / "sum").glob("libx.so.1.?.prof"))) == 2


def test_unrelated_program_of_same_name_is_added_as_it_is(rollout, tmp_path):
    (_, recording), _ = rollout
    other = make_exact_recording(build("fibonacci.c", tmp_path / "app"), tmp_path, "", 15)
    result = export_llvm_profile(recording, other, "--binary", "app")
    assert "matched" not in result.stderr
    assert parse_profile(result.stdout).keys() == \
        {key for part in (recording, other) for key in parse_profile(export_llvm_profile(part).stdout)}


def test_all_builds_are_moved_to_target(rollout, tmp_path):
    (_, old_recording), (_, new_recording) = rollout
    target = build_release(tmp_path, *EDITS, ("choose(", "choose_arm("), ("    } else {\n", "\n\n    } else {\n"))
    export(old_recording, "llvm", new_recording, "--target", target.binary, cwd=tmp_path)
    assert [path.name for path in tmp_path.glob("*.prof")] == ["app.prof"]
    assert read_probability(target, tmp_path / "app.prof") == pytest.approx(EXPECTED_PROBABILITY, abs=0.03)


def test_missing_build_is_named_with_its_share(rollout, tmp_path):
    (_, old_recording), _ = rollout
    gone, gone_recording = record_release(tmp_path, NEW_ROUNDS, 1, EDITS[0])
    name = f"app.{read_build_id(gone.binary)[:8]}"
    gone.binary.unlink()
    result = export_llvm_profile(old_recording, gone_recording, "--binary", "app")
    share = re.search(rf"{name}, with ([\d.]+)% of the samples, is left out: cannot find", result.stderr)[1]
    assert float(share) == pytest.approx(25, abs=2) and result.stdout == export_llvm_profile(old_recording).stdout


def test_inlined_call_that_never_ran_keeps_only_its_first_line(tmp_path):
    cold_calls = "if (sink == 99)\n        return mix(value, sink) + mix(sink, value);\n    counters[6] +="
    release, recording = record_release(tmp_path, OLD_ROUNDS, 1, ("counters[6] +=", cold_calls))
    profile = parse_profile(export_llvm_profile(recording).stdout)
    cold_lines = [key for key in profile if key[0] == "handle_request" and key[1][1:] == ("mix",) and key[-1].isdigit()]
    assert len({key[1] for key in cold_lines}) == len(cold_lines) == 2 and not any(map(profile.get, cold_lines))
    assert release.get_share(profile, "mix", "quarter") == pytest.approx(0.25, abs=0.03)
    assert all(count for key, count in profile.items() if re.fullmatch(r"65\d\d\d", key[-1]))
