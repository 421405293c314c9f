#include "callgraph/stack_ends.h"

#include <math.h>

#include "sampler_types.h"

enum {
    MAX_TRUNCATED_PERCENT = 5
};

/* Maps a sample's `end` to the hint shown if it is the main cause. The last entry matches all other values. */
static const struct truncation_cause {
    const char *end, *hint;
} causes[] = {
    {"depth", "record with -g for Children and complete call trees"},
    {"leaf_only", "the sampler could not unwind the others, so Children is unknown"},
    {"list", "an imported list holds no complete stacks, so there are no Children"},
    {"no_unwind_rule", "others end in code without unwind information, so Children is unknown"},
    {"table_not_loaded", "others were sampled before an unwind table was loaded, so Children is unknown"},
    {"table_memory_full", "raise --table-memory for Children and complete call trees"},
    {NULL, "the others are truncated, so Children is unknown"},
};

static size_t find_cause(const char *end, uint32_t depth)
{
    /* -g does not help a stack that has the maximum depth already. */
    if (depth >= DEPTH_LIMIT)
        return ARRAY_SIZE(causes) - 1;
    size_t index = 0;
    while (causes[index].end && strcmp(causes[index].end, end) != 0)
        index++;
    return index;
}

struct stack_ends stack_ends_count(const struct sample_selection *selection)
{
    const struct recording *recording = selection->recording;
    AUTO_FREE uint32_t *depths = xcalloc(recording->stacks.count, sizeof(*depths));
    for (uint32_t i = 0; i < recording->stacks.count; i++) {
        uint32_t caller = recording_get_stack(recording, i)->caller;
        depths[i] = caller == RECORDING_NONE ? 1 : depths[caller] + 1;
    }
    struct stack_ends ends = {0};
    uint64_t periods[ARRAY_SIZE(causes)] = {0};
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        if (sample->stack == RECORDING_NONE || !selection_has_sample(selection, sample))
            continue;
        weight_add(&ends.all, sample->weight);
        const char *end = recording_get_string(recording, sample->end);
        if (!selection_is_truncated(selection, sample))
            weight_add(&ends.complete, sample->weight);
        else
            periods[find_cause(end, depths[sample->stack])] += sample->weight.period;
    }
    size_t main_cause = 0;
    for (size_t i = 1; i < ARRAY_SIZE(causes); i++)
        if (periods[i] > periods[main_cause])
            main_cause = i;
    ends.truncation_hint = causes[main_cause].hint;
    return ends;
}

bool stack_ends_are_complete(const struct stack_ends *ends)
{
    struct weight truncated = {.period = ends->all.period - ends->complete.period};
    return weight_get_share(truncated, ends->all) <= MAX_TRUNCATED_PERCENT;
}

char *stack_ends_describe(const struct stack_ends *ends)
{
    if (!ends->all.count)
        return xstrdup("No sample has a user stack.");
    /* Rounded down, so that 100% means all. */
    double share =
        ends->complete.count == ends->all.count ? 100 : floor(10 * weight_get_share(ends->complete, ends->all)) / 10;
    if (stack_ends_are_complete(ends))
        return string_format("%.1f%% of stacks reached the root.", share);
    return string_format("%.1f%% of stacks reached the root; %s.", share, ends->truncation_hint);
}
