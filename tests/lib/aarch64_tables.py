"""Sets the jump tables that are found in AArch64 code beside those in the compiler's own assembly."""
import re
from collections import Counter

import inference
from arm64 import CLANG_TARGET, CROSS_GCC
from support import run

COMPILERS = {"gcc": [CROSS_GCC], "clang": ["clang-19", *CLANG_TARGET, "-fuse-ld=lld"]}
# By default, both use tables only for a dozen cases or more.
SMALL_TABLES = {"gcc": ["--param", "case-values-threshold=4"], "clang": ["-mllvm", "-aarch64-min-jump-table-entries=4"]}
TABLE_ENTRY = r"\t\.(?:byte|2byte|hword|word|xword)\t\(?(\.L\w+)"


def compare_tables(directory, compiler, source, *flags):
    """Both sides count tables, each as the set of addresses that it leads to."""
    assembly, labeled, plain = (directory / name for name in ("code.s", "labeled.so", "plain.so"))
    if source.suffix == ".s":
        assembly = source
    else:
        run(*COMPILERS[compiler], "-w", "-S", "-fPIC", *flags, source, "-o", assembly)
    run(*COMPILERS[compiler], "-w", "-shared", "-nostdlib", "-Wa,-L", "-Wl,--discard-none", assembly, "-o", labeled)
    run("llvm-objcopy-19", "--discard-locals", labeled, plain)
    symbols = re.findall(r"^(\w+) t (\.L\w+)$", run("llvm-nm-19", labeled).stdout, re.M)
    labels = {name: int(address, 16) for address, name in symbols}
    graphs = inference.read_cfgs(plain)
    tables = re.findall(rf"^\S+:.*\n((?:{TABLE_ENTRY}.*\n)+)", assembly.read_text(), re.M)
    expected = [{labels[name] for name in re.findall(TABLE_ENTRY, entries) if name in labels} for entries, _ in tables]
    # clang points the cases that cannot happen at the end of the function.
    ends = {address for name, address in labels.items() if name.startswith(".Lfunc_end")}
    found = Counter()
    for graph in graphs:
        dispatch_nodes = {index: set() for index, block in enumerate(graph.blocks) if index and not block}
        for start, end, kind in graph.edges:
            if start in dispatch_nodes and kind != "rare":
                dispatch_nodes[start].add(graph.blocks[end][0] if graph.blocks[end] else None)
        found.update(frozenset(targets) for targets in dispatch_nodes.values() if None not in targets)
    return found, Counter(frozenset(targets - ends) for targets in expected if targets)
