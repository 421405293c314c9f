"""Cross-builds tests/programs/firmware.c, and imports lists of its addresses."""
import re

from support import PROFILER, PROFILING_FLAGS, TOOLS, build, run

CORTEX_M3 = ["--target=thumbv7m-none-eabi", "-mcpu=cortex-m3"]
FLASH = 0x8000000


def build_firmware(output, target=CORTEX_M3, start=FLASH, *flags):
    return build("firmware.c", output, *target, *PROFILING_FLAGS, "-nostdlib", "-static", "-fuse-ld=lld",
                 f"-Wl,-e,reset,-Ttext={start:#x}", *flags)


def list_objdump_instructions(image):
    """(function, address, text) for each instruction and each data word, as llvm-objdump has them."""
    text = run("llvm-objdump-19", "-d", "--no-show-raw-insn", image).stdout
    symbols = re.findall(r"^(\w+) [Tt] (\w+) (\w+)", run("llvm-nm-19", "-P", image).stdout, re.M)
    ends = {name: (int(start, 16) & ~1) + int(size, 16) for name, start, size in symbols}
    return [(function, int(address, 16), " ".join(words.split()))
            for function, body in re.findall(r"^\w+ <(\w+)>:\n((?:.+\n)+)", text, re.M)
            for address, words in re.findall(r"^ *(\w+):.*?\t(.*)", body, re.M)
            if int(address, 16) < ends.get(function, 0)]


def decode_instructions(image):
    """Maps each address to its kind, its target and its text."""
    rows = (line.split(" ", 3) for line in run(TOOLS / "disassemble", image).stdout.splitlines())
    return {int(address, 16): (kind, int(target, 16), text) for address, kind, target, text in rows}


def read_entry_addresses(image):
    """Maps each function to its first address."""
    return {function: address for function, address, _ in reversed(list_objdump_instructions(image))}


def import_list(directory, image, text, *options, **settings):
    """Through a file beside the directory. Bytes are written as they are."""
    path = directory.with_suffix(".txt")
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return run(PROFILER, "import", path, "--elf", image, "-o", directory, *options, **settings)
