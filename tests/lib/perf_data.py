"""Writes perf.data files with branch stacks, which perf cannot record without a PMU. The layout is that of
perf_event_open(2) and of Linux's tools/perf/Documentation/perf.data-file-format.txt."""
import re
import struct
from collections import Counter

from stored_recordings import read_columns
from support import PROFILING_FLAGS, build, read_function_addresses, run
from synthetic_recordings import list_instructions

LOAD_BIAS = 0x5555_5555_4000
RECORD_LOST, RECORD_COMM, RECORD_FORK, RECORD_SAMPLE, RECORD_MMAP2 = 2, 3, 7, 9, 10
MISC_USER, MISC_COMM_EXEC = 2, 1 << 13
SAMPLE_IP, SAMPLE_TID, SAMPLE_TIME, SAMPLE_CALLCHAIN, SAMPLE_PERIOD, SAMPLE_BRANCH_STACK = 1, 2, 4, 32, 256, 2048
BRANCH_USER, BRANCH_ANY, BRANCH_ANY_CALL = 1, 8, 16
BRANCH_MISPREDICTED, BRANCH_PREDICTED = 1, 2
CONTEXT_USER = 2**64 - 512
FEATURE_BUILD_ID, FEATURE_EVENT_DESCRIPTION = 2, 12
ATTRIBUTES_SIZE, HEADER_SIZE = 112, 104


def encode_string(text):
    return text.encode() + bytes(8 - len(text.encode()) % 8)


def encode_record(kind, body, misc=MISC_USER):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


