/* Observed counts: the samples, stacks and branch traces of one binary, attributed to the CFGs of its functions.
 * Weights are summed periods divided by a unit period (see sample_weights.h), so one sample or traced execution weighs
 * about 1. */
#pragma once

#include "binary/cfg/cfg.h"
#include "inference/records/range_check.h"
#include "inference/sample_weights.h"

#define OBSERVED_NONE UINT32_MAX

struct observed_instruction {
    double samples;
    double traced;           /* Traced executions. */
    double traced_half;      /* The part of `traced` from a random half of the samples. */
    double traced_continued; /* The part that continued to the next instruction, or into a callee. */
    float unpaired_samples;  /* The part of `samples` from hosts without a branch counter. */
    float branch_samples;    /* Of the paired event. */
    float branch_rate;       /* The expected `branch_samples` at a count of 1; see branch_model.h. */
    bool is_masked;          /* The sampling interrupt does not observe it; see interrupt_mask.h. */
};

struct observed_function {
    const struct symbol *symbol;
    struct cfg cfg;
    struct observed_instruction *instructions;
    double *traced_edges;   /* For each CFG edge. */
    double *traced_inflows; /* For each block, the sum of its incoming edges; only for TRACES_BEFORE_SAMPLES. */
    uint32_t first_call;    /* Heads the list of its `calls`, which OBSERVED_NONE ends. */
    double samples, traced, branch_samples; /* Summed over the instructions. */
    /* Samples in the function or its callees, and those of them whose caller is no known call instruction. */
    double inclusive_samples, unknown_caller_samples;
    bool has_masked_caller;
};

/* One target of one call or tail call. */
struct observed_call {
    uint32_t caller, instruction;
    uint32_t callee; /* OBSERVED_NONE unless the target is a function of this binary. */

    uint32_t next_call;       /* The next call of `caller`. The hash key ends before this member. */
    double inclusive_samples; /* These measure time, not the number of calls. */
    double traced;
};

/* One target of an indirect jump within a function. */
struct observed_jump {
    uint32_t function, from, to; /* `from` and `to` are basic blocks. */

    float traced;
};

/* Where the address ranges lie, which decides their bias. */
enum trace_position {
    TRACES_AFTER_SAMPLES,  /* Run-ahead. The choice of a block's successor is unbiased. */
    TRACES_BEFORE_SAMPLES, /* Hardware records. The choice of a block's predecessor is unbiased. */
    TRACES_UNIFORM,        /* Hardware records at every Nth taken branch, which cover all code equally. */
};

struct observed_counts {
    struct cfg_source source;
    struct patched_text kernel; /* What `source.kernel` points to, if it is set. */
    enum event_kind event;
    struct sample_weights weights;
    enum trace_position trace_position;
    double uniform_trace_rate; /* For TRACES_UNIFORM, the traced executions at a count of 1. */
    struct range_check range_check;
    ARRAY(struct observed_function) functions;
    struct hash_table calls, jumps;
    struct hash_table located_addresses; /* Caches the instruction at each address. */
    uint32_t *function_of_symbol;
    const struct symbol *too_large; /* An executed function that exceeds FUNCTION_MEBIBYTES_LIMIT, or NULL. */
};

/* observed_counts_deinit() also accepts a zeroed struct, and one whose initialization failed. */
struct error *observed_counts_init(struct observed_counts *observed, const struct inference_input *input);
void observed_counts_deinit(struct observed_counts *observed);

/* Adds the paired samples of all EVENT_BRANCHES events as `branch_samples`, and returns their total weight. */
double observed_counts_add_branch_samples(struct observed_counts *observed, const struct inference_input *input,
                                          double unit_period);

/* Returns the index of the function of `symbol`, or OBSERVED_NONE if the binary has no code for it. A cold part or
 * PLT stub resolves to its function. A new function is decoded and appended, which may reallocate `functions`. */
uint32_t observed_counts_add_function(struct observed_counts *observed, const struct symbol *symbol);

/* Returns the function of this binary that `instruction` of `function` calls or tail-calls directly, or NULL. */
const struct symbol *observed_counts_find_direct_callee(const struct observed_counts *observed, uint32_t function,
                                                        uint32_t instruction);

/* Adds every direct call between two functions of `observed`. */
void observed_counts_add_direct_calls(struct observed_counts *observed);

/* Returns the sum of the traced counts of the outgoing edges of `block`. */
double observed_counts_sum_out_edges(const struct observed_function *function, uint32_t block);

/* Returns the same for the edges whose choice is unbiased: the incoming ones for TRACES_BEFORE_SAMPLES. */
static inline double observed_counts_sum_unbiased_edges(const struct observed_function *function, uint32_t block)
{
    return function->traced_inflows ? function->traced_inflows[block] : observed_counts_sum_out_edges(function, block);
}

static inline const struct instruction *observed_counts_get_instruction(const struct observed_counts *observed,
                                                                        uint32_t function, uint32_t instruction)
{
    return &observed->functions.items[function].cfg.instructions.items[instruction];
}
