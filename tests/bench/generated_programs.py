"""Generates C programs of any size, each with a newer release."""
import random
from dataclasses import replace
from functools import partial
from typing import Optional, Sequence

from cache import compute_digest, get_cached
from programs import Program
from recipes import Recipe
from release_pairs import Pair
from source_edits import HOT_FUNCTIONS_PER_RENAME, edit_source
from variants import Sampling

FUNCTIONS_PER_FILE = 100
SAMPLES_PER_FUNCTION = 20
FREQUENCY = 9973


def generate_function(index: int, statement_count: int, rng: random.Random) -> str:
    """Random branches, loops and calls. Only even-numbered functions call, and only odd-numbered ones are called."""
    lines = [f"unsigned long function_{index}(unsigned long value)", "{"]
    for _ in range(statement_count):
        constant, shift = rng.randrange(3, 9999, 2), rng.randint(3, 40)
        callee = f"function_{index - index % FUNCTIONS_PER_FILE + rng.randrange(1, FUNCTIONS_PER_FILE, 2)}"
        lines += [f"    value = value * {constant} + (value >> {shift});", *rng.choice([
            [f"    if ((value >> {shift}) % 16 < {rng.randint(1, 15)})", f"        sink = value / {constant};"],
            [f"    for (unsigned long rest = value >> 58; rest; rest /= {rng.randint(2, 5)})", "        sink = rest;"],
            [f"    sink = {constant};"] if index % 2 else [f"    value ^= {callee}(value);"]])]
    return "\n".join([*lines, "    return value;", "}", ""])


def generate_sources(function_count: int, first_length: Optional[int]) -> dict[str, str]:
    """By file name. The program calls every function once a round, so its profile is flat. `first_length` is the
    statement count of function_0."""
    def define(index: int) -> str:
        return generate_function(index, first_length if first_length and not index else rng.randint(3, 9), rng)

    def declare(indexes: range) -> str:
        return "".join(f"unsigned long function_{index}(unsigned long);\n" for index in indexes)

    rng, sources = random.Random(1), {}
    for first in range(0, function_count, FUNCTIONS_PER_FILE):
        indexes = range(first, first + FUNCTIONS_PER_FILE)
        sources[f"unit_{first}.c"] = ("extern volatile unsigned long sink;\n" + declare(indexes)
                                      + "".join(map(define, indexes)))
    sources["main.c"] = f"""#include <stdlib.h>
volatile unsigned long sink;
{declare(range(function_count))}
unsigned long (*functions[])(unsigned long) = {{{", ".join(f"function_{index}" for index in range(function_count))}}};
int main(int argc, char **argv)
{{
    unsigned long value = 1;
    for (long call = 0, call_count = atol(argv[1]); call < call_count; call++)
        value = functions[call % {function_count}](value + call);
}}
"""
    return sources


def make_generated_recipe(function_count: int, first_length: Optional[int], is_edited: bool) -> Recipe:
    sources = generate_sources(function_count, first_length)
    if is_edited:
        names = [f"function_{index}" for index in random.Random(2).sample(range(function_count),
                                                                          function_count // HOT_FUNCTIONS_PER_RENAME)]
        sources = {name: edit_source(source, names) for name, source in sources.items()}
    directory = get_cached(f"generated/{compute_digest(sources)}", lambda directory:
                           [(directory / name).write_text(source) for name, source in sources.items()])
    return Recipe(directory, [[name] for name in sources])


def make_generated_pair(function_count: int, first_length: Optional[int] = None, flags: Sequence[str] = ()) -> Pair:
    """The new release has added lines and renamed functions."""
    recipe = partial(make_generated_recipe, function_count, first_length)
    name = f"generated-{function_count}" + (f"-{first_length}" if first_length else "")
    old = Program(name, partial(recipe, False), lambda workload, rounds: [str(rounds)],
                  rounds=500_000).add_flags(*flags)
    return Pair(old, replace(old, recipe=partial(recipe, True)))


def make_sampling(function_count: int) -> Sampling:
    return Sampling(FREQUENCY, function_count * SAMPLES_PER_FUNCTION / FREQUENCY)
