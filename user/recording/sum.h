/* The one rule for adding recordings. It serves `merge`, `--append`, directories of intervals, and the chunks
 * of one file: weights are added where all keys are equal, labels included; events keep the order of arrival; and
 * an event that is weighted in two units is refused. Where only some parts sampled `branches` beside their first
 * event, the samples of the others get `is_unpaired`. Only the busiest threads keep their IDs: see thread_ids_limit().
 */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

/* The counter of each event's votes: its samples in the merged recordings where it is the counting event. A counter
 * survives in a sum that is merged again. */
#define RECORDING_VOTES_PREFIX "counted_from."

struct recording_sum {
    struct recording *recording;
    /* Bounds the memory. Once the sum has more stack rows than this, stacks keep only their innermost frames,
     * which is enough for execution counts. Sample rows lose their thread IDs before they exceed it. 0 for no limit. */
    size_t stack_limit;
    uint32_t depth;           /* The frames that stacks keep; 0 while they are complete. */
    bool omits_thread_ids;    /* Because of `stack_limit`. */
    size_t limited_row_count; /* The sample rows after the last thread_ids_limit(). */
};

/* Fails if `part` weights an event of `sum` in another unit. */
struct error *recording_sum_check_units(const struct recording *sum, const struct recording *part);
/* Leaves `part` valid only for recording_deinit(). After a failure, both recordings are unchanged. */
struct error *recording_sum_add(struct recording_sum *sum, struct recording *part);
/* Call it after the last part. Fails if the sum exceeds a limit of limits.h. */
struct error *recording_sum_finish(struct recording_sum *sum);
