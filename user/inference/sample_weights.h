/* Converts summed periods to the weights of the inference, which takes them for Poisson counts. Where periods differ,
 * as after --half-life, the weights of a binary add up to Kish's effective sample size, sum(p)^2 / sum(p^2). */
#pragma once

#include "inference/execution_counts.h"

struct sample_weights {
    double unit_period;  /* The period that has weight 1: sum(p^2) / sum(p). */
    double mean_period;  /* At most `unit_period`. */
    double mixing_ratio; /* The factor, at least 1, by which summing periods within rows hides their variance. */
};

/* For the samples of `event` whose innermost location is in the binary of `input`, or else for all of `event`. */
struct sample_weights sample_weights_compute(const struct inference_input *input, uint32_t event);
