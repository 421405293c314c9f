/* Execution counts of the source statements of a function that GCC compiled.
 *
 * GCC moves instructions between blocks, and many statements produce none. But the line table has an is_stmt marker
 * where each statement begins, and markers stay in their blocks. */
#pragma once

#include "binary/dwarf/inline_index.h"
#include "inference/execution_counts.h"

struct statement_count {
    uint64_t address; /* An instruction whose inline stack contains the statement's function. */
    size_t level;     /* Index of that function's frame in the inline stack. */
    uint32_t line;
    struct discriminator discriminator;
    uint64_t block; /* Address of the basic block in which the statement begins. */
    double count;
};

struct statement_counts {
    struct statement_count *items;
    size_t count, capacity;
};

/* Returns the counts in address order. `AUTO_FREE struct statement_counts` frees the result. */
struct statement_counts statement_counts_compute(const struct function_counts *function, struct inline_index *index);
