"""Edited copies of a test program, and the counts that a profile has at their commented lines."""
import re
from dataclasses import dataclass
from pathlib import Path

from support import PROFILING_FLAGS, PROGRAMS, build


@dataclass(frozen=True)
class Release:
    source: Path
    binary: Path

    def find_offset(self, function, comment):
        """The offset from the definition of `function` to the next line that has `comment`."""
        lines = self.source.read_text().splitlines()
        start = next(index for index, line in enumerate(lines) if re.match(rf"\w.* {function}\(.*\)$", line))
        return next(offset for offset, line in enumerate(lines[start:]) if f"/* {comment} */" in line)

    def get_counts(self, profile, function, comment):
        """The counts of that line by discriminator, summed over the instances in the parsed `profile`."""
        counts, offset = {}, str(self.find_offset(function, comment))
        for (*context, location), count in profile.items():
            name = context[-1] if len(context) == 1 else context[-1][1] if isinstance(context[-1], tuple) else None
            if name == function and location.split(".")[0] == offset:
                counts[location] = counts.get(location, 0) + count
        return counts

    def get_share(self, profile, function, comment):
        """The executions of that line for each call of `choose`, which main() calls once a round; or None."""
        counts = self.get_counts(profile, function, comment)
        return max(counts.values()) / profile["choose", "head"] if counts else None


def build_release(directory, *edits, flags=PROFILING_FLAGS, compiler="clang-19", name="app"):
    """Builds release.c in `directory`/src, after replacing the first string of each of `edits` by the second."""
    text = (PROGRAMS / "release.c").read_text()
    for old, new in edits:
        assert old in text, old
        text = text.replace(old, new)
    source = directory / "src" / "release.c"
    source.parent.mkdir(parents=True)
    source.write_text(text)
    return Release(source, build(source, directory / name, *flags, "-Wl,--build-id", compiler=compiler))
