/* An instruction is observed if it has a sample or a trace, or is a call on a stack. It is terminal if no
 * observed instruction, itself included, can follow it in its function. */
#include "inference/call_returns.h"

/* With fewer inclusive samples in a call, a lack of samples after the call is not significant. */
#define MIN_INCLUSIVE_SAMPLES 20

/* A call whose count exceeds `detection_threshold` by this factor ran repeatedly, and so returned. */
#define REPEATED_COUNT_FACTOR 10

struct return_analysis {
    const struct observed_counts *observed;
    const struct observed_call *calls;
    bool *is_terminal;  /* For each call on a stack. */
    bool *has_returned; /* For each function. */
};

/* Sets `is_terminal` for the calls of function `index`. Any other terminal instruction sets its `has_returned`. */
static void find_terminal_calls(struct return_analysis *analysis, uint32_t index)
{
    const struct observed_function *function = &analysis->observed->functions.items[index];
    const struct cfg *cfg = &function->cfg;
    AUTO_FREE bool *on_stack = xcalloc(cfg->instructions.count, sizeof(*on_stack));
    for (uint32_t call = function->first_call; call != OBSERVED_NONE; call = analysis->calls[call].next_call)
        on_stack[analysis->calls[call].instruction] |= analysis->calls[call].inclusive_samples > 0;

    AUTO_FREE bool *is_observed = xcalloc(cfg->blocks.count, sizeof(*is_observed));
    AUTO_FREE uint32_t *last_observed = xcalloc(cfg->blocks.count, sizeof(*last_observed));
    for (uint32_t i = 0; i < cfg->instructions.count; i++) {
        const struct observed_instruction *instruction = &function->instructions[i];
        bool has_counts = on_stack[i] || instruction->samples || instruction->traced || instruction->branch_samples;
        if (has_counts && cfg->block_of[i] != CFG_OUTSIDE_BLOCK) {
            is_observed[cfg->block_of[i]] = true;
            last_observed[cfg->block_of[i]] = i;
        }
    }
    AUTO_FREE bool *precedes_observed = cfg_find_reachable(cfg, is_observed, true);
    for (uint32_t block = 0; block < cfg->blocks.count; block++)
        if (is_observed[block] && !precedes_observed[block] && !on_stack[last_observed[block]])
            analysis->has_returned[index] = true;
    for (uint32_t call = function->first_call; call != OBSERVED_NONE; call = analysis->calls[call].next_call) {
        uint32_t instruction = analysis->calls[call].instruction, block = cfg->block_of[instruction];
        analysis->is_terminal[call] =
            on_stack[instruction] && last_observed[block] == instruction && !precedes_observed[block];
    }
}

static uint32_t find_root(uint32_t *parents, uint32_t function)
{
    for (; parents[function] != function; function = parents[function])
        parents[function] = parents[parents[function]];
    return function;
}

/* The caller and callee of a terminal call or tail call return together. Merges their `has_returned` by union-find. */
static void propagate_returns(struct return_analysis *analysis)
{
    const struct observed_counts *observed = analysis->observed;
    AUTO_FREE uint32_t *parents = xcalloc(observed->functions.count, sizeof(*parents));
    for (uint32_t i = 0; i < observed->functions.count; i++)
        parents[i] = i;
    for (uint32_t i = 0; i < observed->calls.count; i++) {
        const struct observed_call *call = &analysis->calls[i];
        if (call->callee == OBSERVED_NONE)
            continue;
        bool is_tail_call =
            !instruction_is_call(observed_counts_get_instruction(observed, call->caller, call->instruction));
        if (analysis->is_terminal[i] || is_tail_call) {
            uint32_t caller_root = find_root(parents, call->caller);
            parents[find_root(parents, call->callee)] = caller_root;
        } else if (call->inclusive_samples > 0) {
            analysis->has_returned[call->callee] = true;
        }
    }
    for (uint32_t i = 0; i < observed->functions.count; i++)
        analysis->has_returned[find_root(parents, i)] |= analysis->has_returned[i];
    for (uint32_t i = 0; i < observed->functions.count; i++)
        analysis->has_returned[i] = analysis->has_returned[find_root(parents, i)];
}

bool *call_returns_find_unreturned(const struct observed_counts *observed, const struct program_inference *inference)
{
    AUTO_FREE bool *is_terminal = xcalloc(observed->calls.count, sizeof(*is_terminal));
    AUTO_FREE bool *has_returned = xcalloc(observed->functions.count, sizeof(*has_returned));
    const struct observed_call *calls = observed->calls.entries;
    struct return_analysis analysis = {observed, calls, is_terminal, has_returned};
    for (uint32_t i = 0; i < observed->functions.count; i++)
        find_terminal_calls(&analysis, i);
    for (uint32_t i = 0; i < observed->calls.count; i++) {
        double count =
            function_inference_get_count(&inference->functions.items[calls[i].caller], inference->calls.items[i].arc);
        if (is_terminal[i] && count > REPEATED_COUNT_FACTOR * inference->detection_threshold)
            has_returned[calls[i].caller] = true;
    }
    propagate_returns(&analysis);

    bool *is_unreturned = xcalloc(observed->calls.count, sizeof(*is_unreturned));
    for (uint32_t i = 0; i < observed->calls.count; i++)
        is_unreturned[i] =
            is_terminal[i] && !has_returned[calls[i].caller] && calls[i].inclusive_samples >= MIN_INCLUSIVE_SAMPLES;
    return is_unreturned;
}
