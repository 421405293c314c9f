"""Generates small edits in C sources: added lines and renamed functions."""
import re
from collections import Counter
from itertools import cycle
from pathlib import Path
from typing import Iterator, Sequence

from cache import compute_digest

STATEMENTS_PER_ADDED_LINE = 50
HOT_FUNCTIONS_PER_RENAME = 10
HOT_SHARE = 0.001  # of the profile's total count

# Two of the three add code: a counter, and a new branch with a call that never runs.
ADDED_LINES = ("// An added comment.",
               "{ extern unsigned added_counter; added_counter++; }",
               "{ extern int added_flag; extern void added_log(int); if (added_flag) added_log(__LINE__); }")
ADDED_DEFINITIONS = """
__attribute__((weak)) unsigned added_counter;
__attribute__((weak)) int added_flag;
__attribute__((weak)) void added_log(int line) { added_counter += line; }
"""
ASSIGNMENT_OR_CALL = re.compile(r"\s+(?!while\b)\w[\w.>\[\]-]*( [-+|&]?= |\().*;$")
# Comments and literals come first, so that identifiers in them do not match.
TOKEN = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\w+""", re.S)


def list_hot_functions(profile: Path) -> list[str]:
    """The functions of an LLVM text profile, inlined or not, with at least HOT_SHARE of it. The hottest is first."""
    text = profile.read_text()
    total_count = sum(map(int, re.findall(r"^\w+:(\d+):\d+$", text, re.M)))
    counts: Counter[str] = Counter()
    for name, count in re.findall(r"^(?: +[\d.]+: )?([A-Za-z]\w*):(\d+)(?::\d+)?$", text, re.M):
        counts[name] += int(count)
    return [name for name, count in counts.most_common() if count >= HOT_SHARE * total_count and name != "main"]


def rename_functions(source: str, names: Sequence[str]) -> str:
    """A new name has nothing in common with the old one."""
    new_names = {name: f"renamed_{compute_digest(name)}" for name in names}
    return TOKEN.sub(lambda token: new_names.get(token[0], token[0]), source)


def add_lines(source: str) -> Iterator[str]:
    """A line is added only before an assignment or call that starts a statement, where any statement is valid."""
    added_lines = cycle(ADDED_LINES)
    statement_count, previous_line = 0, ""
    for line in source.split("\n"):
        if (statement_count >= STATEMENTS_PER_ADDED_LINE and previous_line.endswith((";", "{"))
                and ASSIGNMENT_OR_CALL.match(line)):
            statement_count %= STATEMENTS_PER_ADDED_LINE  # A long list of declarations adds one line only.
            yield next(added_lines)
        statement_count += bool(re.search(r";\s*(/\*.*)?$", line))
        previous_line = line
        yield line


def edit_source(source: str, renamed_functions: Sequence[str]) -> str:
    return "\n".join(add_lines(rename_functions(source, renamed_functions))) + ADDED_DEFINITIONS


def write_edited_sources(source_directory: Path, profile: Path, output_directory: Path) -> None:
    """Copies the C files and headers. The hottest function of `profile` is among those renamed."""
    names = list_hot_functions(profile)[::HOT_FUNCTIONS_PER_RENAME]
    (output_directory / "renamed_functions.txt").write_text("\n".join(names) + "\n")
    for path in source_directory.glob("*.[ch]"):
        edit = edit_source if path.suffix == ".c" else rename_functions
        (output_directory / path.name).write_text(edit(path.read_text(), names))
