/* Jump table recovery for switch statements and computed gotos. Unless the instruction set has find_jump_tables(), a
 * jump table is any address that the function references and whose entries point into the function. That needs no
 * dataflow analysis, and works however far the compiler hoisted the reference. */
#pragma once

#include "binary/arch/instructions.h"

struct jump_table {
    uint64_t address;
    size_t first, count; /* A range of `targets`. */
};

struct jump_tables {
    ARRAY(struct jump_table) tables; /* Sorted by address. */
    ARRAY(uint32_t) targets;         /* Indexes of instructions, distinct within a table. */
};

void jump_tables_init(struct jump_tables *tables, const struct elf_file *file, const struct instruction_set *set,
                      struct instruction_list *instructions, uint64_t entry);
void jump_tables_deinit(struct jump_tables *tables);

/* Returns the jump table that starts at `address`, or NULL. */
const struct jump_table *jump_tables_find(const struct jump_tables *tables, uint64_t address);
