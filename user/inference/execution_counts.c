#include "inference/execution_counts.h"

#include <math.h>

#include "inference/branch_model.h"
#include "inference/call_returns.h"
#include "inference/kernel/interrupt_mask.h"
#include "inference/program_inference.h"
#include "inference/raw_counts.h"
#include "inference/records/record_bias.h"
#include "inference/records/subset_counts.h"
#include "inference/split_half.h"
#include "recording/selection.h"
#include "util/container/range_map.h"

/* Compilers optimize code with a count of 0 for size, and most executed blocks of a rarely sampled function have no
 * samples. So a count is zeroed only if it is below both the detection threshold and this share of the entry count. */
#define RARE_SHARE 0.002

static double zero_if_undetected(const struct program_inference *inference, uint32_t function, double count)
{
    double rare_count = RARE_SHARE * program_inference_get_entry_count(inference, function);
    return count < fmin(inference->detection_threshold, rare_count) ? 0 : count;
}

/* Converts the index of an `instruction` in `cfg` to its index in `function`, which omits padding. */
static uint32_t find_output_index(const struct function_counts *function, const struct cfg *cfg, uint32_t instruction)
{
    uint64_t address = cfg->instructions.items[instruction].address;
    return COUNT_WHILE(function->instructions.count, i, function->instructions.items[i].address < address);
}

/* Returns the edge from the last instruction of block `from` to the first instruction of block `to`. */
static struct execution_edge_count make_edge(const struct function_counts *function, const struct cfg *cfg,
                                             uint32_t from, uint32_t to, double count)
{
    const struct cfg_block *blocks = cfg->blocks.items;
    return (struct execution_edge_count){find_output_index(function, cfg, blocks[from].first + blocks[from].count - 1),
                                         find_output_index(function, cfg, blocks[to].first), count};
}

static enum execution_role classify_instruction(const struct cfg *cfg, const struct instruction *instruction)
{
    if (instruction->kind == INSTRUCTION_CONDITIONAL_JUMP || instruction->kind == INSTRUCTION_INDIRECT_JUMP)
        return EXECUTION_ROLE_BRANCH;
    bool is_tail_call =
        instruction->kind == INSTRUCTION_JUMP && cfg_find_instruction(cfg, instruction->target) == CFG_NONE;
    return is_tail_call || instruction_is_call(instruction) ? EXECUTION_ROLE_CALL : EXECUTION_ROLE_PLAIN;
}

static struct function_counts build_function_counts(const struct program_inference *inference, uint32_t function)
{
    const struct function_inference *solution = &inference->functions.items[function];
    const struct cfg *cfg = &inference->model.observed->functions.items[function].cfg;
    struct function_counts counts = {
        .symbol = inference->model.observed->functions.items[function].symbol,
        .entry_count = program_inference_get_entry_count(inference, function),
        .is_unconserved = !solution->circulation.is_conserved,
    };
    ARRAY_RESERVE(counts.instructions, cfg->instructions.count);
    for (uint32_t index = 0; index < cfg->blocks.count; index++) {
        double count = zero_if_undetected(inference, function, function_inference_get_count(solution, index));
        const struct instruction *code = &cfg->instructions.items[cfg->blocks.items[index].first];
        for (uint32_t i = 0; i < cfg->blocks.items[index].count; i++)
            ARRAY_PUSH(counts.instructions,
                       (struct execution_instruction_count){code[i].address, code[i].size, count, i == 0,
                                                            classify_instruction(cfg, &code[i])});
    }
    for (uint32_t index = 0; index < cfg->edges.count; index++) {
        struct cfg_edge edge = cfg->edges.items[index];
        double count = function_inference_get_count(solution, solution->first_edge_arc + index);
        if (edge.kind != CFG_EDGE_RARE && cfg->blocks.items[edge.from].count && cfg->blocks.items[edge.to].count)
            ARRAY_PUSH(counts.edges, make_edge(&counts, cfg, edge.from, edge.to, count));
    }
    return counts;
}

