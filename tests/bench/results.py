"""Prints a benchmark's tables and keeps its figures."""
import json
from pathlib import Path
from typing import Sequence

from support import BUILD

RESULTS = BUILD / "results"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """In Markdown, with the first column to the left and the others to the right."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    print(f"\n{title}\n")
    for first, *others in cells:
        print("|", " | ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]), "|", flush=True)


def write_json(path: Path, figures: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(figures, indent=1) + "\n")
