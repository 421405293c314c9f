#include "pgo/source_accumulator.h"

#include <math.h>

#include "pgo/coroutines.h"
#include "pgo/folded_shares.h"
#include "pgo/llvm/copy_counts.h"
#include "pgo/location_records.h"
#include "pgo/source_name.h"
#include "pgo/statements.h"

/* Adjacent instructions mostly share their inline stack, so the instance of each frame is cached. */
struct cached_frame {
    const char *name, *declared_file;
    uint32_t declared_line;
    struct source_location call_site;
    uint32_t instance;
};

struct source_builder {
    struct source_counts *result;
    struct source_accumulator_findings findings;
    const struct profile_dialect *dialect;
    struct inline_index *index;
    struct source_names names;
    struct folded_shares folded;
    uint32_t selected;         /* The folded function that is being added, or FOLDED_NONE. */
    struct hash_table records; /* Holds one function at a time, so that the table fits in the CPU cache. */
    ARRAY(struct cached_frame) cached_frames; /* The last inline stack that was added, outermost first. */
    struct inline_stack stack;
    bool is_offlined; /* `stack` was truncated at an inlined coroutine continuation. */
};

/* GCC treats a coroutine's body as a separate function. */
static bool is_continuation(const struct source_builder *builder, const struct symbol *symbol)
{
    return builder->dialect->merges_coroutines && coroutine_is_continuation(symbol->name);
}

/* Sets `builder->stack` for `address`. Returns false if the function's declaration line is unknown: line offsets
 * cannot be computed then, and compilers skip the function too. */
static bool lookup_address(struct source_builder *builder, uint64_t address)
{
    inline_index_lookup(builder->index, address, &builder->stack);
    builder->is_offlined = builder->dialect->merges_coroutines && coroutine_offline_continuation(&builder->stack);
    return builder->stack.count && builder->stack.items[builder->stack.count - 1].declared_line;
}

/* Adds the instances of `builder->stack` from the outermost to `innermost_level`, and returns the last. */
static uint32_t add_instances(struct source_builder *builder, size_t innermost_level)
{
    struct cached_frame level = {.instance = HASH_TABLE_NONE};
    for (size_t depth = 0; depth + innermost_level < builder->stack.count; depth++) {
        const struct inline_frame *frame = &builder->stack.items[builder->stack.count - 1 - depth];
        const struct cached_frame *cached =
            depth < builder->cached_frames.count ? &builder->cached_frames.items[depth] : NULL;
        if (!cached || cached->name != frame->name || cached->declared_file != frame->declared_file ||
            cached->declared_line != frame->declared_line ||
            source_location_compare(cached->call_site, level.call_site)) {
            struct source_instance key = {
                level.instance, source_names_intern(&builder->names, frame->name), level.call_site,
                .declaration = source_counts_hash_declaration(frame->declared_file, frame->declared_line)};
            builder->cached_frames.count = depth;
            ARRAY_PUSH(builder->cached_frames,
                       (struct cached_frame){frame->name, frame->declared_file, frame->declared_line, level.call_site,
                                             hash_table_intern(&builder->result->instances, &key)});
        }
        level.instance = builder->cached_frames.items[depth].instance;
        level.call_site = source_location_from_frame(frame, builder->dialect);
    }
    return level.instance;
}

static uint32_t intern_record(struct source_builder *builder, size_t level, uint32_t callee)
{
    const struct inline_frame *frame = &builder->stack.items[level];
    struct location_record key = {add_instances(builder, level), source_location_from_frame(frame, builder->dialect),
                                  callee, frame->discriminator.copy, .duplication = frame->discriminator.duplication};
    if (!frame->line && builder->dialect->is_flow_sensitive)
        key.copy_id = COPY_ID_LINE_ZERO;
    return hash_table_intern(&builder->records, &key);
}

static struct location_record *add_record(struct source_builder *builder, size_t level, uint32_t callee)
{
    return hash_table_at(&builder->records, intern_record(builder, level, callee));
}

