/* Parses the line table of one compile unit (DWARF 2 to 5, section 6.2 of the standard).
 *
 * libdw's reader is not used because it sorts all sequences into one list, where the rows of discarded and folded
 * functions cannot be distinguished from those of live code. It also cannot read the file names without running the
 * line number program. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/dwarf/discriminator.h"
#include "binary/dwarf/live_code.h"

struct line_row {
    uint32_t offset; /* From the start of its sequence. */
    uint32_t file : 16;
    uint32_t column : 8; /* Modulo 256. */
    uint32_t view : 8;   /* Counts the earlier rows for the same address, modulo 256. */
    uint32_t line;
    uint32_t discriminator; /* Not decoded. */
};

struct line_table;

/* Reads only the header. A missing table is empty, and a corrupt one ends at the first error. */
struct line_table *line_table_create(Dwarf_Die *compile_unit);
void line_table_destroy(struct line_table *table);

/* Call this before the next three. `with_statements` also keeps the rows that begin a statement, of which one
 * address may have many. */
void line_table_read_rows(struct line_table *table, const struct live_code *code, bool with_statements);

/* Returns NULL if no row covers `address`. Where the linker folded several functions into one, the rows are those of
 * the function declared on `function_line`. */
const struct line_row *line_table_find(const struct line_table *table, uint64_t address, uint32_t function_line);

/* Returns the first of the `*count` is_stmt rows at `address`. */
const struct line_row *line_table_find_statements(const struct line_table *table, uint64_t address,
                                                  uint32_t function_line, size_t *count);
struct discriminator_features line_table_get_discriminators(const struct line_table *table);

/* Returns the full path of file `index`, which `table` owns, or "" if `index` is invalid. */
const char *line_table_get_file(struct line_table *table, uint64_t index);
