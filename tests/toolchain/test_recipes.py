"""Runs the recipes of docs/pgo.md, and checks that each optimizer acted on the profile."""
import re
import shutil

import pytest

from code_layout import SOURCE, make_next_release_source, measure_hot_span, read_call_order
from documented_recipes import create_repository, create_tool_environment, read_code_blocks, run_script
from support import PROFILER, PROGRAMS, build, run

RECIPES = {title: dict(blocks)["sh"] for title, blocks in read_code_blocks("pgo.md").items()}
RECOMMENDED = "clang with pseudo-probes and ThinLTO"


def run_recipe(title, directory, **tools):
    sources = {"app.c": (PROGRAMS / SOURCE).read_text(), "app.rs": (PROGRAMS / "biased_branch.rs").read_text()}
    create_repository(directory, sources, {"app.c": make_next_release_source()})
    environment = create_tool_environment(directory / "tools", {"llvm-bolt": "llvm-bolt-22", **tools})
    run_script(RECIPES[title], directory, environment)
    assert "no symbols" in run("nm", directory / "app").stderr
    assert run(directory / "faster", 1000).stdout == run(directory / "app", 1000).stdout


@pytest.mark.root
@pytest.mark.parametrize("title", [title for title in RECIPES if title not in ("Link order", RECOMMENDED)])
def test_recipe_puts_likely_arm_first(tmp_path, title):
    if title == "Rust" and not shutil.which("rustc"):
        pytest.skip("optional toolchain: rustc is not installed")
    run_recipe(title, tmp_path)
    assert read_call_order(tmp_path / "symbols" / "app") == ["seldom", "often"]
    assert read_call_order(tmp_path / "faster")[0] == "often"


@pytest.mark.root
@pytest.mark.parametrize("compiler", ["clang-19", "clang-22"])
def test_recommended_recipe_is_what_check_recommends(tmp_path, compiler):
    run_recipe(RECOMMENDED, tmp_path, clang=compiler)
    assert read_call_order(tmp_path / "symbols" / "app") == ["seldom", "often"]
    assert read_call_order(tmp_path / "faster")[0] == "often"
    assert "recipe" not in run(PROFILER, "check", "faster", "--profile", "prof/app.prof", cwd=tmp_path).stdout
    flags = re.search(r'flags="-O2 (.*)"', RECIPES[RECOMMENDED])[1]
    assert flags in run(PROFILER, "check", build(SOURCE, tmp_path / "lines", compiler=compiler)).stdout


@pytest.mark.root
def test_link_order_recipe_groups_hot_functions(tmp_path):
    run_recipe("Link order", tmp_path)
    assert measure_hot_span(tmp_path / "symbols" / "app") > 8000
    assert [measure_hot_span(binary) < 2000 for binary in tmp_path.glob("faster*")] == [True] * 4
