/* Derives the count of each source location of one function from the counts of its instructions.
 *
 * Optimizations hoist instructions out of their block and keep their line, which would make a cold branch as hot as
 * its condition. They also duplicate blocks, whose copies then share the executions. So where a location has anchors,
 * which stay in their block, only they count, and their copies are added. Anchors are calls, branches and GCC's
 * statement markers. Any other location gets the largest count among its instructions. */
#pragma once

#include "inference/execution_counts.h"
#include "pgo/source_counts.h"

/* The instructions of one location that have the same discriminator. */
struct location_record {
    uint32_t instance;
    struct source_location location;
    uint32_t callee;      /* As in struct source_record. */
    uint32_t copy_id;     /* Decoded from the discriminator, */
    uint32_t duplication; /* as is the factor by which a loop was unrolled or vectorized. */

    double count;            /* The estimate without anchors. */
    double call_count;       /* The sum over the calls, or the estimate from the statement markers. */
    double branch_count;     /* The sum over the branches. */
    uint64_t last_statement; /* 1 + the address of the block of the last statement marker. */
    bool is_anchored;
};

static inline struct hash_table location_records_create(void)
{
    return HASH_TABLE_OF(struct location_record, count);
}

/* `record_indexes` has for each instruction of `function` its entry in `records`, or HASH_TABLE_NONE to skip it. */
void location_records_add_anchors(struct hash_table *records, const struct function_counts *function,
                                  const uint32_t *record_indexes);

/* Adds a statement marker of the basic block at `block_address`. */
void location_record_add_statement(struct location_record *record, uint64_t block_address, double count,
                                   const struct profile_dialect *dialect);

/* Moves the counts of `records` to `result`. */
void location_records_flush(struct hash_table *records, struct source_counts *result);
