#include "inference/program_inference.h"

#include "inference/call_constraints.h"
#include "inference/kernel/interrupt_mask.h"
#include "util/process/parallel.h"

#define FUNCTIONS_PER_THREAD 32
#define SAMPLE_ROUNDS 3
#define KERNEL_SAMPLE_ROUNDS (2 * MASKED_CALLEE_DEPTH)
#define TRACE_ROUNDS 1 /* trace_rates has already propagated counts across calls. */

/* Without traces, a small function can have this call count and no sample. */
#define FREQUENT_CALL_COUNT 0.02
#define FREQUENT_CALL_SAMPLES 2 /* In the caller. With fewer, the caller's counts are unreliable. */

/* Detection thresholds: well below one traced execution, or one sample in a basic block. */
#define TRACE_DETECTION_THRESHOLD 0.1
#define SAMPLE_DETECTION_THRESHOLD 0.04

/* Sums over all targets of one call instruction. */
struct call_site_sums {
    uint32_t caller, instruction;

    double traced;
    double inclusive_samples, internal_samples; /* In all callees; in the callees of this binary. */
    double internal_calls;                      /* The estimated calls to the callees of this binary. */
};

/* Returns the arc that counts the call at `instruction`: its block, or the taken edge of a conditional tail call. */
static uint32_t find_call_arc(const struct function_inference *inference, const struct cfg *cfg, uint32_t instruction)
{
    uint32_t block = cfg->block_of[instruction];
    if (cfg->instructions.items[instruction].kind != INSTRUCTION_CONDITIONAL_JUMP)
        return block;
    uint32_t edge = cfg_find_edge(cfg, block, CFG_OUTSIDE_BLOCK);
    return edge == CFG_NONE ? block : inference->first_edge_arc + edge;
}

static void infer_new_function(void *context, size_t index)
{
    struct program_inference *inference = context;
    size_t function = inference->functions.count + index;
    function_inference_init(&inference->functions.items[function], &inference->model, function);
}

static void infer_new_functions(struct program_inference *inference)
{
    size_t count = inference->model.observed->functions.count;
    ARRAY_RESERVE(inference->functions, count);
    parallel_for(count - inference->functions.count, FUNCTIONS_PER_THREAD, infer_new_function, inference);
    inference->functions.count = count;
}

static void refine_function(void *context, size_t index)
{
    struct program_inference *inference = context;
    function_inference_solve(&inference->functions.items[index], &inference->model);
}

static void add_frequent_callees(const struct function_inference *caller, struct observed_counts *observed)
{
    /* A copy, because observed_counts_add_function() may reallocate the array. */
    struct observed_function function = observed->functions.items[caller->function];
    if (function.samples < FREQUENT_CALL_SAMPLES)
        return;
    for (uint32_t i = 0; i < function.cfg.instructions.count; i++)
        if (instruction_is_direct(&function.cfg.instructions.items[i]) &&
            function_inference_get_count(caller, find_call_arc(caller, &function.cfg, i)) >= FREQUENT_CALL_COUNT)
            observed_counts_add_function(observed, observed_counts_find_direct_callee(observed, caller->function, i));
}

/* Estimates the count of `call` from its inclusive samples, assuming that every call to the callee costs the same. */
static double estimate_calls_from_stacks(const struct program_inference *inference, const struct observed_call *call)
{
    if (call->callee == OBSERVED_NONE)
        return 0;
    double total = inference->model.observed->functions.items[call->callee].inclusive_samples;
    return total ? call->inclusive_samples / total * program_inference_get_entry_count(inference, call->callee) : 0;
}

static double get_target_share(const struct program_inference *inference, const struct observed_call *call,
                               const struct call_site_sums *site)
{
    if (instruction_is_direct(
            observed_counts_get_instruction(inference->model.observed, call->caller, call->instruction)))
        return 1;
    if (site->traced)
        return call->traced / site->traced;
    double calls = estimate_calls_from_stacks(inference, call);
    return calls ? calls / site->internal_calls * site->internal_samples / site->inclusive_samples : 0;
}

static struct call_site_sums *upsert_site(struct hash_table *sites, const struct observed_call *call)
{
    return hash_table_upsert(sites, &(struct call_site_sums){.caller = call->caller, .instruction = call->instruction});
}

static void add_inferred_calls(struct program_inference *inference, const struct observed_counts *observed)
{
    CLEANUP(hash_table_deinit) struct hash_table sites = HASH_TABLE_OF(struct call_site_sums, traced);
    HASH_TABLE_FOR_EACH (struct observed_call, call, observed->calls) {
        struct call_site_sums *site = upsert_site(&sites, call);
        double calls = estimate_calls_from_stacks(inference, call);
        site->traced += call->traced;
        site->inclusive_samples += call->inclusive_samples;
        site->internal_samples += calls ? call->inclusive_samples : 0;
        site->internal_calls += calls;
    }
    HASH_TABLE_FOR_EACH (struct observed_call, call, observed->calls) {
        struct inferred_call added = {
            .caller = call->caller,
            .arc = find_call_arc(&inference->functions.items[call->caller],
                                 &observed->functions.items[call->caller].cfg, call->instruction),
            .share = get_target_share(inference, call, upsert_site(&sites, call)),
        };
        ARRAY_PUSH(inference->calls, added);
    }
}

void program_inference_init(struct program_inference *inference, struct observed_counts *observed,
                            enum sample_model sampling)
{
    *inference = (struct program_inference){.model = {.observed = observed, .sampling = sampling}};
    trace_rates_init(&inference->model.traces, observed, inference->model.sampling);
    double trace_rate = inference->model.traces.mean_rate;
    infer_new_functions(inference);
    ARRAY_FOR_EACH (function, inference->functions)
        add_frequent_callees(function, observed);
    infer_new_functions(inference);
    observed_counts_add_direct_calls(observed);
    add_inferred_calls(inference, observed);
    int sample_rounds = observed->source.kernel ? KERNEL_SAMPLE_ROUNDS : SAMPLE_ROUNDS;
    for (int round = 0; round < (trace_rate ? TRACE_ROUNDS : sample_rounds); round++) {
        call_constraints_exchange(inference);
        parallel_for(inference->functions.count, FUNCTIONS_PER_THREAD, refine_function, inference);
    }
    inference->detection_threshold = trace_rate ? TRACE_DETECTION_THRESHOLD / trace_rate : SAMPLE_DETECTION_THRESHOLD;
}

void program_inference_deinit(struct program_inference *inference)
{
    ARRAY_FOR_EACH (function, inference->functions)
        function_inference_deinit(function);
    free(inference->functions.items);
    free(inference->calls.items);
    trace_rates_deinit(&inference->model.traces);
}
