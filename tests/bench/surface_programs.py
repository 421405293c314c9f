"""Rows of the surface benchmark that grow the profiled program. Its recordings are real, with traces."""
from functools import partial
from pathlib import Path
from typing import Sequence

from generated_programs import FUNCTIONS_PER_FILE, make_generated_pair, make_sampling
from large import FLOW_SENSITIVE, PROBES
from programs import Program
from release_pairs import Pair
from surface_command import (Commands, Dimension, get_input, make_check, make_export, make_exports, make_merge,
                             make_report)
from synthetic_recordings import export
from variants import Recorder, Sampling, Settings

STATEMENTS_PER_FUNCTION = 6
SETTINGS = Settings("cpu-clock", "surface")
GCC_VERSION = "--gcc-version=15"
COUNT_FORMATS = ["bolt", "bolt-yaml", "symbol-order", "call-graph-order", "section-order", "ld-script", "gmon"]


def make_profile_commands(pair: Pair, sampling: Sampling) -> Commands:
    """All commands for a recording of `pair.old`."""
    def export_cached(kind: str) -> Path:
        return get_input(f"{kind}-{recording.parent.name}", lambda directory: export(
            recording, kind, "--binary", pair.old.name, *[GCC_VERSION] * (kind == "gcc"), "-o",
            directory / "profile")) / "profile"

    def record_cached(program: Program) -> Path:
        return Recorder(sampling).record_cached(program, program.build(), SETTINGS, 0)

    recording, new_binary = record_cached(pair.old), pair.new.build()
    selection = recording, "--binary", pair.old.name
    return {**make_exports(["llvm", "llvm-binary", *COUNT_FORMATS], *selection),
            "export gcc": make_export("gcc", *selection, GCC_VERSION),
            "export llvm --target": make_export("llvm", *selection, *pair.get_target_options()),
            "export llvm --target, source trees": make_export("llvm", *selection, *pair.get_target_options(True)),
            "merge, two releases": make_merge(recording, record_cached(pair.new)),
            "report --annotate": make_report(*selection, "--annotate", "function_0"),
            "report --inlines": make_report(*selection, "--inlines"),
            **{f"check --profile, {kind}": make_check(export_cached(kind), new_binary)
               for kind in ("llvm", "llvm-binary", "gcc")}}


def select_commands(commands: Commands, names: Sequence[str]) -> Commands:
    return {name: commands[name] for name in names}


def make_function_commands(count: int, flags: Sequence[str] = (), names: Sequence[str] = ()) -> Commands:
    commands = make_profile_commands(make_generated_pair(count, flags=flags), make_sampling(count))
    return select_commands(commands, names or list(commands))


def make_statement_commands(count: int) -> Commands:
    pair = make_generated_pair(FUNCTIONS_PER_FILE, count)
    commands = make_profile_commands(pair, make_sampling(FUNCTIONS_PER_FILE + count // STATEMENTS_PER_FUNCTION))
    return select_commands(commands, ["export llvm", "export bolt", "export llvm --target, source trees",
                                      "merge, two releases", "report --annotate", "check --profile, llvm"])


DIMENSIONS = [
    Dimension("Functions of a program", (100, 500, 5000), make_function_commands),
    Dimension("Functions with pseudo-probes", (100, 300, 3000), partial(make_function_commands, flags=PROBES, names=[
        "export llvm", "export llvm --target", "merge, two releases", "check --profile, llvm"])),
    Dimension("Functions with flow-sensitive discriminators", (100, 300, 3000), partial(
        make_function_commands, flags=FLOW_SENSITIVE, names=["export llvm-binary", "merge, two releases"])),
    Dimension("Statements of one function", (50, 300, 3000), make_statement_commands),
]