/* Zeroes the counts of all code that is reachable from instruction `call` of `cfg`. */
static void zero_successors(struct function_counts *function, const struct cfg *cfg, uint32_t call)
{
    AUTO_FREE bool *starts = xcalloc(cfg->blocks.count, sizeof(*starts));
    starts[cfg->block_of[call]] = true;
    AUTO_FREE bool *is_reachable = cfg_find_reachable(cfg, starts, false);
    for (uint32_t i = 0; i < cfg->instructions.count; i++)
        if (is_reachable[cfg->block_of[i]] || (starts[cfg->block_of[i]] && i > call))
            function->instructions.items[find_output_index(function, cfg, i)].count = 0;
    ARRAY_FOR_EACH (edge, function->edges)
        if (!function->instructions.items[edge->from].count || !function->instructions.items[edge->to].count)
            edge->count = 0;
}

static void zero_code_after_unreturned_calls(struct execution_counts *counts, const struct observed_counts *observed,
                                             const struct program_inference *inference)
{
    AUTO_FREE bool *is_unreturned = call_returns_find_unreturned(observed, inference);
    for (uint32_t i = 0; i < observed->calls.count; i++) {
        const struct observed_call *call = hash_table_at(&observed->calls, i);
        if (is_unreturned[i])
            zero_successors(&counts->functions.items[call->caller], &observed->functions.items[call->caller].cfg,
                            call->instruction);
    }
}

static void add_call_counts(struct execution_counts *counts, const struct observed_counts *observed,
                            const struct program_inference *inference)
{
    for (uint32_t i = 0; i < observed->calls.count; i++) {
        const struct observed_call *call = hash_table_at(&observed->calls, i);
        double count = zero_if_undetected(inference, call->caller, program_inference_get_call_count(inference, i));
        if (call->callee == OBSERVED_NONE || !count)
            continue;
        const struct instruction *site = observed_counts_get_instruction(observed, call->caller, call->instruction);
        struct function_counts *caller = &counts->functions.items[call->caller];
        const struct execution_instruction_count *site_count = function_counts_find_instruction(caller, site->address);
        const struct symbol *callee = observed->functions.items[call->callee].symbol;
        if (site_count && site_count->count)
            ARRAY_PUSH(caller->calls,
                       (struct execution_call_count){site->address, callee, count, !instruction_is_direct(site)});
    }
}

/* Indirect jumps through one table share a dispatch node in the CFG, so the inference gives no count for a pair of
 * jump and target. Splits the count of each jump among its targets by the traced ratios. */
static void add_table_jump_counts(struct execution_counts *counts, const struct observed_counts *observed)
{
    HASH_TABLE_FOR_EACH (struct observed_jump, jump, observed->jumps) {
        const struct observed_function *observed_function = &observed->functions.items[jump->function];
        struct function_counts *function = &counts->functions.items[jump->function];
        double share = jump->traced / fmax(jump->traced, observed_counts_sum_out_edges(observed_function, jump->from));
        struct execution_edge_count edge = make_edge(function, &observed_function->cfg, jump->from, jump->to, share);
        edge.count *= function->instructions.items[edge.from].count;
        ARRAY_PUSH(function->table_jumps, edge);
    }
}

static void scale_counts(struct function_counts *function, double factor)
{
    function->entry_count *= factor;
    ARRAY_FOR_EACH (instruction, function->instructions)
        instruction->count *= factor;
    ARRAY_FOR_EACH (edge, function->edges)
        edge->count *= factor;
    ARRAY_FOR_EACH (jump, function->table_jumps)
        jump->count *= factor;
    ARRAY_FOR_EACH (call, function->calls)
        call->count *= factor;
}

int execution_call_count_compare(const void *left_call, const void *right_call)
{
    const struct execution_call_count *left = left_call, *right = right_call;
    return left->site != right->site ? COMPARE(left->site, right->site) : COMPARE(left->callee, right->callee);
}

int function_counts_compare(const void *left_function, const void *right_function)
{
    const struct function_counts *left = left_function, *right = right_function;
    return COMPARE(left->symbol, right->symbol);
}

