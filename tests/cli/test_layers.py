"""Includes point only to lower layers, as docs/architecture.md lists them, and each library has one user."""
import re

import pytest

from support import ROOT

LAYERS = [["util"], ["binary", "recording"], ["record", "import", "symbolize"], ["callgraph", "inference"], ["pgo"],
          ["export"], ["store"], ["pipeline", "report", "check", "push"], ["cli"]]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
SOURCES = {path.relative_to(ROOT / "user"): path.read_text() for path in ROOT.glob("user/*/**/*.[ch]")}
MAX_MODULE_COUNT = 16


def test_includes_point_only_to_lower_layers():
    violations = [f"{path} includes {layer}/" for path, text in SOURCES.items()
                  for layer in re.findall(r'^#include "(\w+)/', text, re.M)
                  if layer != path.parts[0] and LEVELS[layer] >= LEVELS[path.parts[0]]]
    assert not violations


@pytest.mark.parametrize("layer, pattern", [
    ("record", r"#include <bpf/"),
    ("push", r"#include <curl/"),
    ("binary", r"#include <(Zydis|capstone|elfutils)[/.]|\b(gelf|elf(?!_file|_summary)|dwarf|dwelf|dwfl)_\w+\("),
])
def test_library_is_used_by_one_layer(layer, pattern):
    users = {path for path, text in SOURCES.items() if re.search(pattern, text)}
    assert users and not [path for path in users if path.parts[0] != layer]


def test_directory_module_count_is_within_limit():
    for directory in {path.parent for path in SOURCES}:
        assert len({path.stem for path in SOURCES if path.parent == directory}) <= MAX_MODULE_COUNT, directory
