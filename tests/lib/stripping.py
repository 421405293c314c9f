"""The ways in which binaries are stripped and packaged."""
import lzma
import struct
import zipfile

from support import run

PAGE_SIZE = 4096


def add_mini_debug_info(binary, padding_size=0):
    """Strips `binary`, and adds its symbols, .debug_frame and `padding_size` zero bytes in compressed form."""
    inner = binary.with_suffix(".mini")
    run("objcopy", "--only-keep-debug", binary, inner)
    run("objcopy", "--strip-debug", "--keep-section=.debug_frame", inner)
    inner.write_bytes(lzma.compress(inner.read_bytes() + bytes(padding_size), preset=0))
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={inner}", binary)
    inner.unlink()


def remove_section_headers(binary):
    run("llvm-objcopy-19", "--strip-sections", binary)


def make_zip(path, files):
    """Stores each file at a page boundary, as in an APK. Returns `path` and the offsets."""
    offsets = []
    with zipfile.ZipFile(path, "w") as archive:
        for file in files:
            entry = zipfile.ZipInfo(f"lib/{file.name}")
            unpadded = archive.fp.tell() + zipfile.sizeFileHeader + len(entry.filename) + 4
            padding = -unpadded % PAGE_SIZE
            entry.extra = struct.pack("<HH", 0xd935, padding) + bytes(padding)
            offsets.append(unpadded + padding)
            archive.writestr(entry, file.read_bytes())
    return path, offsets
