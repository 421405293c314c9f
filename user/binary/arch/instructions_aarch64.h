/* The AArch64 implementations of disassemble() and find_jump_tables() in struct instruction_set. */
#pragma once

#include "binary/arch/instructions.h"

char *aarch64_disassemble(const uint8_t *code, const struct instruction *instruction);
void aarch64_find_jump_tables(const struct elf_file *file, struct instruction_list *list, uint64_t entry,
                              struct jump_table_layouts *layouts);
