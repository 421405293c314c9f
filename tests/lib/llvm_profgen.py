"""llvm-profgen as an oracle: it and the profile writer get the same random instruction counts."""
import json
import random
import re
from collections import Counter

from support import TOOLS, run
from synthetic_recordings import list_instructions, parse_profile


def generate_random_counts(binary):
    """(address, size, count, callee) for the instructions of the compiled functions, padding left out."""
    generator, listed = random.Random(1), list(list_instructions(binary))
    compiled = {function for function, *_ in listed if re.match("main|outer|unrolled|_Z", function)}
    ends = {line.split()[3]: sum(int(field, 16) for field in line.split()[:2])
            for line in run("nm", "-S", binary).stdout.splitlines() if len(line.split()) == 4}
    for function, address, size, text in listed:
        call = re.match(r"call +(\w+) <([^@>]*)>", text)
        if function in compiled and address < ends[function]:
            count = generator.choice([0, 1, 1, 1]) * generator.randrange(1, 1000)
            yield address, size, count, int(call[1], 16) if call and count else 0


def run_llvm_profgen(binary, counts, directory):
    ranges = [f"{address:x}-{address:x}:{count}" for address, _, count, _ in counts if count]
    calls = [f"{address:x}->{callee:x}:{count}" for address, _, count, callee in counts if callee]
    (directory / "counts").write_text("\n".join(map(str, [len(ranges), *ranges, len(calls), *calls])) + "\n")
    run("llvm-profgen-19", f"--binary={binary}", f"--unsymbolized-profile={directory}/counts", "--use-offset=0",
        "--format=text", "-o", directory / "theirs")
    return parse_profile((directory / "theirs").read_text())


def decode_duplication_factor(discriminator):
    """The second field of an LLVM discriminator. A field has 1 bit for 0, 7 below 32, and otherwise 14."""
    field = discriminator >> (1 if discriminator & 1 else 14 if discriminator & 0x40 else 7)
    return 1 if field & 1 else (field >> 1 & 0x1f | (field >> 2 & 0xfe0 if field & 0x40 else 0)) or 1


def run_llvm_profgen_by_duplication(binary, counts, directory):
    """Adds the profiles of the instructions of each duplication factor: an unrolled loop and its remainder both run."""
    lines = run("llvm-symbolizer-19", f"--obj={binary}", "--output-style=JSON",
                input="".join(f"{address:#x}\n" for address, *_ in counts)).stdout.splitlines()
    factors = [decode_duplication_factor(json.loads(line)["Symbol"][0]["Discriminator"]) for line in lines]
    total = Counter()
    for factor in set(factors):
        total.update(run_llvm_profgen(binary, [row for row, own in zip(counts, factors) if own == factor], directory))
    return dict(total)


def write_profile_from_counts(binary, counts):
    return run(TOOLS / "profile_from_counts", binary,
               input="".join("{:x} {:x} {:x} {:x}\n".format(*row) for row in counts)).stdout
