/* Maps addresses to the subprogram DIEs and inlined-subroutine DIEs of one compile unit. The children of a subprogram
 * DIE are read at the first lookup in that function. */
#pragma once

#include "binary/dwarf/die.h"
#include "binary/dwarf/live_code.h"
#include "util/container/hash_table.h"

#define SUBPROGRAM_NONE RANGE_MAP_NONE

/* A concrete instance of a function: out of line, or inlined. */
struct subprogram_instance {
    Dwarf_Die die;
    uint32_t parent;       /* The instance that this one is inlined into, or SUBPROGRAM_NONE. */
    uint32_t frame_number; /* For the use of inline_index.c; initially 0. */
};

struct subprogram_function {
    uint32_t instance;
    struct range_map calls;          /* Maps addresses to inlined instances. */
    uint32_t first_call, call_count; /* The inlined instances, in DIE order. */
    bool has_calls;
};

/* How much of the compile unit has been searched for subprogram DIEs. */
enum subprogram_search_depth {
    SUBPROGRAM_SEARCH_NONE,
    SUBPROGRAM_SEARCH_NAMESPACES, /* Finds nearly all functions, and skips most DIEs. */
    SUBPROGRAM_SEARCH_ALL,        /* GCC puts lambdas and local classes' methods inside other functions. */
};

/* Set the first two members and zero the rest. */
struct subprogram_index {
    Dwarf_Die compile_unit;
    const struct live_code *code;
    struct subprogram_instance *items;
    size_t count, capacity;
    ARRAY(struct subprogram_function) functions;
    struct range_map ranges[SUBPROGRAM_SEARCH_ALL]; /* Maps addresses to `functions`, for each search depth. */
    enum subprogram_search_depth search_depth;
};

/* Returns the index in `items` of the innermost instance at `address`, or SUBPROGRAM_NONE. May reallocate `items`. */
uint32_t subprogram_index_find(struct subprogram_index *index, uint64_t address);
/* Returns the function at `address` with its inlined calls, or NULL. May reallocate `items` and `functions`. */
const struct subprogram_function *subprogram_index_find_function(struct subprogram_index *index, uint64_t address);
void subprogram_index_deinit(struct subprogram_index *index);

/* A function that the linker folded into identical code. lld discards the addresses in its DIEs. */
struct subprogram_folded_function {
    uint32_t function; /* An index of `functions`. */
    bool has_addresses;
    bool mirrors_kept; /* Its inline tree has the same shape as that of the function that the linker kept. */
};

/* Adds the subprogram `die`, whose code is at `address`. `kept` belongs to the compile unit that covers `address`,
 * and may be `index`. */
struct subprogram_folded_function subprogram_index_add_folded(struct subprogram_index *index, Dwarf_Die *die,
                                                              struct subprogram_index *kept, uint64_t address);

/* Returns the innermost instance of `folded` at `address`, or SUBPROGRAM_NONE if that is ambiguous. */
uint32_t subprogram_index_find_folded(struct subprogram_index *index, struct subprogram_folded_function folded,
                                      struct subprogram_index *kept, uint64_t address);

struct subprogram_counts {
    uint64_t functions, inlined_calls;
};

/* Adds the live instances of the compile unit to `counts`. `starts` is the set of function addresses counted so far,
 * since several compile units may have a DIE for one function. */
void subprogram_index_count(struct subprogram_index *index, struct hash_table *starts,
                            struct subprogram_counts *counts);
