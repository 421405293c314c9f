/* Fits the samples of a branch counter to the counts that were inferred without them: how far they skid, how many there
 * are for each execution, and whether they agree with the traces. They have no bias toward slow code. */
#pragma once

#include "inference/program_inference.h"

struct branch_model {
    enum branch_sample_use use;
    /* Corrects the binary's counts for its speed, so that those of all binaries are proportional to executions. */
    double speed_factor;
};

/* Adds the branch samples of `input` to `observed`, from which `inference` was computed, and sets their rates. Unless
 * `use` is BRANCH_SAMPLES_USED, removes them again. */
struct branch_model branch_model_fit(struct observed_counts *observed, const struct program_inference *inference,
                                     const struct inference_input *input);

/* Returns the branches that the counter saw in all binaries for each unit of `event`, or 0 without a counter. */
double branch_model_measure_mean_rate(const struct recording *recording, uint32_t event);
