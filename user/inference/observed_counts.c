#include "inference/observed_counts.h"

#include <inttypes.h>

#include "recording/selection.h"

/* Identifies an instruction of a decoded function. */
static const struct instruction_ref {
    uint32_t function, instruction;
} no_instruction = {OBSERVED_NONE, OBSERVED_NONE};

struct located_address {
    uint64_t address;

    struct instruction_ref ref;
};

/* Returns the function that a PLT stub or cold part resolves to, else `symbol`. NULL for a stub to another binary. */
static const struct symbol *resolve_function(const struct symbol *symbol)
{
    if (symbol && symbol_is_plt_stub(symbol))
        symbol = symbol->forwards_to;
    return symbol && symbol->hot ? symbol->hot : symbol;
}

uint32_t observed_counts_add_function(struct observed_counts *observed, const struct symbol *symbol)
{
    symbol = resolve_function(symbol);
    if (!symbol)
        return OBSERVED_NONE;
    uint32_t *index = &observed->function_of_symbol[symbol - observed->source.symbols->items];
    struct observed_function function = {.symbol = symbol, .first_call = OBSERVED_NONE};
    if (*index == OBSERVED_NONE && cfg_init(&function.cfg, &observed->source, symbol)) {
        function.instructions = xcalloc(function.cfg.instructions.count, sizeof(*function.instructions));
        function.traced_edges = xcalloc(function.cfg.edges.count, sizeof(*function.traced_edges));
        *index = observed->functions.count;
        ARRAY_PUSH(observed->functions, function);
    }
    return *index;
}

static const struct symbol *find_function_by_entry(const struct observed_counts *observed, uint64_t address)
{
    const struct symbol *symbol = symbols_find(observed->source.symbols, address);
    return symbol && symbol->address == address && !symbol->hot ? resolve_function(symbol) : NULL;
}

const struct symbol *observed_counts_find_direct_callee(const struct observed_counts *observed, uint32_t function,
                                                        uint32_t instruction)
{
    const struct cfg *cfg = &observed->functions.items[function].cfg;
    const struct instruction *site = &cfg->instructions.items[instruction];
    if (!instruction_is_direct(site) ||
        (site->kind != INSTRUCTION_CALL && cfg_find_instruction(cfg, site->target) != CFG_NONE))
        return NULL;
    return find_function_by_entry(observed, site->target);
}

/* Finds or adds a call. The result is valid until the next call is added. */
static struct observed_call *add_call(struct observed_counts *observed, uint32_t caller, uint32_t instruction,
                                      uint32_t callee)
{
    struct observed_call key = {.caller = caller, .instruction = instruction, .callee = callee};
    size_t old_count = observed->calls.count;
    struct observed_call *call = hash_table_upsert(&observed->calls, &key);
    if (observed->calls.count > old_count) {
        call->next_call = observed->functions.items[caller].first_call;
        observed->functions.items[caller].first_call = old_count;
    }
    return call;
}

void observed_counts_add_direct_calls(struct observed_counts *observed)
{
    const struct symbol *symbols = observed->source.symbols->items;
    for (uint32_t caller = 0; caller < observed->functions.count; caller++)
        for (uint32_t i = 0; i < observed->functions.items[caller].cfg.instructions.count; i++) {
            const struct symbol *callee = observed_counts_find_direct_callee(observed, caller, i);
            if (callee && observed->function_of_symbol[callee - symbols] != OBSERVED_NONE)
                add_call(observed, caller, i, observed->function_of_symbol[callee - symbols]);
        }
}

double observed_counts_sum_out_edges(const struct observed_function *function, uint32_t block)
{
    struct cfg_block range = function->cfg.blocks.items[block];
    double outflow = 0;
    for (uint32_t edge = range.first_edge; edge < range.first_edge + range.edge_count; edge++)
        outflow += function->traced_edges[edge];
    return outflow;
}

static struct instruction_ref search_address(struct observed_counts *observed, uint64_t address)
{
    const struct symbol *symbol = symbols_find(observed->source.symbols, address);
    if (symbol && function_is_too_large(symbol) &&
        elf_file_get_code(observed->source.file, symbol->address, symbol->size))
        observed->too_large = symbol;
    uint32_t function =
        symbol && !symbol_is_plt_stub(symbol) ? observed_counts_add_function(observed, symbol) : OBSERVED_NONE;
    if (function != OBSERVED_NONE) {
        const struct cfg *cfg = &observed->functions.items[function].cfg;
        uint32_t instruction = cfg_find_instruction(cfg, address);
        if (instruction != CFG_NONE && cfg->block_of[instruction] != CFG_OUTSIDE_BLOCK)
            return (struct instruction_ref){function, instruction};
    }
    return no_instruction;
}

