/* Profile inference for one binary. Like LLVM's profi, it turns noisy samples into counts that conserve flow. Where
 * profi minimizes a piecewise linear cost of changing the counts, this maximizes a Poisson likelihood, which also
 * gives each count a variance. The stages:
 *   1. observed_counts: attribute samples, stacks and branch traces to the CFGs.
 *   2. sample_model, trace_rates: express them as (events, sampling rate) observations of blocks and edges.
 *   3. function_inference, circulation: solve each function separately.
 *   4. call_constraints: exchange messages between callers and callees, and repeat stage 3.
 * With a paired branch counter, branch_model then relates its samples to the result, and stages 2 to 4 run again. */
#pragma once

#include "inference/function_inference.h"

struct inferred_call {
    uint32_t caller;
    uint32_t arc;                           /* The caller's arc that counts the call instruction. */
    double share;                           /* The share of that arc's count that goes to this callee. */
    struct circulation_observation message; /* The callee's message to `arc`. */
};

struct program_inference {
    struct inference_model model;
    ARRAY(struct function_inference) functions; /* Parallel to `observed->functions`. */
    ARRAY(struct inferred_call) calls;          /* Parallel to `observed->calls`. */
    double detection_threshold;                 /* Code with a lower count is unlikely to be observed. */
};

/* Runs stages 2 to 4. Adds direct calls and frequent callees to `observed`, which must outlive `inference`. */
void program_inference_init(struct program_inference *inference, struct observed_counts *observed,
                            enum sample_model sampling);
void program_inference_deinit(struct program_inference *inference);

static inline double program_inference_get_entry_count(const struct program_inference *inference, uint32_t function)
{
    const struct function_inference *callee = &inference->functions.items[function];
    return function_inference_get_count(callee, function_inference_get_entry_arc(callee));
}

static inline double program_inference_get_call_count(const struct program_inference *inference, uint32_t call)
{
    const struct inferred_call *site = &inference->calls.items[call];
    return site->share * function_inference_get_count(&inference->functions.items[site->caller], site->arc);
}
