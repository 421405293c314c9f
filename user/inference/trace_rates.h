/* Estimates the sampling rate of branch traces in each basic block. Traces start where time is spent and stop at
 * unknown values, so the rate varies widely between blocks, but branch probabilities are unbiased. The samples,
 * without stalls, are therefore propagated along the traced branch probabilities and calls for a few hundred
 * instructions, which gives a smoothed count. A block's rate is its traced executions divided by that count.
 *
 * Hardware records end where time is spent, so for them the same holds on the reversed CFG. */
#pragma once

#include "inference/sample_model.h"

struct trace_rates {
    double mean_rate; /* Over the whole binary; 0 without traces. */
    size_t function_count;
    size_t *first_block;                    /* For each function, its first index in `blocks`. */
    struct circulation_observation *blocks; /* The traced executions and the rate of each block. */
};

void trace_rates_init(struct trace_rates *rates, const struct observed_counts *observed, enum sample_model sampling);
void trace_rates_deinit(struct trace_rates *rates);

/* Returns the trace observation of `block`. An untraced block, or a `function` added later, gets the mean rate. */
struct circulation_observation trace_rates_get(const struct trace_rates *rates, uint32_t function, uint32_t block);