/* The binary searches of search_address() miss the cache at most steps, and most addresses recur. */
static struct instruction_ref locate_address(struct observed_counts *observed, uint64_t address)
{
    size_t old_count = observed->located_addresses.count;
    struct located_address *located = hash_table_upsert(&observed->located_addresses, &address);
    if (observed->located_addresses.count > old_count)
        located->ref = search_address(observed, address);
    return located->ref;
}

static struct instruction_ref locate_stack(struct observed_counts *observed, const struct inference_input *input,
                                           uint32_t stack)
{
    const struct recording_location *location =
        recording_get_location(input->recording, recording_get_stack(input->recording, stack)->location);
    return location->binary == input->binary ? locate_address(observed, location->address) : no_instruction;
}

/* Adds inclusive samples to the call at `site` and to `frame_function`, the function of the next inner frame. A direct
 * call is credited to its own target, which differs from `frame_function` after a tail call. */
static void add_stack_edge(struct observed_counts *observed, struct instruction_ref site, uint32_t frame_function,
                           double weight)
{
    const struct instruction *call = site.function == OBSERVED_NONE
                                         ? NULL
                                         : observed_counts_get_instruction(observed, site.function, site.instruction);
    bool is_call = call && instruction_is_call(call);
    if (is_call) {
        uint32_t callee = frame_function;
        if (instruction_is_direct(call))
            callee = observed_counts_add_function(
                observed, observed_counts_find_direct_callee(observed, site.function, site.instruction));
        add_call(observed, site.function, site.instruction, callee)->inclusive_samples += weight;
    }
    if (frame_function == OBSERVED_NONE)
        return;
    observed->functions.items[frame_function].inclusive_samples += weight;
    if (!is_call)
        observed->functions.items[frame_function].unknown_caller_samples += weight;
}

double observed_counts_add_branch_samples(struct observed_counts *observed, const struct inference_input *input,
                                          double unit_period)
{
    double total = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, input->recording->samples) {
        if (recording_get_event(input->recording, sample->event)->kind != EVENT_BRANCHES || sample->is_unpaired ||
            sample_is_in_kernel(sample))
            continue;
        struct instruction_ref ref = locate_stack(observed, input, sample->stack);
        if (ref.function == OBSERVED_NONE)
            continue;
        double weight = sample->weight.period / unit_period;
        observed->functions.items[ref.function].instructions[ref.instruction].branch_samples += weight;
        observed->functions.items[ref.function].branch_samples += weight;
        total += weight;
    }
    return total;
}

static void add_samples(struct observed_counts *observed, const struct inference_input *input)
{
    const struct recording *recording = input->recording;
    AUTO_FREE double *inclusive_samples = xcalloc(recording->stacks.count, sizeof(*inclusive_samples));
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        if (!inference_input_has_sample(input, sample) || sample->stack == RECORDING_NONE)
            continue;
        double weight = sample->weight.period / observed->weights.unit_period;
        inclusive_samples[sample->stack] += weight;
        if (sample->in_kernel)
            continue;
        struct instruction_ref ref = locate_stack(observed, input, sample->stack);
        if (ref.function != OBSERVED_NONE) {
            struct observed_instruction *instruction =
                &observed->functions.items[ref.function].instructions[ref.instruction];
            instruction->samples += weight;
            instruction->unpaired_samples += sample->is_unpaired ? weight : 0;
            observed->functions.items[ref.function].samples += weight;
        }
    }
    for (uint32_t stack = recording->stacks.count; stack-- > 0;) {
        uint32_t caller = recording_get_stack(recording, stack)->caller;
        if (!inclusive_samples[stack] || caller == RECORDING_NONE)
            continue;
        inclusive_samples[caller] += inclusive_samples[stack];
        uint32_t frame_function = locate_stack(observed, input, stack).function;
        /* A user instruction at which the kernel was entered may be a call, but it has not called anything yet. */
        bool enters_kernel =
            kernel_frames_is_kernel_stack(recording, stack) && !kernel_frames_is_kernel_stack(recording, caller);
        add_stack_edge(observed, enters_kernel ? no_instruction : locate_stack(observed, input, caller), frame_function,
                       inclusive_samples[stack]);
    }
}

