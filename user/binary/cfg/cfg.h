/* The control-flow graph (CFG) of one function, including its cold part.
 *
 * Block 0 is a virtual entry and exit: returns and tail calls lead to it, and edge 0 leads from it to the function's
 * entry. The basic blocks follow in address order; a call that returns does not end one. Last come the dispatch
 * nodes of indirect jumps, which contain no code: one for each jump table, and one for all unresolved jumps. The
 * graph is strongly connected, so every block can carry conserved flow. */
#pragma once

#include "binary/arch/instructions.h"
#include "binary/elf/symbols.h"
#include "binary/kernel/patched_text.h"

#define CFG_NONE UINT32_MAX

enum {
    CFG_OUTSIDE_BLOCK = 0,
    CFG_ENTRY_EDGE = 0,
};

enum cfg_edge_kind {
    CFG_EDGE_FALLTHROUGH,
    CFG_EDGE_TAKEN, /* The entry, a jump, a return, or an edge of a dispatch node. */
    CFG_EDGE_RARE,  /* Into a landing pad; out of a trap, infinite loop or noreturn call. */
};

struct cfg_edge {
    uint32_t from, to;
    enum cfg_edge_kind kind;
};

struct cfg_block {
    uint32_t first, count; /* A range of `instructions`. */
    uint32_t first_edge, edge_count;
};

struct cfg {
    struct instruction_list instructions; /* Sorted by address. */
    uint32_t *block_of;                   /* For each instruction. Padding is in CFG_OUTSIDE_BLOCK. */
    ARRAY(struct cfg_block) blocks;
    ARRAY(struct cfg_edge) edges; /* The entry edge, then the others sorted by `from` and `to`. */
};

struct cfg_source {
    const struct elf_file *file;
    const struct symbols *symbols;
    const struct instruction_set *set;
    const struct patched_text *kernel; /* NULL for user code. */
};

/* Returns false, and needs no cfg_deinit(), if the file has no code for `function` or the function is too large. */
bool cfg_init(struct cfg *cfg, const struct cfg_source *source, const struct symbol *function);
void cfg_deinit(struct cfg *cfg);

/* Returns the index of the instruction that contains `address`, or CFG_NONE. */
uint32_t cfg_find_instruction(const struct cfg *cfg, uint64_t address);

/* Returns the block that contains `address`, or CFG_OUTSIDE_BLOCK. */
uint32_t cfg_find_block(const struct cfg *cfg, uint64_t address);

/* Returns the index of the edge from block `from` to block `to`, or CFG_NONE. */
uint32_t cfg_find_edge(const struct cfg *cfg, uint32_t from, uint32_t to);

/* Returns, for each block, whether a nonempty path that avoids CFG_OUTSIDE_BLOCK leads to it from a block set in
 * `starts`; with `backward`, from it to such a block. The caller frees the array. */
bool *cfg_find_reachable(const struct cfg *cfg, const bool *starts, bool backward);

static inline bool cfg_is_dispatch_node(const struct cfg *cfg, uint32_t block)
{
    return block != CFG_OUTSIDE_BLOCK && !cfg->blocks.items[block].count;
}

/* Returns whether `edge` is rare, or leads to a block whose only exit is rare, such as a call to abort(). */
static inline bool cfg_is_rare_edge(const struct cfg *cfg, struct cfg_edge edge)
{
    struct cfg_block successor = cfg->blocks.items[edge.to];
    return edge.kind == CFG_EDGE_RARE ||
           (successor.edge_count == 1 && cfg->edges.items[successor.first_edge].kind == CFG_EDGE_RARE);
}
