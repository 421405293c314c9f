/* The misprediction rate of each taken branch of one binary, from the flags of hardware branch records. */
#pragma once

#include "inference/execution_counts.h"

struct mispredictions {
    struct hash_table branches;
};

void mispredictions_init(struct mispredictions *mispredictions, const struct inference_input *input);
void mispredictions_deinit(struct mispredictions *mispredictions);

/* Returns the share, from 0 to 1, of the branches from address `from` to address `to` that were mispredicted. */
double mispredictions_get_rate(const struct mispredictions *mispredictions, uint64_t from, uint64_t to);
