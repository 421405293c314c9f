/* A sequence of items that are described by their features: the lines of a function or of a file, or the
 * discriminators of a line. */
#pragma once

#include "pgo/alignment/feature.h"
#include "util/container/array.h"

struct sequence_item {
    uint32_t position; /* A line offset, line number or discriminator. */
    uint32_t hash;     /* Of the features that come from the binary. */
    uint32_t text;     /* Its FEATURE_KIND_TEXT feature, or 0. */
    uint32_t feature_count;
    const uint32_t *features;        /* Sorted and distinct. */
    float code_weight, token_weight; /* The summed weights of the features from the binary, and of the tokens. */
};

/* By ascending position. A sequence that was not built by sequence_add_feature() borrows its items' features. */
struct sequence {
    struct sequence_item *items;
    size_t count, capacity;
    ARRAY(uint32_t) features;
    bool has_probes; /* The positions are the indexes of pseudo-probes. */
};

/* `position` must not be below that of the previous call. */
void sequence_add_feature(struct sequence *sequence, uint32_t position, uint32_t feature);
/* Call it after the last feature. */
void sequence_finish(struct sequence *sequence);
void sequence_deinit(struct sequence *sequence);

/* Returns the index of the item at `position`, or SEQUENCE_NONE. */
#define SEQUENCE_NONE UINT32_MAX
uint32_t sequence_find(const struct sequence *sequence, uint32_t position);

struct sequence_comparison {
    float similarity; /* From 0 to 1. */
    float score;      /* Positive if the items are more likely the same source code than not. At most about 6. */
};

struct sequence_comparison sequence_compare_items(const struct sequence_item *left, const struct sequence_item *right);

/* An inverted index from the distinctive features of items to IDs. A zeroed index is empty. */
struct sequence_postings {
    uint64_t *items;
    size_t count, capacity;
};

struct sequence_ids {
    uint32_t *items;
    size_t count, capacity;
};

void sequence_postings_add(struct sequence_postings *postings, const struct sequence_item *item, uint32_t id);
void sequence_postings_finish(struct sequence_postings *postings);

/* Appends to `ids` those that share a feature with `item`, ignoring features that more than `max_frequency` have. */
void sequence_postings_find(const struct sequence_postings *postings, const struct sequence_item *item,
                            size_t max_frequency, struct sequence_ids *ids);
