"""Our inline stacks, llvm-symbolizer's, and the known reasons for them to differ."""
import json
import os
import re
from collections import Counter, namedtuple

from support import TOOLS, run
from synthetic_recordings import list_addresses

Frame = namedtuple("Frame", "name file line declared_file declared_line discriminator duplication")
OUR_SYMBOLIZER = [TOOLS / "print_inline_stacks"]
LLVM_SYMBOLIZER = ["llvm-symbolizer-19", "--no-demangle", "--inlines", "--no-debuginfod"]
CLONE_SUFFIX = re.compile(r"\.(__part|cold|constprop|isra|llvm|localalias|lto_priv|part)(\..*)?$")
UNEXPLAINED = "unexplained"


def list_instruction_addresses(binary):
    listing = run("objdump", "-d", "-z", "--no-show-raw-insn", binary).stdout
    return [int(address, 16) for address in re.findall(r"^ *([0-9a-f]+):\t", listing, re.M)]


def format_addresses(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def read_inline_stacks(binary, addresses):
    frames = []
    for line in run(*OUR_SYMBOLIZER, binary, input=format_addresses(addresses)).stdout.splitlines():
        if line:
            name, file, number, declared_file, *numbers = line.split("\t")
            frames.append(
                Frame(name, normalize_path(file), int(number), normalize_path(declared_file), *map(int, numbers)))
        else:
            yield frames
            frames = []


def normalize_path(path):
    return os.path.normpath(path) if path else ""


def decode_llvm_discriminator(stored):
    """The base and duplication factor in one of LLVM's discriminators."""
    fields = []
    for _ in range(2):
        width = 1 if stored & 1 else 14 if stored & 64 else 7
        field = stored % (1 << width)
        fields.append(field >> 1 & 31 | field >> 7 << 5)
        stored >>= width
    return fields[0], fields[1] or 1


def decode_plain_discriminator(stored):
    return stored, 1


def read_llvm_inline_stacks(binary, addresses, decode):
    output = run(*LLVM_SYMBOLIZER, "--output-style=JSON", f"--obj={binary}", input=format_addresses(addresses)).stdout
    for line in output.splitlines():
        yield [Frame(frame["FunctionName"], normalize_path(frame["FileName"]), frame["Line"],
                     normalize_path(frame["StartFileName"]), frame["StartLine"], *decode(frame["Discriminator"]))
               for frame in json.loads(line)["Symbol"]]


def read_symbol_addresses(binary):
    names = {}
    for line in run("nm", "--defined-only", binary).stdout.splitlines():
        address, _, name = line.split(" ", 2)
        names.setdefault(CLONE_SUFFIX.sub("", name.split("@")[0]), set()).add(address)
    return names


def explain_difference(actual, expected, aliases):
    """Why two inline stacks differ, or None if they do not."""
    if actual == expected:
        return None
    if len(actual) == len(expected):
        # They cannot read a function's file from DW_FORM_implicit_const, which GCC uses.
        expected = [other._replace(declared_file=other.declared_file or frame.declared_file)
                    for frame, other in zip(actual, expected)]
        if actual == expected:
            return "they miss the file that declares a function"
        # g++ gives a lambda no DW_AT_decl_line. test_coroutines.py checks the line that is inferred.
        inferred = [other._replace(declared_line=frame.declared_line)
                    if not other.declared_line and re.search(r"Ul.*E_cl|^operator\(\)$", frame.name) else other
                    for frame, other in zip(actual, expected)]
        if inferred != expected:
            return explain_difference(actual, inferred, aliases) or "they miss the line that declares a lambda"
    if not any(frame.line or frame.declared_line for frame in actual + expected):
        return "no debug information: symbol tables only"
    if actual and not actual[0].file and not actual[0].line and not expected[0].line and expected[0].file:
        return explain_difference(actual, [expected[0]._replace(file=""), *expected[1:]], aliases) or \
            "no row covers the address: they name the compile unit's file"
    if not actual and len(expected) == 1 and not expected[0].declared_line:
        return "padding between functions: they give it the line before"
    if len(actual) == len(expected) and actual[:-1] == expected[:-1] and actual[-1][1:] == expected[-1][1:]:
        actual_name, expected_name = actual[-1].name, CLONE_SUFFIX.sub("", expected[-1].name.split("@")[0])
        if actual_name == expected_name:
            return "they keep a suffix such as .cold"
        if aliases.get(actual_name, set()) & aliases.get(expected_name, set()):
            return "they name an alias from the symbol table"
    return UNEXPLAINED


def compare_with_llvm(binary, addresses, decode, aliases=None):
    """Counts the addresses by reason for differing, and gives the unexplained ones with both stacks."""
    aliases = aliases or read_symbol_addresses(binary)
    reasons, unexplained = Counter(), []
    for address, actual, expected in zip(addresses, read_inline_stacks(binary, addresses),
                                         read_llvm_inline_stacks(binary, addresses, decode), strict=True):
        reason = explain_difference(actual, expected, aliases)
        reasons[reason or "equal"] += 1
        if reason == UNEXPLAINED:
            unexplained.append((hex(address), actual, expected))
    return reasons, unexplained


def find_innermost_address(binary):
    """For inline_levels.c: an address in `inner`, as inlined through `middle` into `outer`."""
    addresses = list_addresses(binary, "outer")
    return next(address for address, frames in zip(addresses, read_inline_stacks(binary, addresses))
                if len(frames) == 3)
