/* Recovers the counts of probes that tail merging removed. When clang merges equal machine blocks, it drops their
 * probes. If the other arm of a branch lost its probe too, the profile loader would split the count evenly.
 *
 * clang numbers blocks in source order, so the block after a branch is its first arm. If that probe is missing, and the
 * machine branch leads to a later probe and to a join block without one, the edge to the join block has its count. */
#pragma once

#include "binary/elf/probe_table.h"
#include "inference/execution_counts.h"

struct merged_probe {
    uint32_t node, index;
    double count;
};

/* `AUTO_FREE struct merged_probes` frees it. */
struct merged_probes {
    struct merged_probe *items;
    size_t count, capacity;
};

/* `tree` has the probes of `function`. */
struct merged_probes merged_probes_recover(const struct probe_tree *tree, const struct function_counts *function);