/* Returns the index of the record of `instruction` if it may be an anchor, else HASH_TABLE_NONE. */
static uint32_t add_instruction(struct source_builder *builder, const struct execution_instruction_count *instruction)
{
    lookup_address(builder, instruction->address);
    if (!debug_coverage_add(&builder->findings.coverage, &builder->stack, instruction->count))
        return HASH_TABLE_NONE;
    /* Code gets line 0 only after the profile is applied, so a count of 0 there says nothing. */
    if (!builder->stack.items->line && instruction->count <= 0) {
        add_instances(builder, 0);
        return HASH_TABLE_NONE;
    }
    uint32_t index = intern_record(builder, 0, SOURCE_NONE);
    struct location_record *record = hash_table_at(&builder->records, index);
    record->count = fmax(record->count, instruction->count * record->duplication);
    source_counts_get_instance(builder->result, record->instance)->executed_bytes +=
        instruction->count * instruction->size;
    /* Without discriminators, one location may hold a condition and the call that it guards. */
    bool is_one_block = builder->stack.items->line && builder->stack.has_discriminators;
    return is_one_block && builder->stack.producer != PRODUCER_GCC ? index : HASH_TABLE_NONE;
}

/* Prefers the name in the debug info: it is the alias of `callee` that the compiler knows. */
static uint32_t intern_callee_name(struct source_builder *builder, const struct symbol *callee)
{
    callee = callee->forwards_to ?: callee;
    bool is_declared = lookup_address(builder, callee->address);
    return source_names_intern(&builder->names,
                               is_declared ? builder->stack.items[builder->stack.count - 1].name : callee->name);
}

static size_t find_block_start(const struct function_counts *function, size_t instruction)
{
    while (instruction && !function->instructions.items[instruction].starts_block)
        instruction--;
    return instruction;
}

/* Adds the call target `callee` to each line of the block that ends at instruction `last`. */
static void add_block_targets(struct source_builder *builder, const struct function_counts *function, size_t last,
                              uint32_t callee, double count)
{
    for (size_t i = find_block_start(function, last); i <= last; i++) {
        uint64_t address = function->instructions.items[i].address;
        if (function->instructions.items[i].role != EXECUTION_ROLE_CALL && lookup_address(builder, address) &&
            builder->stack.items->line) {
            struct location_record *record = add_record(builder, 0, callee);
            record->count = fmax(record->count, count);
        }
    }
}

/* A tail-merged call has line 0, where the next build would not find its targets. The lines of the original calls
 * are among those of the preceding argument setup. Compilers ignore a target on a line without an indirect call. */
static void add_merged_target(struct source_builder *builder, const struct function_counts *function,
                              const struct execution_call_count *call, uint32_t callee)
{
    const struct execution_instruction_count *instructions = function->instructions.items;
    size_t site = COUNT_WHILE(function->instructions.count, i, instructions[i].address < call->site);
    if (site == function->instructions.count)
        return;
    add_block_targets(builder, function, site, callee, call->count);
    size_t start = find_block_start(function, site);
    ARRAY_FOR_EACH (edge, function->edges)
        if (edge->to == start && instructions[edge->from].count > 0 && instructions[site].count > 0)
            add_block_targets(builder, function, edge->from, callee,
                              call->count * edge->count / instructions[site].count);
}

static void add_statements(struct source_builder *builder, const struct function_counts *function)
{
    AUTO_FREE struct statement_counts statements = statement_counts_compute(function, builder->index);
    ARRAY_FOR_EACH (statement, statements) {
        if (!lookup_address(builder, statement->address))
            continue;
        builder->stack.items[statement->level].line = statement->line;
        builder->stack.items[statement->level].discriminator = statement->discriminator;
        location_record_add_statement(add_record(builder, statement->level, SOURCE_NONE), statement->block,
                                      statement->count * statement->discriminator.duplication, builder->dialect);
    }
}

static void add_target(struct source_builder *builder, const struct function_counts *function,
                       const struct execution_call_count *call, uint32_t callee)
{
    if (!lookup_address(builder, call->site))
        return;
    add_record(builder, 0, callee)->count += call->count;
    if (call->indirect && !builder->stack.items->line)
        add_merged_target(builder, function, call, callee);
}