static struct error *infer_subset(struct execution_counts *counts, const struct inference_input *input)
{
    CLEANUP(observed_counts_deinit) struct observed_counts observed = {0};
    TRY(observed_counts_init(&observed, input));
    if (observed.source.kernel)
        interrupt_mask_apply(&observed);
    bool is_traced = false;
    ARRAY_FOR_EACH (function, observed.functions)
        is_traced |= function->traced > 0;
    if (input->subset == SUBSET_WITH_RECORDS) {
        counts->has_rejected_records = range_check_has_failed(&observed.range_check);
        if (counts->has_rejected_records || !is_traced)
            return NULL;
        record_bias_choose(&observed);
    }
    counts->traced = is_traced;
    CLEANUP(program_inference_deinit) struct program_inference inference;
    program_inference_init(&inference, &observed, sample_model_choose(&observed));
    struct branch_model branches = branch_model_fit(&observed, &inference, input);
    counts->branch_samples = branches.use;
    if (branches.use == BRANCH_SAMPLES_USED) {
        program_inference_deinit(&inference);
        program_inference_init(&inference, &observed, SAMPLING_PAIRED);
    }

    for (size_t i = 0; i < inference.functions.count; i++)
        ARRAY_PUSH(counts->functions, build_function_counts(&inference, i));
    zero_code_after_unreturned_calls(counts, &observed, &inference);
    add_call_counts(counts, &observed, &inference);
    add_table_jump_counts(counts, &observed);
    double factor = branches.speed_factor * observed.weights.unit_period / input->totals.mean_period;
    ARRAY_FOR_EACH (function, counts->functions) {
        scale_counts(function, factor);
        ARRAY_SORT(function->calls, execution_call_count_compare);
    }
    ARRAY_SORT(counts->functions, function_counts_compare);
    counts->overlap = split_half_measure_overlap(&observed);
    return NULL;
}

struct inference_totals inference_totals_compute(const struct recording *recording, uint32_t event)
{
    struct weight total = selection_sum_weights(&(struct sample_selection){recording, .event = event});
    return (struct inference_totals){recording, total.period && total.count ? (double)total.period / total.count : 1,
                                     branch_model_measure_mean_rate(recording, event)};
}

struct error *execution_counts_init(struct execution_counts *counts, const struct inference_input *input)
{
    *counts = (struct execution_counts){0};
    const struct instruction_set *set;
    AUTO_ERROR struct error *decoder_error = instruction_set_find(input->file, &set);
    if (decoder_error) {
        raw_counts_init(counts, input);
        return NULL;
    }
    return subset_counts_infer(counts, input, infer_subset);
}

void execution_counts_deinit(struct execution_counts *counts)
{
    ARRAY_FOR_EACH (function, counts->functions)
        function_counts_deinit(function);
    free(counts->functions.items);
    *counts = (struct execution_counts){0};
}

void function_counts_init_scaled(struct function_counts *copy, const struct function_counts *function, double factor)
{
    *copy =
        (struct function_counts){function->symbol, function->entry_count, .is_unconserved = function->is_unconserved};
    ARRAY_FOR_EACH (instruction, function->instructions)
        ARRAY_PUSH(copy->instructions, *instruction);
    ARRAY_FOR_EACH (edge, function->edges)
        ARRAY_PUSH(copy->edges, *edge);
    ARRAY_FOR_EACH (call, function->calls)
        ARRAY_PUSH(copy->calls, *call);
    scale_counts(copy, factor);
}

void function_counts_deinit(struct function_counts *function)
{
    free(function->instructions.items);
    free(function->edges.items);
    free(function->table_jumps.items);
    free(function->calls.items);
}

const struct execution_instruction_count *function_counts_find_instruction(const struct function_counts *function,
                                                                           uint64_t address)
{
    const struct execution_instruction_count *instructions = function->instructions.items;
    size_t end = COUNT_WHILE(function->instructions.count, i, instructions[i].address <= address);
    return end && address - instructions[end - 1].address < instructions[end - 1].size ? &instructions[end - 1] : NULL;
}

double function_counts_get_max(const struct function_counts *function)
{
    double largest = 0;
    ARRAY_FOR_EACH (instruction, function->instructions)
        largest = fmax(largest, instruction->count);
    return largest;
}

double execution_counts_choose_scale(const struct execution_counts *counts)
{
    double largest = 0;
    ARRAY_FOR_EACH (function, counts->functions)
        largest = fmax(largest, function_counts_get_max(function));
    return execution_count_choose_scale(largest);
}

uint64_t execution_count_apply_scale(double count, double scale)
{
    return count > 0 ? fmax(1, round(count * scale)) : 0;
}
