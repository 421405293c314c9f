"""Compiles with a sample profile, and reads the branch weights in the resulting LLVM IR."""
import re

from support import PROFILING_FLAGS, PROGRAMS, run


def compile_with_profile(compiler, source, profile, *flags):
    """The result has the IR as standard output. `source` is a file of tests/programs, or an absolute path."""
    return run(compiler, *PROFILING_FLAGS, f"-fprofile-sample-use={profile}", "-S", "-emit-llvm", "-o", "-", *flags,
               PROGRAMS / source)


def parse_branch_weights(module):
    """Maps the name of each `branch_weights` metadata node, such as "!7", to its weights."""
    nodes = re.findall(r'^(!\d+) = !\{!"branch_weights", (.*)\}', module, re.M)
    return {name: [int(weight) for weight in re.findall(r"i32 (\d+)", operands)] for name, operands in nodes}


def get_call_weight(module, callee):
    """The weight of the first annotated call of a function whose name contains `callee`."""
    weight, = parse_branch_weights(module)[re.search(rf"call .*@\w*{callee}\w*\(.*!prof (!\d+)", module)[1]]
    return weight


def get_likely_arm_probability(module):
    """For the IR of biased_branch.c or .rs: the probability of the arm of `choose` that calls `often`."""
    body = re.search(r"^define [^\n]*choose[^\n]*\(.*?^}", module, re.M | re.S)[0]
    first_label, node = re.search(r"br i1 %\S+, label %([\w.]+), .*!prof (!\d+)", body).groups()
    first_weight, second_weight = parse_branch_weights(module)[node]
    first_callee = re.search(rf"^{re.escape(first_label)}:.*?(often|seldom)", body, re.M | re.S)[1]
    return (first_weight if first_callee == "often" else second_weight) / (first_weight + second_weight)


def compile_biased_branch(compiler, profile, *flags):
    """Compiles biased_branch.c with `profile`, and returns the probability of the arm that runs 9 times in 10."""
    return get_likely_arm_probability(compile_with_profile(compiler, "biased_branch.c", profile, *flags).stdout)
