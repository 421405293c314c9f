/* Maps the addresses of one binary to inline stacks, like `addr2line -i`. Each compile unit is read at the first
 * lookup in it. Not thread-safe. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/dwarf/discriminator.h"
#include "binary/dwarf/subprogram_index.h"
#include "binary/elf/symbols.h"

enum dwarf_producer {
    PRODUCER_OTHER,
    PRODUCER_CLANG,
    PRODUCER_RUSTC,
    PRODUCER_GCC,
};

/* The strings are never NULL, and live as long as the index. */
struct inline_frame {
    const char *name; /* The linkage name, without clone suffixes. Empty if unknown. */
    const char *declared_file;
    const char *file;
    uint32_t declared_line; /* 0 if unknown. */
    uint32_t line;          /* In an outer frame, the line of the inlined call. */
    struct discriminator discriminator;
    uint8_t column; /* Modulo 256; 0 if unknown. */
};

/* Innermost frame first. `AUTO_FREE struct inline_stack` frees it. */
struct inline_stack {
    struct inline_frame *items;
    size_t count, capacity;
    /* The remaining members refer to the compile unit that covers the address. */
    enum dwarf_producer producer;
    unsigned gcc_release; /* The major version, for PRODUCER_GCC. */
    bool has_discriminators;
    bool has_copy_ids; /* Meaningful only for flow-sensitive discriminators. */
    bool dwo_file_missing;
    bool has_compile_unit;
};

/* The source location of a line table row that has is_stmt set. */
struct inline_statement {
    const char *file;
    uint32_t line;
    struct discriminator discriminator;
};

struct inline_statement_list {
    struct inline_statement *items;
    size_t count, capacity;
};

struct inline_index;

/* `dwarf` may be NULL. `path` is the file that contains it. All three must outlive the index. */
struct inline_index *inline_index_create(Dwarf *dwarf, const char *path, const struct symbols *symbols);
void inline_index_destroy(struct inline_index *index);

/* Replaces the content of `stack`. If no subprogram DIE covers `address`, the symbol table gives a single frame. If
 * no symbol does either, `stack` is empty. */
void inline_index_lookup(struct inline_index *index, uint64_t address, struct inline_stack *stack);

/* Replaces the content of `list` with the statements that begin at `address`, in the function declared on
 * `function_line`. */
void inline_index_list_statements(struct inline_index *index, uint64_t address, uint32_t function_line,
                                  struct inline_statement_list *list);

/* Appends to `names` the linkage names of the function at `address` and of all calls that are inlined into it. */
void inline_index_list_functions(struct inline_index *index, uint64_t address, struct string_list *names);

const struct symbols *inline_index_get_symbols(const struct inline_index *index);
size_t inline_index_count_compile_units(const struct inline_index *index);

/* Returns false if the line table of the compile unit cannot cover any of the `count` sorted `addresses`. It reads only
 * the unit's address ranges. A discarded range may be a folded function, whose rows are at another address. */
bool inline_index_may_cover(struct inline_index *index, uint32_t compile_unit_index, const uint64_t *addresses,
                            size_t count);

/* Sets `root` to the compile unit DIE, from the .dwo file if there is one. Returns false if that is unreadable. */
bool inline_index_open_compile_unit(struct inline_index *index, uint32_t compile_unit_index, Dwarf_Die *root);

/* The compile unit must have been opened. */
enum dwarf_producer inline_index_get_producer(const struct inline_index *index, uint32_t compile_unit_index);

/* Whether the line table of the compile unit covers `address`. */
bool inline_index_has_line_row(struct inline_index *index, uint32_t compile_unit_index, uint64_t address);

/* Sets `die` to the subprogram DIE that covers `address`. Returns false if there is none. */
bool inline_index_find_subprogram(struct inline_index *index, uint64_t address, Dwarf_Die *die);

/* Until the next call, lookups inside `symbol` return the frames of the subprogram `die`, one of several functions
 * that the linker folded there. */
void inline_index_select_folded(struct inline_index *index, const struct symbol *symbol, uint32_t compile_unit_index,
                                Dwarf_Die *die);
void inline_index_clear_selection(struct inline_index *index);

/* Reads every compile unit. */
struct subprogram_counts inline_index_count_subprograms(struct inline_index *index);

/* Returns an error message for each .dwo file that a lookup so far could not read. */
const struct string_list *inline_index_get_dwo_errors(const struct inline_index *index);
