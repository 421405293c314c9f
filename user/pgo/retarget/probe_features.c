#include "pgo/retarget/probe_features.h"

#include "pgo/retarget/feature_extractor.h"

/* The last block probe of a function. */
struct open_block {
    uint32_t name;

    uint32_t function, index;
    uint64_t run; /* The value of `run` at the probe; 0 in a new entry. */
};

struct probe_extractor {
    struct feature_index *index;
    uint32_t binary_index;
    struct code_walker walker;
    struct source_names names;
    struct hash_table open_blocks;
    uint64_t run; /* Numbers the instruction sequences between jumps. */
};

static void add_row(const struct probe_extractor *extractor, uint32_t function, uint32_t probe_index,
                    enum feature_kind kind, uint32_t value)
{
    ARRAY_PUSH(feature_index_get_function(extractor->index, function)->rows,
               feature_row_create((struct source_location){.offset = probe_index}, feature_create(kind, value)));
}

/* Returns the function of each node of `tree`. The caller frees the array. */
static uint32_t *add_nodes(struct probe_extractor *extractor, const struct probe_tree *tree)
{
    uint32_t *functions = xcalloc(tree->nodes.count, sizeof(*functions));
    for (size_t i = 0; i < tree->nodes.count; i++) {
        const struct probe_node *node = &tree->nodes.items[i];
        uint32_t name = source_names_intern(&extractor->names, node->descriptor->name);
        functions[i] = feature_index_add_function(extractor->index, name, 0, extractor->binary_index, "");
        feature_index_get_function(extractor->index, functions[i])->checksum = node->descriptor->checksum;
        if (node->parent != PROBE_NODE_NONE)
            add_row(extractor, functions[node->parent], node->call_site, FEATURE_KIND_CALLEE, name);
    }
    return functions;
}

/* `site` is the instruction at the address of `probe`. */
static void add_probe(struct probe_extractor *extractor, uint32_t function, const struct probe *probe,
                      const struct code_site *site)
{
    if (probe->type != PROBE_BLOCK) {
        uint32_t callee = feature_extractor_get_callee(&extractor->names, site);
        add_row(extractor, function, probe->index, FEATURE_KIND_CALLEE,
                callee == SOURCE_NONE ? FEATURE_INDIRECT_CALLEE : callee);
        return;
    }
    add_row(extractor, function, probe->index, FEATURE_KIND_DISCRIMINATOR, 0);
    uint32_t name = feature_index_get_function(extractor->index, function)->name;
    *(struct open_block *)hash_table_upsert(&extractor->open_blocks, &name) =
        (struct open_block){name, function, probe->index, extractor->run};
}

/* The debug info tells to which function an instruction belongs, since inlined code is interleaved. */
static void add_instruction(struct probe_extractor *extractor, const struct code_site *site)
{
    if (site->frame_count) {
        uint32_t name = source_names_intern(&extractor->names, site->frames->name);
        const struct open_block *block = hash_table_upsert(&extractor->open_blocks, &name);
        if (block->run == extractor->run && site->frames->column)
            add_row(extractor, block->function, block->index, FEATURE_KIND_COLUMN, site->frames->column);
        if (block->run == extractor->run && site->instruction->signature)
            add_row(extractor, block->function, block->index, FEATURE_KIND_OPERATION, site->instruction->signature);
    }
    enum instruction_kind kind = site->instruction->kind;
    extractor->run +=
        instruction_is_branch(site->instruction) && kind != INSTRUCTION_CALL && kind != INSTRUCTION_INDIRECT_CALL;
}

static int compare_probes(const void *left_probe, const void *right_probe)
{
    const struct probe *left = left_probe, *right = right_probe;
    return COMPARE(left->address, right->address) ?: COMPARE(left->index, right->index) ?: COMPARE(left->node, right->node);
}

static void add_symbol(struct probe_extractor *extractor, const struct symbol *symbol)
{
    const struct binary *binary = extractor->walker.binary;
    CLEANUP(probe_tree_deinit) struct probe_tree tree;
    probe_tree_init(&tree, &binary->probes, symbol);
    AUTO_FREE uint32_t *functions = add_nodes(extractor, &tree);
    if (!tree.probes.count || !extractor->walker.set)
        return;
    ARRAY_SORT(tree.probes, compare_probes);
    AUTO_FREE struct instruction_list instructions = {0};
    instruction_set_decode(extractor->walker.set, &binary->files.code.elf, &binary->symbols, symbol, &instructions);
    extractor->run++;
    const struct probe *probe = tree.probes.items, *end = probe + tree.probes.count;
    ARRAY_FOR_EACH (instruction, instructions) {
        struct code_site site = code_walker_locate(&extractor->walker, symbol, instruction);
        for (; probe < end && probe->address <= instruction->address; probe++)
            if (probe->address == instruction->address)
                add_probe(extractor, functions[probe->node], probe, &site);
        add_instruction(extractor, &site);
    }
}

void probe_features_add_symbols(struct feature_index *index, const struct binary *binary, uint32_t binary_index,
                                const struct profile_dialect *dialect, const struct code_symbols *symbols)
{
    struct probe_extractor extractor = {index, binary_index, .open_blocks = HASH_TABLE_OF(struct open_block, function)};
    code_walker_init(&extractor.walker, binary, dialect);
    source_names_init(&extractor.names, &index->strings, dialect);
    ARRAY_FOR_EACH (symbol, *symbols)
        add_symbol(&extractor, *symbol);
    hash_table_deinit(&extractor.open_blocks);
    source_names_deinit(&extractor.names);
    code_walker_deinit(&extractor.walker);
}