static void add_call(struct source_builder *builder, const struct function_counts *function,
                     const struct execution_call_count *call)
{
    size_t first, count = folded_functions_find(&builder->folded.functions, call->callee, &first);
    /* A recursive call in folded code targets the selected function. */
    if (!count || call->callee == function->symbol) {
        add_target(builder, function, call, intern_callee_name(builder, call->callee));
        return;
    }
    for (size_t i = first; i < first + count; i++) {
        struct execution_call_count part = *call;
        part.count *= folded_shares_get_call_share(&builder->folded, call, builder->selected, i);
        if (part.count > 0)
            add_target(builder, function, &part,
                       source_names_intern(&builder->names, builder->folded.functions.items[i].name));
    }
}

static void add_function(struct source_builder *builder, const struct function_counts *function)
{
    bool continues_coroutine = is_continuation(builder, function->symbol);
    AUTO_FREE uint32_t *record_indexes = xmalloc(function->instructions.count * sizeof(*record_indexes));
    ARRAY_FOR_EACH (instruction, function->instructions) {
        record_indexes[instruction - function->instructions.items] = add_instruction(builder, instruction);
        builder->findings.has_coroutines |= (continues_coroutine || builder->is_offlined) && instruction->count > 0;
    }
    location_records_add_anchors(&builder->records, function, record_indexes);
    if (builder->dialect->counts_statements)
        add_statements(builder, function);
    ARRAY_FOR_EACH (call, function->calls) {
        bool has_targets =
            call->indirect ? builder->dialect->has_indirect_targets : builder->dialect->has_direct_targets;
        if (call->count > 0 && has_targets && !is_continuation(builder, call->callee))
            add_call(builder, function, call);
    }
    if (!lookup_address(builder, function->symbol->address))
        return;
    uint32_t outermost = add_instances(builder, builder->stack.count - 1);
    /* GCC's "f.part.0", like a coroutine continuation, continues a call that f has already counted. */
    if (!continues_coroutine && !strstr(function->symbol->name, ".part."))
        source_counts_get_instance(builder->result, outermost)->head += function->entry_count;
}

/* Adds identical-code-folded code once for each source function, scaled by that function's share. */
static void add_source_functions(struct source_builder *builder, const struct function_counts *function)
{
    size_t first, count = folded_functions_find(&builder->folded.functions, function->symbol, &first);
    if (!count)
        add_function(builder, function);
    for (size_t i = first; i < first + count; i++) {
        if (builder->folded.shares[i] <= 0)
            continue;
        CLEANUP(function_counts_deinit) struct function_counts part;
        function_counts_init_scaled(&part, function, builder->folded.shares[i]);
        builder->selected = i;
        folded_function_select(&builder->folded.functions.items[i], builder->index);
        add_function(builder, &part);
        inline_index_clear_selection(builder->index);
        builder->selected = FOLDED_NONE;
    }
}

struct source_accumulator_findings
source_accumulator_run(struct source_counts *result, const struct execution_counts *counts, struct inline_index *index)
{
    struct source_builder builder = {result, .dialect = &result->dialect, .index = index, .selected = FOLDED_NONE,
                                     .records = location_records_create()};
    source_names_init(&builder.names, &result->names, &result->dialect);
    folded_shares_init(&builder.folded, counts, index);
    ARRAY_FOR_EACH (function, counts->functions) {
        hash_table_reserve(&builder.records, function->instructions.count);
        add_source_functions(&builder, function);
        location_records_flush(&builder.records, result);
    }
    source_counts_merge_records(result);
    folded_shares_deinit(&builder.folded);
    free(builder.cached_frames.items);
    source_names_deinit(&builder.names);
    free(builder.stack.items);
    return builder.findings;
}

unsigned source_accumulator_find_gcc_release(const struct execution_counts *counts, struct inline_index *index)
{
    double executed[UINT8_MAX + 1] = {0};
    unsigned main_release = 0;
    AUTO_FREE struct inline_stack stack = {0};
    ARRAY_FOR_EACH (function, counts->functions) {
        inline_index_lookup(index, function->symbol->address, &stack);
        if (!stack.gcc_release || stack.gcc_release >= ARRAY_SIZE(executed))
            continue;
        ARRAY_FOR_EACH (instruction, function->instructions)
            executed[stack.gcc_release] += instruction->count;
        if (executed[stack.gcc_release] > executed[main_release])
            main_release = stack.gcc_release;
    }
    return main_release;
}
