/* Compiles a binary's CFI, and rules for its code without CFI, into the unwind table of include/unwind_table.h. */
#pragma once

#include "binary/file_search.h"

/* The table's offsets are those of a file that has `file` at offset `file_start`. If CFI is missing, the separate debug
 * file is searched for by `debug_search`, which may be NULL. The caller frees the result. For an unsupported ABI, the
 * table has no rule at any address. */
struct bytes unwind_table_build(const struct elf_file *file, uint64_t file_start,
                                const struct file_search *debug_search);
