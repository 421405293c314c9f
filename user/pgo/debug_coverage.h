/* Debug-info coverage: how much code has the DWARF that a source profile needs. */
#pragma once

#include "binary/dwarf/inline_index.h"

/* Each member is a sum of weights, such as bytes or executions. Arrays are indexed by enum dwarf_producer. */
struct debug_coverage {
    double total;
    double covered[PRODUCER_GCC + 1];  /* In a compile unit. */
    double declared[PRODUCER_GCC + 1]; /* In a function whose declaration line is known. */
    double without_discriminators;     /* Declared, in an LLVM compile unit that has no discriminators. */
    double line_tables_only;           /* Not declared, in an LLVM compile unit. */
    double without_debug_info;         /* In no compile unit. */
};

/* Adds `weight` for the address that `stack` was looked up for. Returns whether its function is declared. */
bool debug_coverage_add(struct debug_coverage *coverage, const struct inline_stack *stack, double weight);

/* Returns the index of the largest of `weights`, or PRODUCER_OTHER if all are 0. */
enum dwarf_producer debug_coverage_find_main_producer(const double weights[PRODUCER_GCC + 1]);
