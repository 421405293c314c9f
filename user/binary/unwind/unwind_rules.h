/* Converts rows of DWARF CFI to the unwind rules that the BPF unwinder evaluates. */
#pragma once

#include "binary/arch/abi.h"

/* Sets `rule` from the row of `cfi` at `address`. Returns the end address of the rule, at most `end`. */
uint64_t unwind_rule_read_cfi(const struct abi *abi, Dwarf_CFI *cfi, uint64_t address, uint64_t end,
                              struct unwind_rule *rule);
