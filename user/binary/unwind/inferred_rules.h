/* Infers unwind rules for code without CFI, with or without frame pointers, by a forward dataflow analysis of the stack
 * frame from each function entry. Entries are the targets of calls, and prologues. Code that none of them reaches is
 * either a further function or the target of a jump table, whichever agrees with its instructions. */
#pragma once

#include "binary/arch/abi.h"

/* Appends to `rows` the rules for the code from `start` to `end`, which is one gap or a part of it. */
void inferred_rules_add(const struct elf_file *file, uint64_t start, uint64_t end, struct abi_unwind_rows *rows);