static bool add_traced_edge(struct observed_function *function, uint32_t from, uint32_t to, double weight)
{
    uint32_t edge = cfg_find_edge(&function->cfg, from, to);
    if (edge != CFG_NONE)
        function->traced_edges[edge] += weight;
    return edge != CFG_NONE;
}

/* Adds `weight` to the CFG path from block `from` to block `to`: one edge, or for an indirect jump a path through
 * one dispatch node, or through the dispatch node of unresolved jumps and then that of a jump table. */
static void add_traced_jump(struct observed_function *function, uint32_t from, uint32_t to, double weight)
{
    const struct cfg *cfg = &function->cfg;
    if (add_traced_edge(function, from, to, weight))
        return;
    uint32_t dispatch = cfg->edges.items[cfg->blocks.items[from].first_edge].to;
    if (!cfg_is_dispatch_node(cfg, dispatch))
        return;
    add_traced_edge(function, from, dispatch, weight);
    if (add_traced_edge(function, dispatch, to, weight))
        return;
    const struct cfg_block *block = &cfg->blocks.items[dispatch];
    for (uint32_t edge = block->first_edge + block->edge_count; edge-- > block->first_edge;) {
        uint32_t table = cfg->edges.items[edge].to;
        if (!cfg_is_dispatch_node(cfg, table))
            return;
        if (add_traced_edge(function, table, to, weight)) {
            add_traced_edge(function, dispatch, table, weight);
            return;
        }
    }
}

static void add_taken_branch(struct observed_counts *observed, struct instruction_ref from,
                             const struct recording_range *range, double weight)
{
    struct observed_function *function = &observed->functions.items[from.function];
    const struct cfg *cfg = &function->cfg;
    enum instruction_kind kind = cfg->instructions.items[from.instruction].kind;
    bool same_binary = range->target_binary == range->binary;
    if (instruction_is_call(&cfg->instructions.items[from.instruction])) {
        function->instructions[from.instruction].traced_continued += weight;
        if (from.instruction + 1 < cfg->instructions.count)
            function->instructions[from.instruction + 1].traced_continued -= weight;
    } else {
        uint32_t to =
            same_binary && kind != INSTRUCTION_RETURN ? cfg_find_block(cfg, range->target) : CFG_OUTSIDE_BLOCK;
        struct observed_jump jump = {from.function, cfg->block_of[from.instruction], to, 0};
        add_traced_jump(function, jump.from, to, weight);
        if (kind == INSTRUCTION_INDIRECT_JUMP && to != CFG_OUTSIDE_BLOCK)
            ((struct observed_jump *)hash_table_upsert(&observed->jumps, &jump))->traced += weight;
        if (to != CFG_OUTSIDE_BLOCK || kind == INSTRUCTION_RETURN)
            return;
    }
    uint32_t callee =
        observed_counts_add_function(observed, same_binary ? find_function_by_entry(observed, range->target) : NULL);
    add_call(observed, from.function, from.instruction, callee)->traced += weight;
}

/* Adds `range` to the traced counts, which are difference arrays until compute_prefix_sums() runs. */
static void add_range(struct observed_counts *observed, const struct recording_range *range, double unit_period)
{
    struct instruction_ref first = locate_address(observed, range->first), last = locate_address(observed, range->last);
    if (last.function == OBSERVED_NONE || !range->weight.count)
        return;
    struct observed_function *function = &observed->functions.items[last.function];
    if (first.function != last.function)
        first.instruction = CFG_NONE;
    if (range->is_branch_record
            ? !range_check_add(&observed->range_check, range, &function->cfg, first.instruction, last.instruction)
            : first.instruction > last.instruction)
        return;
    struct observed_instruction *instructions = function->instructions;
    double weight = range->weight.period / unit_period, half = weight * range->half_count / range->weight.count;
    instructions[first.instruction].traced += weight;
    instructions[first.instruction].traced_half += half;
    instructions[first.instruction].traced_continued += weight;
    instructions[last.instruction].traced_continued -= weight;
    /* A record counts its oldest branch instead of its newest. */
    uint32_t end = last.instruction + (!range->is_branch_record || range->target_binary != RECORDING_NONE);
    if (end < function->cfg.instructions.count) {
        instructions[end].traced -= weight;
        instructions[end].traced_half -= half;
    }
    if (range->target_binary != RECORDING_NONE)
        add_taken_branch(observed, last, range, weight);
}

/* Returns `before` + `difference`, or 0 if the sum is only a rounding error. */
static double add_difference(double before, double difference)
{
    return before + difference > 1e-6 ? before + difference : 0;
}

