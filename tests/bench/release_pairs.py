"""Pairs of releases of one program: the old one is recorded, and the new one is built with its profile."""
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Callable

import recipes
from cache import compute_digest, get_cached
from programs import ENVIRONMENT, PROGRAMS, Program, make_jq_arguments, make_perl_arguments
from recipes import Recipe
from source_edits import write_edited_sources
from support import record
from variants import FEW_SAMPLES

OLD_SUITE = "bookworm"  # Debian 12
NEW_SUITE = "trixie"    # Debian 13


@dataclass(frozen=True)
class Pair:
    old: Program
    new: Program
    held_out: bool = False  # never used to tune `export --target`

    def get_target_options(self, with_sources: bool = False) -> list[object]:
        """The options with which `export` moves a profile of `old` to `new`."""
        sources = ["--old-source", self.old.recipe().directory, "--new-source", self.new.recipe().directory]
        return ["--target", self.new.build(), *(sources if with_sources else [])]


def make_debian_pair(program: Program, make_recipe: Callable[[str], Recipe], held_out: bool = False) -> Pair:
    return Pair(replace(program, recipe=partial(make_recipe, OLD_SUITE)),
                replace(program, recipe=partial(make_recipe, NEW_SUITE)), held_out)


def make_edited_recipe(program: Program) -> Recipe:
    """The hot functions are chosen once, so that a new recording does not change the sources."""
    recipe = program.recipe()

    def edit(directory: Path) -> None:
        recording = directory / "recording"
        record(recording, "--", *FEW_SAMPLES.make_command(program, program.build()), env=ENVIRONMENT)
        (directory / "src").mkdir()
        write_edited_sources(recipe.directory, recording / f"{program.name}.prof", directory / "src")

    return replace(recipe, directory=get_cached(f"edited/{program.name}-{compute_digest(recipe)}", edit) / "src")


def make_edited_pair(program: Program) -> Pair:
    return Pair(program, replace(program, recipe=partial(make_edited_recipe, program)))


PERL = Program("perl", partial(recipes.make_perl_recipe, NEW_SUITE), make_perl_arguments, rounds=5)
JQ = Program("jq", partial(recipes.make_jq_recipe, NEW_SUITE), make_jq_arguments, rounds=2)
LUA_PAIR = make_debian_pair(PROGRAMS["lua"], recipes.make_lua_recipe)
SQLITE_PAIR = make_debian_pair(PROGRAMS["sqlite"], recipes.make_sqlite_recipe)
PAIRS = {
    "lua": LUA_PAIR,
    "lua-5.3": Pair(replace(LUA_PAIR.old, recipe=partial(recipes.make_lua_recipe, OLD_SUITE, "lua5.3")), LUA_PAIR.new),
    "sqlite": SQLITE_PAIR,
    "perl": make_debian_pair(PERL, recipes.make_perl_recipe),
    "zstd": make_debian_pair(PROGRAMS["zstd"], recipes.make_zstd_recipe, held_out=True),
    "jq": make_debian_pair(JQ, recipes.make_jq_recipe, held_out=True),
    "lua-edited": make_edited_pair(LUA_PAIR.new),
    "sqlite-edited": make_edited_pair(SQLITE_PAIR.new),
}
