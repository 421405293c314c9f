/* Infers the basic block and edge counts of one function, as the maximum-likelihood circulation on its CFG. As in
 * profi, each block is split into two nodes joined by an arc, so that blocks and edges both carry observations. */
#pragma once

#include "inference/trace_rates.h"

/* The inputs that all functions of a binary share. */
struct inference_model {
    const struct observed_counts *observed;
    enum sample_model sampling;
    struct trace_rates traces;
};

/* Arc N is basic block N, and arc `first_edge_arc` + N is CFG edge N. */
struct function_inference {
    uint32_t function; /* The index in `observed->functions`. */
    uint32_t first_edge_arc;
    struct circulation circulation;
    struct circulation_observation *messages; /* For each arc, the sum of the call-count messages. */
};

/* Builds the flow network of `function`, and solves it without messages. */
void function_inference_init(struct function_inference *inference, const struct inference_model *model,
                             uint32_t function);
void function_inference_deinit(struct function_inference *inference);

/* Solves again with the current `messages`, using the previous counts to detect stalls. */
void function_inference_solve(struct function_inference *inference, const struct inference_model *model);

static inline uint32_t function_inference_get_entry_arc(const struct function_inference *inference)
{
    return inference->first_edge_arc + CFG_ENTRY_EDGE;
}

static inline double function_inference_get_count(const struct function_inference *inference, uint32_t arc)
{
    return inference->circulation.arcs[arc].flow;
}

/* Returns the posterior of `arc`, as the single observation that has the inferred count and variance. */
struct circulation_observation function_inference_get_posterior(const struct function_inference *inference,
                                                                uint32_t arc);
