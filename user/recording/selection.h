/* Sample filters: selects the samples of a recording by event, binary, stack, command, cgroup, label set, process and
 * thread. */
#pragma once

#include "recording/kernel/kernel_frames.h"

/* A filter that is NULL keeps all. */
struct sample_selection {
    const struct recording *recording;
    uint32_t event;
    const bool *binaries;   /* For each binary, whether to keep the samples whose leaf it has. */
    const bool *commands;   /* For each string, whether to keep the samples with that command. */
    const bool *cgroups;    /* The same for cgroups. */
    bool kernel;            /* Whether to keep those for which sample_is_in_kernel() holds, when `binaries` is set. */
    const bool *label_sets; /* The same as `commands`, for the names of label sets. */
    const bool *stacks;     /* For each stack, whether to keep its samples. Samples without a stack are left out. */
    const struct hash_table *pids, *tids; /* The uint32_t IDs to keep. */
};

/* Whether the sample is attributed to the synthetic leaf "[kernel]", and not to its innermost location. False for a
 * sample with kernel frames. */
static inline bool sample_is_in_kernel(const struct recording_sample *sample)
{
    return sample->in_kernel || sample->stack == RECORDING_NONE;
}

bool selection_has_sample(const struct sample_selection *selection, const struct recording_sample *sample);

/* Address ranges have no stack, command, process or thread, so those filters do not apply. */
bool selection_has_range(const struct sample_selection *selection, const struct recording_range *range);

/* For each stack, whether it has a frame in `binary`. The caller frees the array. */
bool *selection_find_stacks_through(const struct recording *recording, uint32_t binary);

/* Whether an excluded command, process or thread executed code of `binary`, whose ranges may then be from it. */
bool selection_has_ambiguous_ranges(const struct sample_selection *selection, uint32_t binary);

/* Whether the sample has a stack that did not reach its root. */
bool selection_is_truncated(const struct sample_selection *selection, const struct recording_sample *sample);

struct weight selection_sum_weights(const struct sample_selection *selection);

/* The greatest common divisor of the selected samples' periods, which is the period if all have the same.
 * It is 0 if all periods are. */
uint64_t selection_find_period_unit(const struct sample_selection *selection);

/* The selected samples whose leaf is in each binary. The caller frees the array. */
struct weight *selection_sum_by_binary(const struct sample_selection *selection);

/* In percent, by period. */
static inline double weight_get_share(struct weight part, struct weight total)
{
    return total.period ? 100.0 * part.period / total.period : 0;
}