class PerfData:
    """The records of one event, in the order of the calls."""

    def __init__(self, event="br_inst_retired.near_taken:upp", branch_filter=BRANCH_ANY, has_call_chains=False):
        self.event, self.branch_filter, self.has_call_chains = event, branch_filter, has_call_chains
        self.records, self.build_ids = [], {}

    def get_time(self):
        return 10**12 + 10**6 * len(self.records)

    def add_side_band(self, kind, pid, body, misc=MISC_USER):
        self.records.append(encode_record(kind, body + struct.pack("<IIQ", pid, pid, self.get_time()), misc))

    def add_exec(self, pid, command):
        self.add_side_band(RECORD_COMM, pid, struct.pack("<II", pid, pid) + encode_string(command), MISC_COMM_EXEC)

    def add_fork(self, pid, parent):
        self.add_side_band(RECORD_FORK, pid, struct.pack("<IIIIQ", pid, parent, pid, parent, self.get_time()))

    def add_lost(self, pid, count):
        self.add_side_band(RECORD_LOST, pid, struct.pack("<QQ", 0, count))

    def add_mapping(self, pid, path, start, size, offset, inode=1):
        fields = struct.pack("<IIQQQIIQQII", pid, pid, start, size, offset, 8, 1, inode, 0, 5, 2)
        self.add_side_band(RECORD_MMAP2, pid, fields + encode_string(str(path)))

    def add_sample(self, pid, call_chain, branches=(), period=1000, tid=None):
        """`call_chain` begins at the leaf. `branches` are (source, target, flags), the newest first."""
        body = struct.pack("<QIIQQ", call_chain[0], pid, tid or pid, self.get_time(), period)
        if self.has_call_chains:
            body += struct.pack(f"<QQ{len(call_chain)}Q", len(call_chain) + 1, CONTEXT_USER, *call_chain)
        body += struct.pack("<Q", len(branches)) + b"".join(struct.pack("<QQQ", *entry) for entry in branches)
        self.records.append(encode_record(RECORD_SAMPLE, body))

    def encode_attributes(self):
        raw_type, near_taken, sample_id_all, mmap2 = 4, 0x20c4, 1 << 18, 1 << 23
        sample_type = (SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_PERIOD | SAMPLE_BRANCH_STACK
                       | SAMPLE_CALLCHAIN * self.has_call_chains)
        return struct.pack("<IIQQQQQ24xQ", raw_type, ATTRIBUTES_SIZE, near_taken, 1000, sample_type, 0,
                           sample_id_all | mmap2, BRANCH_USER | self.branch_filter).ljust(ATTRIBUTES_SIZE, b"\0")

    def encode_features(self):
        name, has_size = encode_string(self.event), 1 << 15
        description = struct.pack("<II", 1, ATTRIBUTES_SIZE) + self.encode_attributes()
        build_ids = b"".join(
            encode_record(0, struct.pack("<i20sB3x", -1, bytes.fromhex(build_id), len(build_id) // 2)
                          + encode_string(str(path)), MISC_USER | has_size)
            for path, build_id in self.build_ids.items())
        return {**({FEATURE_BUILD_ID: build_ids} if build_ids else {}),
                FEATURE_EVENT_DESCRIPTION: description + struct.pack("<II", 0, len(name)) + name}

    def write(self, path):
        attributes, data = self.encode_attributes() + bytes(16), b"".join(self.records)
        features, data_offset = self.encode_features(), HEADER_SIZE + len(attributes)
        header = struct.pack("<8s6Q16xQ24x", b"PERFILE2", HEADER_SIZE, len(attributes), HEADER_SIZE,
                             len(attributes), data_offset, len(data), sum(1 << bit for bit in features))
        table, offset = b"", data_offset + len(data) + 16 * len(features)
        for content in features.values():
            table += struct.pack("<QQ", offset, len(content))
            offset += len(content)
        path.write_bytes(header + attributes + data + table + b"".join(features.values()))
        return path


class LoopProgram:
    """A build of tests/programs/frameless_leaf.c, and the branches that it takes. Addresses are as linked."""

    def __init__(self, path, *flags):
        self.path = build("frameless_leaf.c", path, *PROFILING_FLAGS, "-fno-omit-frame-pointer",
                          "-momit-leaf-frame-pointer", *(flags or ["-pie"]))
        self.bias = 0 if "-no-pie" in flags else LOAD_BIAS
        self.functions, listing = read_function_addresses(path), list(list_instructions(path))

        def find_branch(function, mnemonic):
            _, address, size, text = next(row for row in listing if row[0] == function and row[3].startswith(mnemonic))
            return address, address + size if mnemonic == "ret" else int(text.split()[1], 16), address + size

        *self.inner_loop, _ = find_branch("hot", "jne")
        *self.outer_loop, _ = find_branch("work", "jne")
        *self.call, self.return_to_work = find_branch("work", "call")
        self.return_to_main = find_branch("main", "call")[2]
        self.leaf_return = [find_branch("hot", "ret")[0], self.return_to_work]
        # One iteration of work(), from within one call of hot() to within the next. The newest is first.
        self.branches = [self.inner_loop, self.inner_loop, self.call, self.outer_loop, self.leaf_return,
                         self.inner_loop]
        self.leaf = self.inner_loop[1]
        offset, address = re.search(r"LOAD +(\w+) (\w+).* R E", run("readelf", "-lW", path).stdout).groups()
        self.mapping = (self.bias + int(address, 16) & ~0xfff, 0x1000, int(offset, 16) & ~0xfff)

    def get_entries(self):
        """The entries of a record at run time. Only the outer loop's branch is mispredicted."""
        return [(self.bias + source, self.bias + target,
                 BRANCH_MISPREDICTED if [source, target] == self.outer_loop else BRANCH_PREDICTED)
                for source, target in self.branches]

    def get_expected_branches(self, record_count):
        """What read_branches() gives. The newest entry only ends a range."""
        counts = Counter(map(tuple, self.branches[1:] * record_count))
        return {branch: (count, count * (list(branch) == self.outer_loop)) for branch, count in counts.items()}


def read_branches(directory):
    """Maps each (source, target) of a recording to its count and its mispredicted count."""
    columns, counts, mispredicted = read_columns(directory), Counter(), Counter()
    names = "last", "target", "weight.count", "weight.period", "mispredicted_period"
    for row in zip(*(columns.get(("[runs]", name), []) for name in names)):
        source, target, count, period, mispredicted_period = (int(cell, 0) for cell in row)
        counts[source, target] += count
        mispredicted[source, target] += count * mispredicted_period // period
    return {branch: (count, mispredicted[branch]) for branch, count in counts.items() if branch[1]}
