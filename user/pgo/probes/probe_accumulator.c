#include "pgo/probes/probe_accumulator.h"

#include "pgo/coroutines.h"
#include "pgo/folded_shares.h"
#include "pgo/probes/merged_probes.h"
#include "pgo/source_name.h"
#include "util/container/range_map.h"

struct probe_accumulator {
    struct source_counts *result;
    struct source_accumulator_findings findings;
    const struct binary *binary;
    struct source_names names;
    struct folded_shares folded;
    struct inline_stack stack;
};

/* One source function's part of the counts of a symbol. */
struct function_part {
    const struct function_counts *counts;
    const struct probe_tree *tree;
    uint32_t folded_index; /* FOLDED_NONE unless the linker folded several functions into the symbol. */
    double share;
    uint32_t *instances; /* For each node of `tree`. */
};

static double sum_instructions(const struct function_counts *function)
{
    double sum = 0;
    ARRAY_FOR_EACH (instruction, function->instructions)
        sum += instruction->count;
    return sum;
}

double probe_accumulator_measure_share(const struct execution_counts *counts, const struct binary *binary)
{
    if (!binary->probes.bodies.count)
        return 0;
    double with_probes = 0, without_probes = 0;
    AUTO_FREE struct inline_stack stack = {0};
    ARRAY_FOR_EACH (function, counts->functions) {
        if (probe_table_covers(&binary->probes, function->symbol)) {
            with_probes += sum_instructions(function);
            continue;
        }
        inline_index_lookup(binary->index, function->symbol->address, &stack);
        if (stack.producer == PRODUCER_CLANG || stack.producer == PRODUCER_RUSTC)
            without_probes += sum_instructions(function);
    }
    return with_probes > 0 ? with_probes / (with_probes + without_probes) : 0;
}

static uint32_t add_instance(struct probe_accumulator *accumulator, const struct probe_descriptor *descriptor,
                             uint32_t parent, uint32_t call_site)
{
    struct source_instance key = {parent, source_names_intern(&accumulator->names, descriptor->name),
                                  .call_site = {.offset = call_site}};
    uint32_t instance = hash_table_intern(&accumulator->result->instances, &key);
    source_counts_get_instance(accumulator->result, instance)->checksum = descriptor->checksum;
    return instance;
}

/* `root` replaces the descriptor of the first node. */
static void add_instances(struct probe_accumulator *accumulator, const struct function_part *part,
                          const struct probe_descriptor *root)
{
    const struct probe_node *nodes = part->tree->nodes.items;
    for (size_t i = 0; i < part->tree->nodes.count; i++) {
        const struct probe_node *node = &nodes[i];
        bool is_continuation =
            node->parent != PROBE_NODE_NONE &&
            coroutine_is_inlined_continuation(node->descriptor->name, nodes[node->parent].descriptor->name);
        accumulator->findings.has_coroutines |= is_continuation;
        if (node->parent == PROBE_NODE_NONE || is_continuation)
            part->instances[i] = add_instance(
                accumulator, node->descriptor == nodes->descriptor ? root : node->descriptor, SOURCE_NONE, 0);
        else
            part->instances[i] =
                add_instance(accumulator, node->descriptor, part->instances[node->parent], node->call_site);
    }
}

/* Of a symbol's aliases, the compiler knows the one that has a descriptor. */
static uint32_t intern_callee_name(struct probe_accumulator *accumulator, const struct symbol *callee)
{
    const struct binary *binary = accumulator->binary;
    callee = callee->forwards_to ?: callee;
    size_t alias_count;
    const struct symbol_alias *aliases = symbols_find_aliases(&binary->symbols, callee, &alias_count);
    const char *name = callee->name;
    for (size_t i = 0; i < alias_count && !probe_table_find_descriptor(&binary->probes, name); i++)
        if (probe_table_find_descriptor(&binary->probes, aliases[i].name))
            name = aliases[i].name;
    return source_names_intern(&accumulator->names, name);
}

/* `record` has the location of `call`. */
static void add_targets(struct probe_accumulator *accumulator, const struct function_part *part,
                        const struct execution_call_count *call, struct source_record record)
{
    const struct folded_shares *folded = &accumulator->folded;
    size_t first, count = folded_functions_find(&folded->functions, call->callee, &first);
    if (!count) {
        record.callee = intern_callee_name(accumulator, call->callee);
        record.count = call->count * part->share;
        ARRAY_PUSH(accumulator->result->records, record);
    }
    for (size_t i = first; i < first + count; i++) {
        record.callee = source_names_intern(&accumulator->names, folded->functions.items[i].name);
        record.count = call->count * part->share * folded_shares_get_call_share(folded, call, part->folded_index, i);
        if (record.count > 0)
            ARRAY_PUSH(accumulator->result->records, record);
    }
}

