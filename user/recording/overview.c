#include "recording/overview.h"

#include "recording/selection.h"

static int compare_shares(const void *left_share, const void *right_share)
{
    const struct overview_binary *left = left_share, *right = right_share;
    return COMPARE(right->weight.period, left->weight.period) ?: COMPARE(left->binary, right->binary);
}

void overview_init(struct overview *overview, const struct recording *recording)
{
    uint32_t event = recording_get_counting_event(recording);
    *overview = (struct overview){.event = event == RECORDING_NONE ? 0 : event,
                                  .lost = recording_sum_counters(recording, "lost.")};
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        overview->counted += sample->weight.count;
        if (sample->event != overview->event)
            continue;
        weight_add(&overview->total, sample->weight);
        if (sample_is_in_kernel(sample))
            weight_add(&overview->kernel, sample->weight);
    }
    AUTO_FREE struct weight *weights =
        selection_sum_by_binary(&(struct sample_selection){recording, .event = overview->event});
    for (uint32_t binary = 0; binary < recording->binaries.count; binary++)
        ARRAY_PUSH(overview->binaries, (struct overview_binary){binary, weights[binary]});
    ARRAY_SORT(overview->binaries, compare_shares);
}

void overview_deinit(struct overview *overview)
{
    free(overview->binaries.items);
}
