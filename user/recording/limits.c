#include "recording/limits.h"

/* For a table whose rows begin with the index of their parent. */
static bool exceeds_depth(const struct hash_table *rows, uint32_t limit)
{
    _Static_assert(!offsetof(struct recording_stack, caller) && !offsetof(struct recording_frame, outer),
                   "the parent comes first");
    AUTO_FREE uint32_t *depths = xcalloc(rows->count, sizeof(*depths));
    for (uint32_t row = 0; row < rows->count; row++) {
        uint32_t parent = *(const uint32_t *)hash_table_at(rows, row);
        depths[row] = parent == RECORDING_NONE ? 1 : depths[parent] + 1;
        if (depths[row] > limit)
            return true;
    }
    return false;
}

static struct error *check_totals(const struct recording *recording)
{
    AUTO_FREE uint64_t *periods = xcalloc(recording->events.count, sizeof(*periods));
    uint64_t count = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        count = saturating_add(count, sample->weight.count);
        periods[sample->event] = saturating_add(periods[sample->event], sample->weight.period);
        if (count > RECORDING_TOTAL_LIMIT || periods[sample->event] > RECORDING_TOTAL_LIMIT)
            return error_create(
                "the recording's samples of %s add up to more than the limit of 2^63 - 1; add fewer together",
                recording_get_event_name(recording, sample->event));
    }
    return NULL;
}

struct error *recording_check_limits(const struct recording *recording)
{
    if (exceeds_depth(&recording->stacks, RECORDING_DEPTH_LIMIT))
        return error_create("the recording has a stack deeper than the limit of %d frames", RECORDING_DEPTH_LIMIT);
    if (exceeds_depth(&recording->frames, RECORDING_INLINE_LIMIT))
        return error_create("the recording has an inline stack deeper than the limit of %d frames",
                            RECORDING_INLINE_LIMIT);
    return check_totals(recording);
}