static void add_count(struct probe_accumulator *accumulator, struct source_record record, uint32_t copy_id)
{
    source_counts_add_record(accumulator->result, record, copy_id);
    source_counts_get_instance(accumulator->result, record.instance)->executed_bytes += record.count;
}

static void add_probe(struct probe_accumulator *accumulator, const struct function_part *part,
                      const struct probe *probe)
{
    const struct execution_instruction_count *instruction =
        function_counts_find_instruction(part->counts, probe->address);
    if (!instruction)
        return;
    struct source_record record = {
        part->instances[probe->node], {.offset = probe->index}, SOURCE_NONE, instruction->count * part->share};
    const struct execution_call_count *calls = part->counts->calls.items;
    size_t first = COUNT_WHILE(part->counts->calls.count, i, calls[i].site < probe->address);
    for (size_t i = first; probe->type != PROBE_BLOCK && i < part->counts->calls.count; i++) {
        if (calls[i].site != probe->address)
            break;
        /* A conditional tail call runs less often than its instruction. */
        if (!calls[i].indirect)
            record.count = calls[i].count * part->share;
        if (calls[i].count > 0 && !coroutine_is_continuation(calls[i].callee->name))
            add_targets(accumulator, part, &calls[i], record);
    }
    add_count(accumulator, record, discriminator_decode(probe->discriminator, DISCRIMINATOR_FLOW_SENSITIVE).copy);
}

static void add_part(struct probe_accumulator *accumulator, struct function_part part,
                     const struct probe_descriptor *root)
{
    AUTO_FREE uint32_t *instances = part.instances = xcalloc(part.tree->nodes.count, sizeof(*instances));
    add_instances(accumulator, &part, root);
    ARRAY_FOR_EACH (probe, part.tree->probes)
        add_probe(accumulator, &part, probe);
    AUTO_FREE struct merged_probes merged = merged_probes_recover(part.tree, part.counts);
    ARRAY_FOR_EACH (probe, merged)
        add_count(accumulator,
                  (struct source_record){
                      instances[probe->node], {.offset = probe->index}, SOURCE_NONE, probe->count * part.share},
                  0);
    if (coroutine_is_continuation(part.counts->symbol->name))
        accumulator->findings.has_coroutines = true;
    else
        source_counts_get_instance(accumulator->result, *instances)->head += part.counts->entry_count * part.share;
}

/* The linker keeps the probes of only one of the functions that it folds. They also fit those with an equal checksum.
 */
static void add_function(struct probe_accumulator *accumulator, const struct function_counts *function)
{
    const struct binary *binary = accumulator->binary;
    CLEANUP(probe_tree_deinit) struct probe_tree tree;
    probe_tree_init(&tree, &binary->probes, function->symbol);
    if (!tree.nodes.count)
        return;
    inline_index_lookup(binary->index, function->symbol->address, &accumulator->stack);
    debug_coverage_add(&accumulator->findings.coverage, &accumulator->stack, sum_instructions(function));
    const struct probe_descriptor *root = tree.nodes.items->descriptor;
    const struct folded_shares *folded = &accumulator->folded;
    size_t first, count = folded_functions_find(&folded->functions, function->symbol, &first);
    if (!count)
        add_part(accumulator, (struct function_part){function, &tree, FOLDED_NONE, .share = 1}, root);
    for (size_t i = first; i < first + count; i++) {
        AUTO_FREE char *name = source_name_normalize(folded->functions.items[i].name, accumulator->names.dialect);
        const struct probe_descriptor *descriptor = probe_table_find_descriptor(&binary->probes, name);
        if (descriptor && descriptor->checksum == root->checksum && folded->shares[i] > 0)
            add_part(accumulator, (struct function_part){function, &tree, i, .share = folded->shares[i]}, descriptor);
    }
}

struct source_accumulator_findings
probe_accumulator_run(struct source_counts *result, const struct execution_counts *counts, const struct binary *binary)
{
    struct probe_accumulator accumulator = {result, .binary = binary};
    source_names_init(&accumulator.names, &result->names, &result->dialect);
    folded_shares_init(&accumulator.folded, counts, binary->index);
    ARRAY_FOR_EACH (function, counts->functions)
        add_function(&accumulator, function);
    source_counts_merge_records(result);
    folded_shares_deinit(&accumulator.folded);
    source_names_deinit(&accumulator.names);
    free(accumulator.stack.items);
    return accumulator.findings;
}
