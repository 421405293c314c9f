#include "inference/sample_model.h"

#include <math.h>
#include <sys/param.h>

/* An instruction's samples beyond STALL_FACTOR x count + STALL_SLACK are attributed to stalls. Instructions that
 * retire in the same cycle give all their samples to one of them, so up to RETIRE_WIDTH pool their allowance. */
#define STALL_FACTOR 1.5
#define STALL_SLACK 3.0
#define RETIRE_WIDTH 4

/* Beside a branch counter, samples by cost matter only where it saw little. More of them do not reduce their bias, so
 * their weight falls with their number in a block. */
#define PAIRED_COST_WEIGHT 0.2
#define PAIRED_COST_HALF_WEIGHT_SAMPLES 3.0

/* A masked instruction is no evidence, but each cycle of the CFG needs a positive rate. So it weakly confirms the
 * current estimate. */
#define MASKED_WEIGHT 0.02

#define BIASED_WEIGHT 0.2
#define PRECISE_SHARE 0.9 /* With this share of samples on branches, skid is negligible. */

enum sample_model sample_model_choose(const struct observed_counts *observed)
{
    if (observed->trace_position == TRACES_UNIFORM)
        return SAMPLING_IGNORED;
    if (observed->event != EVENT_BRANCHES)
        return SAMPLING_BY_COST;
    double samples = 0, on_branches = 0;
    ARRAY_FOR_EACH (function, observed->functions) {
        samples += function->samples;
        for (size_t i = 0; i < function->cfg.instructions.count; i++)
            if (instruction_is_branch(&function->cfg.instructions.items[i]))
                on_branches += function->instructions[i].samples;
    }
    return on_branches >= PRECISE_SHARE * samples ? SAMPLING_ON_BRANCHES : SAMPLING_AFTER_BRANCHES;
}

/* An interrupt waits for the oldest instruction to retire, and reports the next one. Samples therefore accumulate
 * after loads, and on the second instruction after a mispredicted branch. `position` is the index in the block. */
static bool is_oversampled(const struct instruction *instruction, uint32_t position)
{
    return position == 1 || (position > 0 && instruction[-1].may_stall);
}

static struct circulation_observation observe_costs(const struct observed_function *function, struct cfg_block block,
                                                    double estimate)
{
    struct circulation_observation observation = {0};
    double allowance = 0, max_allowance = RETIRE_WIDTH * STALL_FACTOR * estimate;
    for (uint32_t position = 0; position < block.count; position++) {
        uint32_t index = block.first + position;
        double weight = is_oversampled(&function->cfg.instructions.items[index], position) ? BIASED_WEIGHT : 1;
        if (function->instructions[index].is_masked) {
            observation.events += isinf(estimate) ? 0 : MASKED_WEIGHT * estimate;
            observation.rate += MASKED_WEIGHT;
            continue;
        }
        double samples = function->instructions[index].samples;
        allowance = MIN(allowance + STALL_FACTOR * estimate, max_allowance);
        if (samples) {
            samples = fmin(samples, allowance + STALL_SLACK);
            allowance = fmax(allowance - samples, 0);
        }
        observation.events += weight * samples;
        observation.rate += weight;
    }
    return observation;
}

struct circulation_observation sample_model_observe_branches(const struct observed_function *function, uint32_t block)
{
    struct cfg_block range = function->cfg.blocks.items[block];
    struct circulation_observation observation = {0};
    for (uint32_t i = range.first; i < range.first + range.count; i++) {
        observation.events += function->instructions[i].branch_samples;
        observation.rate += function->instructions[i].branch_rate;
    }
    return observation;
}

static struct circulation_observation observe_both_events(const struct observed_function *function, uint32_t block,
                                                          double estimate)
{
    struct circulation_observation costs = observe_costs(function, function->cfg.blocks.items[block], estimate);
    struct circulation_observation branches = sample_model_observe_branches(function, block);
    double expected_samples = isinf(estimate) ? costs.events : estimate * costs.rate;
    double weight = PAIRED_COST_WEIGHT / (1 + expected_samples / PAIRED_COST_HALF_WEIGHT_SAMPLES);
    return (struct circulation_observation){weight * costs.events + branches.events,
                                            weight * costs.rate + branches.rate};
}

struct circulation_observation sample_model_observe(enum sample_model sampling,
                                                    const struct observed_function *function, uint32_t block,
                                                    double estimate)
{
    struct cfg_block range = function->cfg.blocks.items[block];
    if (sampling == SAMPLING_IGNORED)
        return (struct circulation_observation){0};
    if (sampling == SAMPLING_BY_COST)
        return observe_costs(function, range, estimate);
    if (sampling == SAMPLING_PAIRED)
        return observe_both_events(function, block, estimate);
    struct circulation_observation observation = {0};
    for (uint32_t i = range.first; i < range.first + range.count; i++) {
        const struct instruction *instruction = &function->cfg.instructions.items[i];
        observation.events += function->instructions[i].samples;
        if (sampling == SAMPLING_ON_BRANCHES)
            observation.rate += instruction_is_branch(instruction);
        else
            observation.rate += i == range.first || instruction_is_branch(instruction - 1);
    }
    return observation;
}
