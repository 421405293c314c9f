/* Compares the call trees of two sample selections. Functions are matched by name, so the builds may differ. */
#pragma once

#include "callgraph/call_tree.h"

enum diff_side {
    DIFF_BEFORE,
    DIFF_AFTER,
    DIFF_SIDE_COUNT
};

/* All functions of both sides that have one name. */
struct matched_function {
    uint32_t name;
    uint32_t binary; /* HASH_TABLE_NONE if only one side has a binary of that name, as after a rename. */

    const struct call_function *function; /* One of them, from DIFF_AFTER if that has any. */
    enum diff_side side;                  /* Of `function`. */
    struct weight self[DIFF_SIDE_COUNT], total[DIFF_SIDE_COUNT];
};

struct call_diff {
    struct call_tree trees[DIFF_SIDE_COUNT];
    struct hash_table functions;        /* struct matched_function */
    uint32_t *matches[DIFF_SIDE_COUNT]; /* For each function of a tree, its index in `functions`. */
    /* Kish's effective sample size: the number of samples of equal period that would be as precise. */
    double effective_counts[DIFF_SIDE_COUNT];
    bool is_exact; /* Every event was sampled, so there is no sampling error. */
};

/* The recordings of `selections`, one for each side, must outlive `diff`. */
void call_diff_init(struct call_diff *diff, const struct sample_selection *const *selections,
                    struct call_tree_options options);
void call_diff_deinit(struct call_diff *diff);

static inline struct matched_function *call_diff_get_function(const struct call_diff *diff, uint32_t index)
{
    return hash_table_at(&diff->functions, index);
}

/* In percent. `weights` has one element for each side. */
double call_diff_get_share(const struct call_diff *diff, const struct weight *weights, enum diff_side side);

/* The share after minus the share before, in percentage points. */
double call_diff_get_change(const struct call_diff *diff, const struct weight *weights);

/* Whether that change is within two standard errors. */
bool call_diff_is_noise(const struct call_diff *diff, const struct weight *weights);

/* The union of both trees. A node's `function` is an index into `diff->functions`, and its weights are 0. Inline
 * instances are not distinguished from calls, since builds differ in them. */
struct call_diff_tree {
    struct hash_table nodes;
    struct weight *self[DIFF_SIDE_COUNT]; /* For each node. */
};

void call_diff_tree_init(struct call_diff_tree *tree, const struct call_diff *diff);
void call_diff_tree_deinit(struct call_diff_tree *tree);
