/* Reads the function table (pclntab) that the runtime of Go 1.16 and later needs, and that therefore survives
 * stripping. It has each function's name and address range, and tables that map its addresses to values such as the
 * line. Parses untrusted input: call only in a worker. */
#pragma once

#include "binary/elf/elf_file.h"
#include "util/container/byte_reader.h"

/* Named by the first release that has it. */
enum go_format {
    GO_1_16,
    GO_1_18,
    GO_1_20,
};

/* A zeroed table has no functions. It needs no deinit. */
struct go_table {
    const struct elf_file *file;
    enum go_format format;
    unsigned min_instruction_size;
    uint64_t function_count;
    uint64_t text_start, data_start; /* The bases of code and funcdata offsets. 0 in GO_1_16, which has addresses. */
    struct byte_reader names, unit_files, file_names, value_tables, functions;
};

enum go_function_flag {
    GO_WRITES_STACK_POINTER = 2, /* Other than by a constant. Always set in GO_1_16. */
};

struct go_function {
    const char *name;
    uint64_t start, end; /* `end` is the start of the next function. */
    unsigned flags;      /* enum go_function_flag */
    uint32_t start_line; /* 0 before GO_1_20. */
    uint32_t first_file; /* The index of its compile unit's files in `unit_files`. */
    /* Offsets in `value_tables`; 0 for none. */
    uint32_t frame_sizes, files, lines, inline_indexes;
    uint64_t inline_tree; /* A link-time address, or 0. */
};

/* Iterates over one table of a function. The code from `start` to `end` has `value`. */
struct go_value_iterator {
    struct byte_reader reader;
    uint64_t start, end, function_end;
    unsigned min_instruction_size;
    int32_t value;
};

/* `file` must outlive `table`, which has no functions unless `file` is 64-bit, little-endian Go code. */
void go_table_init(struct go_table *table, const struct elf_file *file);

/* Returns false if `index` is past the end of `table`, or the function lies outside the code. */
bool go_table_read_function(const struct go_table *table, uint64_t index, struct go_function *function);
/* The same for the function that contains `address`. */
bool go_table_find_function(const struct go_table *table, uint64_t address, struct go_function *function);

/* These return "" for an invalid argument. */
const char *go_table_get_name(const struct go_table *table, uint32_t name_offset);
const char *go_table_get_file(const struct go_table *table, const struct go_function *function, int32_t file_index);

struct go_value_iterator go_table_iterate_values(const struct go_table *table, const struct go_function *function,
                                                 uint32_t table_offset);
/* Returns false after the last range. */
bool go_table_next_value(struct go_value_iterator *iterator);
