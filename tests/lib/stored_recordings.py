"""Reads what a `recording` file holds, without the commands that users run."""
import struct
import zlib
from collections import Counter

from malformed_inputs import encode_field, encode_varint
from support import TOOLS, run


def parse_columns(dump):
    """Maps (table, column) to its cells, for the output of tests/tools/dump_recording.c."""
    tables = (text.splitlines() for text in dump.split("\n\n"))
    return {(name, column): cells for name, *rows in tables
            for column, *cells in zip(*(row.split("\t") for row in rows))}


def read_columns(directory):
    return parse_columns(run(TOOLS / "dump_recording", directory).stdout)


def count_samples_by_label(directory):
    """Maps the value of each label to the number of samples that have it."""
    columns = read_columns(directory)
    counts = Counter()
    for label_set, count in zip(columns["[samples]", "labels"], columns["[samples]", "weight.count"]):
        counts[label_set] += int(count)
    values = Counter()
    for value, label_set in zip(columns["[labels]", "value"], columns["[labels]", "set"]):
        values[value.strip('"')] += counts[label_set]
    return +values


def count_chunks(directory):
    with open(directory / "recording", "rb") as file:
        return struct.unpack("<12xI", file.read(16))[0]


def skip_varint(data, offset):
    return offset + 1 if data[offset] < 128 else skip_varint(data, offset + 1)


class RecordingCopier:
    """Makes copies of a recording of one chunk that count as other recordings. Its tables are compressed only once."""

    def __init__(self, directory):
        assert count_chunks(directory) == 1
        body, offset = zlib.decompress((directory / "recording").read_bytes()[40:]), 0
        while body[offset] & 7 == 0:
            offset = skip_varint(body, offset + 1)
        self.label_hash = bytes(8)
        if body[offset] == 6 << 3 | 2:
            assert body[offset + 1] == 32, "the recording is a sum"
            self.label_hash, offset = body[offset + 26:offset + 34], offset + 34
        self.tables = body[offset:]
        self.deflated_tables = zlib.compress(self.tables, 1)[2:-4]

    def encode(self, run_id, chunk=0, start=1, duration=1):
        head = b"".join(encode_varint(tag << 3) + encode_varint(value)
                        for tag, value in ((1, start), (2, duration), (5, start + duration)))
        head += encode_field(6, struct.pack("<QQQ", run_id, chunk, chunk + 1) + self.label_hash)
        stream = (b"\x78\x01" + struct.pack("<BHH", 0, len(head), len(head) ^ 0xffff) + head + self.deflated_tables +
                  struct.pack(">I", zlib.adler32(self.tables, zlib.adler32(head))))
        return struct.pack("<8sIIQQII", b"BPFSPROF", 2, 1, 40 + len(stream), 0, len(head) + len(self.tables),
                           len(stream)) + stream

    def write(self, directory, **head):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "recording").write_bytes(self.encode(**head))
        return directory
