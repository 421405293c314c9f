/* Maps addresses to the function symbols of one binary, with aliases, cold parts and PLT stubs resolved. */
#pragma once

#include <elfutils/libdw.h>

#include "binary/elf/elf_file.h"

struct symbol {
    uint64_t address;
    uint64_t size;
    const char *name;                 /* The linkage name, with clone suffixes. A PLT stub is "NAME@plt". */
    const struct symbol *cold;        /* The cold part that the compiler split off this function, or NULL. */
    const struct symbol *hot;         /* For a cold part, its parent function; else NULL. */
    const struct symbol *forwards_to; /* For a PLT stub, its callee if this binary defines it; else NULL. */
    bool local;
    bool is_from_dwarf; /* In no symbol table. DWARF gives a clone the name of its origin. */
};

/* The instruction set state that a 32-bit Arm mapping symbol selects. */
enum symbol_arm_content {
    ARM_CODE,
    ARM_THUMB,
    ARM_DATA,
};

struct symbol_arm_marker {
    uint64_t address;
    enum symbol_arm_content content;
};

struct symbol_alias {
    uint64_t address;
    const char *name;
};

/* Sorted by address, without overlaps. Of several names for one function, all but one are aliases. */
struct symbols {
    struct symbol *items;
    size_t count, capacity;
    ARRAY(struct symbol_arm_marker) arm_markers; /* Sorted by address. */
    ARRAY(struct symbol_alias) aliases;          /* Sorted by address. */
    ARRAY(char *) owned_names;
    struct elf_file mini_debug_file;    /* Zeroed unless it was read. */
    const struct elf_file *symtab_file; /* The file whose .symtab was read, or NULL. */
    bool unique_names;                  /* Built with -funique-internal-linkage-names. */
    bool flow_sensitive;                /* Built with LLVM's flow-sensitive discriminators. */
    bool pseudo_probes;                 /* Built with -fpseudo-probe-for-profiling. */
};

/* `debug` is the separate debug file, or NULL. `dwarf` supplies stripped local functions, or is NULL. The arguments
 * must outlive `symbols`. */
void symbols_init(struct symbols *symbols, const struct elf_file *file, const struct elf_file *debug, Dwarf *dwarf);
void symbols_deinit(struct symbols *symbols);

/* Returns the function that contains `address`, or NULL. */
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address);

/* Returns the first of the `*count` aliases of `symbol`. */
const struct symbol_alias *symbols_find_aliases(const struct symbols *symbols, const struct symbol *symbol,
                                                size_t *count);

/* Whether `address` is in a gap between two functions that is small enough to be alignment. */
bool symbols_is_padding(const struct symbols *symbols, uint64_t address);

bool symbol_is_plt_stub(const struct symbol *symbol);

/* Returns the length of `name` without the suffixes of clones and parts, such as ".isra.0" and ".cold". */
size_t symbols_get_source_name_length(const char *name);

/* Orders two names like strcmp(), but without those suffixes. */
int symbols_compare_source_names(const char *left, const char *right);

/* If two names differ only in the digit of a C++ constructor or destructor (C1, C2), returns its index; else 0. */
size_t symbols_find_structor_variant(const char *left, const char *right);
