/* Reads the dynamic segment and the tables that it names. Unlike sections, they survive every kind of stripping. */
#pragma once

#include "binary/elf/symbol_table.h"

/* Returns the value of the entry with `tag`, or 0. */
uint64_t dynamic_get_value(const struct elf_file *file, int64_t tag);

/* Returns the dynamic symbols, for a `file` without section headers. */
struct symbol_table dynamic_open_symbol_table(const struct elf_file *file);

/* Returns the DT_RELA table, which `file` owns, or NULL. */
Elf_Data *dynamic_get_relocations(const struct elf_file *file);

/* Returns the addend of the relocation of `relative_type` at address `slot`, or 0. lld leaves such slots zero in the
 * file. `relocations` may be NULL. */
uint64_t dynamic_find_addend(Elf_Data *relocations, unsigned relative_type, uint64_t slot);
