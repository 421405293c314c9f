"""Runs the recipes of docs/build-systems.md through two releases, and checks that the second is optimized."""
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from code_layout import read_call_order
from documented_recipes import create_repository, create_tool_environment, read_code_blocks, run_script
from support import BUILD, PROFILER, ROOT, record, run
from two_releases import (C_BRANCH_FUNCTIONS, CMAKE_LISTS, MESON_BUILD, make_c_sources, make_cargo_package,
                          make_go_module)

pytestmark = pytest.mark.root

CODE_BLOCKS = read_code_blocks("build-systems.md")
GO_DIRECTORY = BUILD / "toolchains" / "go"


def get_code_blocks(title, language):
    return [text for block_language, text in CODE_BLOCKS[title] if block_language == language]


@dataclass
class Recipe:
    title: str
    directory: Path
    environment: dict

    def run_first_script(self):
        run_script(get_code_blocks(self.title, "sh")[0], self.directory, self.environment)

    def run_second_script(self):
        run_script(get_code_blocks(self.title, "sh")[1], self.directory, self.environment)

    def read_modification_times(self, pattern):
        times = [path.stat().st_mtime_ns for path in sorted(self.directory.glob(pattern))]
        assert times
        return times


def run_recipe(title, tmp_path, make_release, tools, **variables):
    directory = tmp_path / "project"
    create_repository(directory, make_release(1), make_release(2))
    recipe = Recipe(title, directory, {**create_tool_environment(tmp_path / "tools", tools), **variables})
    recipe.run_first_script()
    recipe.run_second_script()
    return recipe


def assert_only_new_profile_recompiles(recipe, output_pattern, refresh_and_build):
    times = recipe.read_modification_times(output_pattern)
    recipe.run_second_script()
    assert recipe.read_modification_times(output_pattern) == times
    refresh_and_build()
    assert min(recipe.read_modification_times(output_pattern)) > max(times)


def assert_c_project_is_optimized(recipe, build_command):
    plain, optimized = recipe.directory / "build-plain", recipe.directory / "build"
    for binary, functions in C_BRANCH_FUNCTIONS.items():
        for function in functions:
            assert read_call_order(plain / binary, function) == ["seldom", "often"], (binary, function)
            assert read_call_order(optimized / binary, function) == ["often", "seldom"], (binary, function)
    assert run(optimized / "app", 1000).stdout == run(plain / "app", 1000).stdout

    def refresh_and_build():
        """A checked-in profile changes without a configure step."""
        (recipe.directory / "app.prof").write_text("main:1:1\n 1: 1\n")
        run_script(build_command, recipe.directory, recipe.environment)

    assert_only_new_profile_recompiles(recipe, "build/**/*.c.o", refresh_and_build)
    assert read_call_order(optimized / "app", "choose_app") == ["seldom", "often"]


def test_cmake_recipe_optimizes_next_release(tmp_path):
    files = {"CMakeLists.txt": CMAKE_LISTS.format(*get_code_blocks("CMake", "cmake"))}
    recipe = run_recipe("CMake", tmp_path, lambda release: files | make_c_sources(release), {"clang": "clang-19"})
    assert_c_project_is_optimized(recipe, "cmake --build build")


def test_meson_recipe_optimizes_next_release(tmp_path):
    options, settings = get_code_blocks("Meson", "meson")
    files = {"meson_options.txt": options, "meson.build": MESON_BUILD.format(settings)}
    recipe = run_recipe("Meson", tmp_path, lambda release: files | make_c_sources(release), {"clang": "clang-19"})
    assert_c_project_is_optimized(recipe, "ninja -C build")


