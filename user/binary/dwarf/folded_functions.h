/* The source functions that a linker's identical code folding (--icf) has put at one address. Each keeps its
 * symbol, its subprogram DIE and its line table rows. */
#pragma once

#include "binary/dwarf/inline_index.h"

struct folded_function {
    const struct symbol *symbol; /* The shared code. */
    const char *name;            /* The name of this function's own symbol. */
    uint32_t compile_unit_index;
    Dwarf_Die die;
};

/* Zero it, add candidates, resolve it, then look up. `AUTO_FREE struct folded_functions` frees it. */
struct folded_functions {
    struct folded_function *items;
    size_t count, capacity;
};

/* Adds each name of `symbol`, if it has several. */
void folded_functions_add_candidates(struct folded_functions *functions, const struct symbols *symbols,
                                     const struct symbol *symbol);

/* Keeps the candidates that have a DIE of their own and share their code with another that has, sorted by
 * address. If there are candidates, this visits every compile unit. */
void folded_functions_resolve(struct folded_functions *functions, struct inline_index *index);

/* Returns the number of functions that share `symbol`: 0, or at least 2. Sets `first` to the index of the first. */
size_t folded_functions_find(const struct folded_functions *functions, const struct symbol *symbol, size_t *first);

/* Makes lookups in the shared code return the frames of `function`, until inline_index_clear_selection(). */
void folded_function_select(struct folded_function *function, struct inline_index *index);
