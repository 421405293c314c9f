/* Converts the samples of a basic block to a Poisson observation of its execution count. This defines the unit of
 * all counts: at a count of 1, an instruction that does not stall is expected to get one sample. */
#pragma once

#include "inference/circulation.h"
#include "inference/observed_counts.h"

/* How the sampled event distributes samples over instructions. */
enum sample_model {
    SAMPLING_BY_COST,        /* On every instruction, in proportion to its latency. */
    SAMPLING_ON_BRANCHES,    /* Equally on every branch. */
    SAMPLING_AFTER_BRANCHES, /* Equally, but with a skid of a few instructions. */
    SAMPLING_PAIRED,         /* By cost, and beside it by a branch counter; see branch_model.h. */
    SAMPLING_IGNORED,        /* Unbiased branch records give the counts; their samples would only add skid. */
};

enum sample_model sample_model_choose(const struct observed_counts *observed);

/* Returns the observation of `block`. `estimate` is its current count, or INFINITY if unknown; samples far in excess
 * of `estimate` are discarded as stalls. */
struct circulation_observation sample_model_observe(enum sample_model sampling,
                                                    const struct observed_function *function, uint32_t block,
                                                    double estimate);

/* Returns the observation of `block` by the paired branch counter. */
struct circulation_observation sample_model_observe_branches(const struct observed_function *function, uint32_t block);
