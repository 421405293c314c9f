/* The one reader of ELF symbol tables (.symtab and .dynsym). */
#pragma once

#include "binary/elf/elf_file.h"

struct symbol_table {
    const struct elf_file *file;
    Elf_Data *data; /* NULL if the table is missing. */
    size_t string_section_index;
    struct bytes names; /* Replaces that section in a file without section headers. */
};

struct symbol_table_entry {
    const char *name; /* Owned by the file. Empty if st_name is invalid. */
    uint64_t value, size;
    uint64_t address; /* `value` without Arm's Thumb bit. */
    unsigned type;    /* STT_*. */
    bool is_local, is_defined;
    GElf_Shdr section; /* The header of the symbol's section, or else of its executable segment; or zeroed. */
};

/* `section` may be NULL, which gives an empty table. The table needs no deinit. */
struct symbol_table symbol_table_open(const struct elf_file *file, Elf_Scn *section);

/* Opens the section of `type`, SHT_SYMTAB or SHT_DYNSYM. `file` may be NULL. */
struct symbol_table symbol_table_find(const struct elf_file *file, unsigned type);

/* Returns false if `index` is past the end of `table`. */
bool symbol_table_read_entry(const struct symbol_table *table, size_t index, struct symbol_table_entry *entry);
