/* Names the code of one binary for reports. Where DWARF and the symbol tables say nothing, it uses Go's function table,
 * or else makes a function of each FDE range, named "[BINARY+0xADDRESS]". Compilers' profiles have no use for either.
 */
#pragma once

#include "binary/binary.h"
#include "binary/go/go_lines.h"

/* Both sources are read at the first address that needs them. */
struct function_index {
    const struct binary *binary;
    const char *binary_name;
    bool has_go_table, has_ranges;
    struct go_table go_table;
    struct go_lines go_lines;
    struct symbols ranges;
};

/* The arguments must outlive `index`. */
void function_index_init(struct function_index *index, const struct binary *binary, const char *binary_name);
/* Accepts a zeroed struct. */
void function_index_deinit(struct function_index *index);

/* Like symbols_find(). */
const struct symbol *function_index_find(struct function_index *index, uint64_t address);

/* Like inline_index_lookup(). */
void function_index_lookup(struct function_index *index, uint64_t address, struct inline_stack *stack);
