#include "inference/records/mispredictions.h"

#include <math.h>

struct recorded_branch {
    uint64_t from, to;

    double period, mispredicted_period;
};

void mispredictions_init(struct mispredictions *mispredictions, const struct inference_input *input)
{
    mispredictions->branches = HASH_TABLE_OF(struct recorded_branch, period);
    HASH_TABLE_FOR_EACH (struct recording_range, range, input->recording->ranges) {
        if (!range->is_branch_record || range->event != input->event || range->binary != input->binary ||
            range->target_binary != input->binary)
            continue;
        struct recorded_branch *branch =
            hash_table_upsert(&mispredictions->branches, &(struct recorded_branch){range->last, .to = range->target});
        branch->period += range->weight.period;
        branch->mispredicted_period += fmin(range->mispredicted_period, range->weight.period);
    }
}

void mispredictions_deinit(struct mispredictions *mispredictions)
{
    hash_table_deinit(&mispredictions->branches);
}

double mispredictions_get_rate(const struct mispredictions *mispredictions, uint64_t from, uint64_t to)
{
    uint32_t index = hash_table_find(&mispredictions->branches, &(struct recorded_branch){from, .to = to});
    if (index == HASH_TABLE_NONE)
        return 0;
    const struct recorded_branch *branch = hash_table_at(&mispredictions->branches, index);
    return branch->period ? branch->mispredicted_period / branch->period : 0;
}
