/* The fallback for architectures without an instruction decoder: the count of an address is its sample weight. */
#pragma once

#include "inference/execution_counts.h"

/* Fills `counts`, which must be zeroed. Addresses without samples are omitted; compilers read them as unknown. */
void raw_counts_init(struct execution_counts *counts, const struct inference_input *input);
