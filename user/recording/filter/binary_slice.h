/* Reduces a recording to the rows that concern one binary, so that analyzing every binary reads each row a few times,
 * and not once for each binary. */
#pragma once

#include "recording/recording.h"

struct row_indexes {
    uint32_t *items; /* Ascending. */
    size_t count, capacity;
};

struct binary_rows {
    struct row_indexes locations;
    struct row_indexes samples; /* Those with any frame in the binary. */
    struct row_indexes ranges;
};

struct binary_row_index {
    struct binary_rows *items; /* By binary index. */
    size_t count;
};

/* Lists only the locations. */
void binary_row_index_init(struct binary_row_index *index, const struct recording *recording);
/* Lists the samples and ranges too, which slices need. */
void binary_row_index_add_samples(struct binary_row_index *index, const struct recording *recording);
void binary_row_index_deinit(struct binary_row_index *index);

/* A read-only view of a recording. It has at least the samples and ranges of one binary, in their original order. Only
 * the indexes of samples, ranges and stacks may differ, and those tables support no lookups by key. */
struct binary_slice {
    struct recording recording;
    struct hash_table samples, stacks, ranges; /* The tables that the view owns. */
};

/* `recording` must outlive `slice`. If `rows` is NULL, the view is of all rows. */
void binary_slice_init(struct binary_slice *slice, const struct recording *recording, const struct binary_rows *rows);
void binary_slice_deinit(struct binary_slice *slice);