@pytest.mark.skipif(not shutil.which("cargo"), reason="optional toolchain: cargo is not installed")
def test_cargo_recipe_optimizes_next_version(tmp_path):
    recipe = run_recipe("Cargo", tmp_path, make_cargo_package, {}, CARGO_NET_OFFLINE="true")
    old, plain, optimized = (recipe.directory / f"target{suffix}/release/app" for suffix in ("-v1", "-plain", ""))
    old_name, new_name = (re.search(r"\w+choose", run("nm", binary).stdout)[0] for binary in (old, optimized))
    assert old_name != new_name
    assert read_call_order(plain) == ["seldom", "often"] and read_call_order(optimized) == ["often", "seldom"]

    def refresh_and_build():
        record(recipe.directory / "prof", "--append", "--", old, 3_000_000)
        recipe.run_second_script()

    assert_only_new_profile_recompiles(recipe, "target/release/app", refresh_and_build)


@pytest.fixture(scope="module")
def go():
    """Debian 12's Go has no PGO, so this is Debian 13's."""
    run(ROOT / "tests/vm/fetch-sysroot.sh", "amd64", GO_DIRECTORY, "golang-1.24-go", "trixie")
    return GO_DIRECTORY / "usr/lib/go-1.24/bin/go"


GO_VARIABLES = {"GOCACHE": str(BUILD / "go-cache"), "GOTOOLCHAIN": "local", "GOPROXY": "off"}


def read_go_work_function(binary):
    return run("objdump", "-d", "--disassemble=main.work", binary).stdout


def test_go_recipe_optimizes_next_release(tmp_path, go):
    recipe = run_recipe("Go", tmp_path, make_go_module, {"go": go}, **GO_VARIABLES)
    plain, optimized = (read_go_work_function(recipe.directory / name / "app") for name in ("build-v1", "build"))
    assert "<main.scramble>" in plain and "<main.scramble>" not in optimized
    assert "go:itab.main.square" not in plain and "go:itab.main.square" in optimized

    # A real build for another profile would recompile the runtime, which takes seconds.
    def is_main_package_stale():
        return "compile " in run_script("go build -n -o build/app .", recipe.directory, recipe.environment).stderr

    times = recipe.read_modification_times("default.pgo")
    export_command, = re.findall("^bpfsampleprof export.*", get_code_blocks("Go", "sh")[1], re.M)
    run_script(export_command, recipe.directory, recipe.environment)
    assert recipe.read_modification_times("default.pgo") != times and not is_main_package_stale()
    record(recipe.directory / "prof", "--append", "--", recipe.directory / "build/app")
    run_script(export_command, recipe.directory, recipe.environment)
    assert is_main_package_stale()


def test_go_adds_call_edges_of_several_builds(tmp_path, go):
    environment = {**create_tool_environment(tmp_path / "tools", {"go": go}), **GO_VARIABLES}
    create_repository(tmp_path, make_go_module(1), make_go_module(2))

    def export_edge_weights(*recordings):
        """Go's own view of the profile: the weight of each (caller, callee, line offset)."""
        run(PROFILER, "export", *recordings, "--format", "pprof", "--binary", "app", "-o", "app.pprof", cwd=tmp_path)
        edges = run_script("go tool preprofile -i app.pprof", tmp_path, environment).stdout
        return {(caller, callee, int(offset)): int(weight)
                for caller, callee, offset, weight in re.findall(r"^(.+)\n(.+)\n(-?\d+) (\d+)$", edges, re.M)}

    edge, weights = ("main.work", "main.scramble", 3), []
    for tag in "v1", "v2":
        run_script(f"git checkout {tag}; go build -o build-{tag}/app .", tmp_path, environment)
        record(tmp_path / f"prof-{tag}", "--", tmp_path / f"build-{tag}/app")
        weights.append(export_edge_weights(f"prof-{tag}")[edge])
    assert min(weights) > 20 and export_edge_weights("prof-v1", "prof-v2")[edge] == sum(weights)
    decisions = run_script("go tool compile -p main -m -pgoprofile app.pprof -o main.o main.go", tmp_path, environment)
    assert "inlining call to scramble" in decisions.stdout
    assert re.search(r"PGO devirtualizing interface call .* to square\.mix", decisions.stdout)
