"""The types in which the surface benchmark's rows are written."""
import shlex
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, ContextManager, Iterator, Mapping, Optional, Sequence

from cache import get_cached

OUTPUT = "output"


@dataclass(frozen=True)
class Command:
    arguments: Sequence[object]
    environment: Optional[Mapping[str, str]] = None
    initial_output: Optional[Path] = None  # a directory that is copied to OUTPUT before each run
    keys: Optional[str] = None             # if given, the command runs in a pseudoterminal and reads these

    def prepare(self, profiler: Path, directory: Path) -> list[object]:
        """The command line, to be run in the empty `directory`."""
        if self.initial_output:
            shutil.copytree(self.initial_output, directory / OUTPUT)
        words = [profiler, *self.arguments]
        if self.keys is None:
            return words
        return ["sh", "-c", 'printf %s "$1" | TERM=xterm script --quiet --return --command "$2" /dev/null >/dev/null',
                "sh", self.keys, shlex.join(map(str, words))]


Commands = dict[str, Command]


@dataclass(frozen=True)
class Dimension:
    """A property of the input that grows, and the commands whose time depends on it."""
    name: str
    sizes: tuple[int, int, int]  # the last is ten times the second
    make_commands: Callable[..., Commands]  # takes a size, and the value of `open_fixture` if there is one
    open_fixture: Optional[Callable[[], ContextManager[object]]] = None

    @contextmanager
    def open_commands(self) -> Iterator[list[Commands]]:
        if not self.open_fixture:
            yield [self.make_commands(size) for size in self.sizes]
            return
        with self.open_fixture() as fixture:
            yield [self.make_commands(size, fixture) for size in self.sizes]


def get_input(name: str, fill: Callable[[Path], object]) -> Path:
    return get_cached(f"surface/{name}", fill)


def make_report(*arguments: object) -> Command:
    return Command(["report", *arguments])


def make_export(kind: str, *arguments: object) -> Command:
    return Command(["export", *arguments, "--format", kind, "-o", OUTPUT])


def make_merge(*arguments: object) -> Command:
    return Command(["merge", *arguments, "-o", OUTPUT])


def make_import(*arguments: object) -> Command:
    return Command(["import", *arguments, "-o", OUTPUT])


def make_check(profile: Path, *arguments: object) -> Command:
    return Command(["check", *arguments, "--profile", profile, "--min-match", 0])


def make_exports(kinds: Sequence[str], *arguments: object) -> Commands:
    return {f"export {kind}": make_export(kind, *arguments) for kind in kinds}
