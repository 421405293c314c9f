/* Infers the samples of one binary that have hardware branch records apart from the others, and adds the counts. */
#pragma once

#include "inference/execution_counts.h"

/* Fills the empty `counts` from `input->subset`. For SUBSET_WITH_RECORDS, it adds no function unless the records are
 * usable. */
typedef struct error *subset_counts_inference(struct execution_counts *counts, const struct inference_input *input);

/* Fills the empty `counts`. Without usable records, all samples are inferred together. */
struct error *subset_counts_infer(struct execution_counts *counts, const struct inference_input *input,
                                  subset_counts_inference *infer);
