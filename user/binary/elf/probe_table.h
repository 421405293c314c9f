/* Reads the pseudo-probes of clang's -fpseudo-probe-for-profiling. A probe marks a basic block or a call of the
 * unoptimized function, and has an index that is unique in that function. docs/formats.md describes the sections.
 * Parses untrusted input: call only in a worker. */
#pragma once

#include "binary/elf/symbols.h"
#include "util/container/hash_table.h"

#define PROBE_NODE_NONE UINT32_MAX

/* A source function. */
struct probe_descriptor {
    uint64_t guid;

    uint64_t checksum; /* Of the CFG. Probe indexes are comparable only between functions with equal checksums. */
    const char *name;  /* The linkage name. */
};

/* The encoded probes of one top-level function in one symbol. */
struct probe_body {
    const struct symbol *symbol;
    uint64_t base_address; /* The origin of the first address delta. */
    size_t offset;         /* In the section. */
};

/* A zeroed table is empty. */
struct probe_table {
    struct bytes section;
    struct hash_table descriptors;
    struct string_table names;
    ARRAY(struct probe_body) bodies; /* Sorted by symbol. */
};

/* A top-level function or an inline instance. */
struct probe_node {
    const struct probe_descriptor *descriptor;
    uint32_t parent;    /* A smaller index, or PROBE_NODE_NONE. */
    uint32_t call_site; /* The index of the call's probe in the parent. */
};

enum probe_type {
    PROBE_BLOCK,
    PROBE_INDIRECT_CALL,
    PROBE_DIRECT_CALL,
};

/* One copy of a probe. A block's probe has the address of an instruction in that block. */
struct probe {
    uint64_t address;
    uint32_t node;
    uint32_t index;
    uint32_t discriminator; /* Flow-sensitive, or 0. */
    enum probe_type type;
};

/* The probes of one function in the binary. */
struct probe_tree {
    ARRAY(struct probe_node) nodes;
    ARRAY(struct probe) probes; /* Those of a node are adjacent, and in the order of the code. */
};

/* `descriptors` is the content of .pseudo_probe_desc, and `probes` that of .pseudo_probe. `probes` and `symbols` must
 * outlive `table`, which is empty after a failure. */
struct error *probe_table_init(struct probe_table *table, struct bytes descriptors, struct bytes probes,
                               const struct symbols *symbols);
void probe_table_deinit(struct probe_table *table);

/* Returns the descriptor of the function whose linkage name is `name`, or NULL. */
const struct probe_descriptor *probe_table_find_descriptor(const struct probe_table *table, const char *name);

bool probe_table_covers(const struct probe_table *table, const struct symbol *symbol);

/* Reads the probes of `symbol` and of its cold part. Omits functions that have no descriptor, with their inlinees. */
void probe_tree_init(struct probe_tree *tree, const struct probe_table *table, const struct symbol *symbol);
void probe_tree_deinit(struct probe_tree *tree);
