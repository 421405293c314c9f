/* Divides the counts of code that identical code folding (ICF) merged among its source functions, in proportion to
 * the calls to each. */
#pragma once

#include "binary/dwarf/folded_functions.h"
#include "inference/execution_counts.h"

#define FOLDED_NONE UINT32_MAX

struct folded_shares {
    struct folded_functions functions;
    double *shares;          /* For each function. Those that share code add up to 1. */
    struct hash_table calls; /* Calls to folded code, each with the callee that its call site DIE names. */
};

void folded_shares_init(struct folded_shares *folded, const struct execution_counts *counts,
                        struct inline_index *index);
void folded_shares_deinit(struct folded_shares *folded);

/* Returns the share of `call` that goes to `callee`, the index of a function at the call's target. `caller` is the
 * index of the calling function, or FOLDED_NONE if that is not folded. */
double folded_shares_get_call_share(const struct folded_shares *folded, const struct execution_call_count *call,
                                    uint32_t caller, uint32_t callee);
