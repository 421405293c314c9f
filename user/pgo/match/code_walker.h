/* Visits the code of a binary with its inline stacks and callees: all that a profile can have a count for. */
#pragma once

#include "binary/arch/instructions.h"
#include "binary/binary.h"
#include "pgo/dialect.h"

struct code_walker {
    const struct binary *binary;
    const struct profile_dialect *dialect;
    const struct instruction_set *set; /* NULL without a decoder, or without the binary's code. */
    /* Names every callee as the debug info does, which opens most compile units. Otherwise only those with aliases. */
    bool resolves_all_callees;
    const char **callee_names; /* For each symbol; NULL before its first use. */
    struct inline_stack stack;
};

/* An instruction, or a statement of GCC's that may have none. */
struct code_site {
    const struct instruction *instruction; /* NULL for a statement. */
    const struct inline_frame *frames;     /* Innermost first. */
    size_t frame_count;
    const char *callee; /* The linkage name that a direct call or tail call targets, or NULL. */
};

struct code_visitor {
    void *context;
    void (*visit_site)(void *context, const struct code_site *site);
    void (*finish_symbol)(void *context, const struct symbol *symbol); /* Optional. */
};

/* `AUTO_FREE struct code_symbols` frees it. */
struct code_symbols {
    const struct symbol **items;
    size_t count, capacity;
};

void code_walker_init(struct code_walker *walker, const struct binary *binary, const struct profile_dialect *dialect);
void code_walker_deinit(struct code_walker *walker);

/* Describes one instruction of `symbol`. The frames are valid until the next call. */
struct code_site code_walker_locate(struct code_walker *walker, const struct symbol *symbol,
                                    const struct instruction *instruction);

/* Visits `symbols` with their cold parts. Code that the linker folded is visited again for each source function. */
void code_walker_visit(struct code_walker *walker, const struct code_symbols *symbols, struct code_visitor visitor);

static inline bool code_site_is_indirect_call(const struct code_site *site)
{
    return site->instruction && site->instruction->kind == INSTRUCTION_INDIRECT_CALL;
}

/* Whether the declaration line of the outermost function is known. Compilers apply a profile only to those. */
static inline bool code_site_is_declared(const struct code_site *site)
{
    return site->frame_count && site->frames[site->frame_count - 1].declared_line;
}
