"""Encoders for malformed inputs: recordings byte by byte, and programs with hand-written DWARF."""
import struct
import zlib

from support import run

HEADER = struct.Struct("<8sII")


def encode_varint(value):
    """As protobuf stores it."""
    return bytes([value & 127 | 128]) + encode_varint(value >> 7) if value >= 128 else bytes([value])


def encode_field(tag, content):
    return encode_varint(tag << 3 | 2) + encode_varint(len(content)) + content


def encode_column(name, values):
    steps = ((value - before + 2**63) % 2**64 - 2**63 for before, value in zip([0, *values], values))
    zigzag = b"".join(encode_varint(step << 1 ^ step >> 63) for step in steps)
    return encode_field(2, encode_field(1, name.encode()) + encode_field(2, zigzag))


def encode_body(strings, **tables):
    """Each table maps the names of columns to their values. A column that is left out is zero."""
    return encode_field(3, "".join(f"{text}\0" for text in strings).encode()) + b"".join(
        encode_field(4, encode_field(1, name.encode()) + b"".join(encode_column(*item) for item in columns.items()))
        for name, columns in tables.items())


def write_recording(directory, content, size=None):
    directory.mkdir(exist_ok=True)
    header = HEADER.pack(b"BPFSPROF", 1, len(content) if size is None else size)
    (directory / "recording").write_bytes(header + zlib.compress(content, 1))
    return directory


def encode_single_stack(depth=1, inlined=1, counts=(1,), periods=(1,), name="f"):
    """The body of a recording of JIT code, with a row of samples for each count."""
    return encode_body(["", name, "complete"], events={"name": [1]}, binaries={"kind": [1]}, functions={"name": [1]},
                       frames={"outer": range(inlined)}, locations={"frame": [inlined]},
                       stacks={"caller": range(depth)}, samples={
                           "stack": [depth] * len(counts), "end": [2] * len(counts), "command": range(len(counts)),
                           "weight.count": counts, "weight.period": periods})


# Abbreviation 1 is the compile unit, 2 a subprogram, 3 an inlined call, 4 one with a sibling, and 5 one with ranges.
PROGRAM = """
.file "malformed.s"
.text
.globl _start
.type _start, @function
_start: nop
    ret
    .skip {padding}
.size _start, . - _start
.section .debug_abbrev
.byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x0b, 0, 0
.byte 2, 0x2e, 1, 0x03, 0x08, 0x3b, 0x0b, 0x11, 0x01, 0x12, 0x0b, 0, 0
.byte 3, 0x1d, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0
.byte 4, 0x1d, 1, 0x01, 0x13, 0, 0
.byte 5, 0x1d, 0, 0x55, 0x17, 0, 0
.byte 0
.section .debug_info
unit: .long end - unit - 4
.short 4
.long 0
.byte 8
.byte 1; .quad _start; .byte 2
.byte 2; .asciz "_start"; .byte 1; .quad _start; .byte 2
{dies}
.byte 0, 0
end:
"""


def assemble(path, dies="", padding=0):
    """A program whose one function, at 0x401000, has the child DIEs `dies`."""
    run("gcc", "-x", "assembler", "-", "-nostdlib", "-static", "-Wl,--build-id,-Ttext=0x401000", "-o", path,
        input=PROGRAM.format(dies=dies, padding=padding))
    return path


GO_PROGRAM = """
.text
.globl _start
_start: .skip {size} * {function_count}, 0x90
.section .go.buildinfo, "a"
.byte 0
.data
.balign 8
.quad header, names
.skip 160
.quad _start
.skip 136
.quad inline_tree
.section .rodata
header: .long 0xfffffff1; .byte 0, 0, 1, 8
.quad {function_count}, 0, 0, names - header, 0, 0, values - header, functions - header
names: .asciz "main.f"
long_name: .skip {name_length}, 'a'; .byte 0
values: .byte 0
zeros: .uleb128 2, {size}, 0
steps: .byte 2, 1; .fill {size} / 2, 4, 0x01010102; .byte 0  # 0, 1, 0, 1 and so on
.balign 8
functions: .set start, 0
.rept {function_count}; .long start, function - functions; .set start, start + {size}; .endr
.long start
function: .long 0, {name} - names, 0, 0, 0, steps - values, {lines}, 3, 0, 0, 4 << 24
.long 0, 0, zeros - values, -1, -1, -1, 0
inline_tree: .long 0, 0, {size} - 1, 1
"""


def assemble_go_program(path, function_count=1, size=2, name_length=0, has_lines=True):
    """A stripped program with the tables of Go 1.20. Its functions start at 0x401000, have `size` bytes and share one
    descriptor. The line changes at every byte, and all code is in an inlined call that is its own caller."""
    source = GO_PROGRAM.format(function_count=function_count, size=size, name_length=name_length,
                               name="long_name" if name_length else "names", lines="steps - values" if has_lines else 0)
    run("gcc", "-x", "assembler", "-", "-nostdlib", "-static", "-s", "-Wl,--build-id,-Ttext=0x401000", "-o", path,
        input=source)
    return path


def repeat_headers(path, kind, count):
    """Appends a table of program or section headers, by `kind`, in which the executable one has `count` entries."""
    image = bytearray(path.read_bytes())
    offset_field, count_field, size, flags_field, flag = {"program": (32, 56, 56, 4, 1),
                                                          "section": (40, 60, 64, 8, 4)}[kind]
    offset, = struct.unpack_from("<Q", image, offset_field)
    old_count, = struct.unpack_from("<H", image, count_field)
    headers = [image[offset + index * size:][:size] for index in range(old_count)]
    headers += (count - 1) * [header for header in headers if header[flags_field] & flag]
    struct.pack_into("<Q", image, offset_field, len(image))
    struct.pack_into("<H", image, count_field, len(headers))
    path.write_bytes(image + b"".join(headers))
    return path