static void compute_prefix_sums(struct observed_function *function)
{
    const struct cfg *cfg = &function->cfg;
    struct observed_instruction before = {0};
    for (size_t i = 0; i < cfg->instructions.count; i++) {
        struct observed_instruction *instruction = &function->instructions[i];
        instruction->traced = add_difference(before.traced, instruction->traced);
        instruction->traced_half = add_difference(before.traced_half, instruction->traced_half);
        instruction->traced_continued = add_difference(before.traced_continued, instruction->traced_continued);
        function->traced += instruction->traced;
        before = *instruction;
    }
    for (size_t i = 0; i < cfg->edges.count; i++) {
        const struct cfg_block *from = &cfg->blocks.items[cfg->edges.items[i].from];
        if (cfg->edges.items[i].kind == CFG_EDGE_FALLTHROUGH)
            function->traced_edges[i] += function->instructions[from->first + from->count - 1].traced_continued;
    }
}

/* Branch records that an emulator made may omit a jump to the next instruction. */
static void add_omitted_jumps(struct observed_function *function)
{
    const struct cfg *cfg = &function->cfg;
    for (size_t i = 0; i + 1 < cfg->instructions.count; i++) {
        enum instruction_kind kind = cfg->instructions.items[i].kind;
        if ((kind == INSTRUCTION_JUMP || kind == INSTRUCTION_INDIRECT_JUMP) &&
            function->instructions[i].traced_continued)
            add_traced_jump(function, cfg->block_of[i], cfg->block_of[i + 1],
                            function->instructions[i].traced_continued);
    }
}

/* Weights are normalized so that one execution of an address range weighs about 1, whatever its length. */
static void add_ranges(struct observed_counts *observed, const struct inference_input *input)
{
    double periods = 0, executions = 0;
    HASH_TABLE_FOR_EACH (struct recording_range, range, input->recording->ranges)
        if (inference_input_has_range(input, range)) {
            periods += range->weight.period;
            executions += range->weight.count;
        }
    double design_effect = observed->weights.unit_period / observed->weights.mean_period;
    double unit_period = periods && executions ? design_effect * periods / executions : 1;
    observed->uniform_trace_rate = RECORDING_BRANCH_RECORD_SCALE * observed->weights.unit_period / unit_period;
    HASH_TABLE_FOR_EACH (struct recording_range, range, input->recording->ranges)
        if (inference_input_has_range(input, range))
            add_range(observed, range, unit_period);
    ARRAY_FOR_EACH (function, observed->functions) {
        compute_prefix_sums(function);
        if (input->subset == SUBSET_WITH_RECORDS)
            add_omitted_jumps(function);
    }
}

struct error *observed_counts_init(struct observed_counts *observed, const struct inference_input *input)
{
    *observed = (struct observed_counts){
        .source = {.file = input->file, .symbols = input->symbols},
        .event = recording_get_event(input->recording, input->event)->kind,
        .weights = sample_weights_compute(input, input->event),
        .calls = HASH_TABLE_OF(struct observed_call, next_call),
        .jumps = HASH_TABLE_OF(struct observed_jump, traced),
        .located_addresses = HASH_TABLE_OF(struct located_address, ref),
    };
    TRY(instruction_set_find(input->file, &observed->source.set));
    if (recording_is_kernel_binary(input->recording, input->binary)) {
        patched_text_init(&observed->kernel, input->file, input->symbols, observed->source.set);
        observed->source.kernel = &observed->kernel;
    }
    observed->function_of_symbol = xmalloc(input->symbols->count * sizeof(uint32_t));
    memset(observed->function_of_symbol, 0xff, input->symbols->count * sizeof(uint32_t));

    add_samples(observed, input);
    add_ranges(observed, input);
    hash_table_deinit(&observed->located_addresses);
    if (observed->too_large)
        return error_create("function %s is larger than the limit of %d MiB (%" PRIu64
                            " bytes); split it, or correct its symbol size",
                            observed->too_large->name, FUNCTION_MEBIBYTES_LIMIT, observed->too_large->size);
    return NULL;
}

void observed_counts_deinit(struct observed_counts *observed)
{
    ARRAY_FOR_EACH (function, observed->functions) {
        cfg_deinit(&function->cfg);
        free(function->instructions);
        free(function->traced_edges);
        free(function->traced_inflows);
    }
    free(observed->functions.items);
    hash_table_deinit(&observed->calls);
    hash_table_deinit(&observed->jumps);
    hash_table_deinit(&observed->located_addresses);
    patched_text_deinit(&observed->kernel);
    free(observed->function_of_symbol);
}
