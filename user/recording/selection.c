#include "recording/selection.h"

#include <sys/param.h>

static bool passes_filter(const bool *filter, uint32_t index)
{
    return !filter || filter[index];
}

static bool passes_id_filter(const struct hash_table *ids, uint32_t id)
{
    return !ids || hash_table_find(ids, &id) != HASH_TABLE_NONE;
}

/* The filters on the members that samples and ranges share. */
static bool passes_scope_filters(const struct sample_selection *selection, uint32_t event, uint32_t cgroup,
                                 uint32_t labels)
{
    return event == selection->event && passes_filter(selection->cgroups, cgroup) &&
           passes_filter(selection->label_sets, labels);
}

static bool passes_task_filters(const struct sample_selection *selection, const struct recording_sample *sample)
{
    return passes_filter(selection->commands, sample->command) && passes_id_filter(selection->pids, sample->pid) &&
           passes_id_filter(selection->tids, sample->tid);
}

bool selection_has_sample(const struct sample_selection *selection, const struct recording_sample *sample)
{
    if (!passes_scope_filters(selection, sample->event, sample->cgroup, sample->labels) ||
        !passes_task_filters(selection, sample))
        return false;
    if (selection->stacks && (sample->stack == RECORDING_NONE || !selection->stacks[sample->stack]))
        return false;
    if (!selection->binaries)
        return true;
    return sample_is_in_kernel(sample) ? selection->kernel
                                       : selection->binaries[recording_get_leaf(selection->recording, sample)->binary];
}

bool selection_has_range(const struct sample_selection *selection, const struct recording_range *range)
{
    return passes_scope_filters(selection, range->event, range->cgroup, range->labels) &&
           passes_filter(selection->binaries, range->binary);
}

bool *selection_find_stacks_through(const struct recording *recording, uint32_t binary)
{
    bool *has_binary = xcalloc(recording->stacks.count, sizeof(*has_binary));
    for (uint32_t i = 0; i < recording->stacks.count; i++) {
        const struct recording_stack *stack = recording_get_stack(recording, i);
        has_binary[i] = recording_get_location(recording, stack->location)->binary == binary ||
                        (stack->caller != RECORDING_NONE && has_binary[stack->caller]);
    }
    return has_binary;
}

bool selection_has_ambiguous_ranges(const struct sample_selection *selection, uint32_t binary)
{
    if (!selection->commands && !selection->pids && !selection->tids)
        return false;
    AUTO_FREE bool *has_binary = selection_find_stacks_through(selection->recording, binary);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, selection->recording->samples)
        if (sample->stack != RECORDING_NONE && has_binary[sample->stack] &&
            passes_scope_filters(selection, sample->event, sample->cgroup, sample->labels) &&
            !passes_task_filters(selection, sample))
            return true;
    return false;
}

bool selection_is_truncated(const struct sample_selection *selection, const struct recording_sample *sample)
{
    return sample->stack != RECORDING_NONE &&
           strcmp(recording_get_string(selection->recording, sample->end), "complete") != 0;
}

struct weight selection_sum_weights(const struct sample_selection *selection)
{
    struct weight total = {0};
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, selection->recording->samples)
        if (selection_has_sample(selection, sample))
            weight_add(&total, sample->weight);
    return total;
}

/* An entry holds only the sum of its samples' periods. The smallest mean stands for the smallest period. */
uint64_t selection_find_period_unit(const struct sample_selection *selection)
{
    uint64_t unit = 0, min_mean_period = UINT64_MAX;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, selection->recording->samples) {
        if (!sample->weight.count || !selection_has_sample(selection, sample))
            continue;
        unit = compute_gcd(sample->weight.period, unit);
        min_mean_period = MIN(min_mean_period, sample->weight.period / sample->weight.count);
    }
    return unit ? compute_gcd(unit, min_mean_period) : 0;
}

struct weight *selection_sum_by_binary(const struct sample_selection *selection)
{
    struct weight *weights = xcalloc(selection->recording->binaries.count, sizeof(*weights));
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, selection->recording->samples)
        if (!sample_is_in_kernel(sample) && selection_has_sample(selection, sample))
            weight_add(&weights[recording_get_leaf(selection->recording, sample)->binary], sample->weight);
    return weights;
}
