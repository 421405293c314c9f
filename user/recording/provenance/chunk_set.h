/* A set of chunks, as a search tree of disjoint ranges. Label sets are ignored. A zeroed set is empty. */
#pragma once

#include "recording/provenance/provenance.h"

struct chunk_set {
    void *root;
};

void chunk_set_deinit(struct chunk_set *set);

void chunk_set_add(struct chunk_set *set, const struct provenance *chunks);

/* Whether `set` has all of `chunks`, and whether it has any of them. */
bool chunk_set_contains(const struct chunk_set *set, const struct provenance *chunks);
bool chunk_set_intersects(const struct chunk_set *set, const struct provenance *chunks);

/* Whether the two have the same chunks, however these are divided into ranges. */
bool chunk_set_are_equal(const struct provenance *left, const struct provenance *right);
