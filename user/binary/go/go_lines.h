/* Maps the addresses of Go code to inline stacks, by the runtime's own tables. */
#pragma once

#include "binary/dwarf/inline_index.h"
#include "binary/go/go_table.h"

/* The code up to `end` has `value`. */
struct go_value_range {
    uint64_t end;
    int32_t value;
};

struct go_value_ranges {
    struct go_value_range *items;
    size_t count, capacity;
};

/* The decoded tables of the function that was looked up last. A zeroed struct is empty. */
struct go_lines {
    uint64_t function_end;
    struct go_value_ranges files, lines, inline_indexes;
};

void go_lines_deinit(struct go_lines *lines);

/* Replaces the content of `stack` if a Go function contains `address`. Use `lines` with only one `table`, and look
 * addresses up in order, so that each function is decoded once. */
void go_lines_lookup(struct go_lines *lines, const struct go_table *table, uint64_t address,
                     struct inline_stack *stack);
