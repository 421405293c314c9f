#include "pgo/retarget/location_graph.h"

#include <sys/param.h>

/* The odds of a conditional jump, relative to falling through. */
#define FORWARD_JUMP_ODDS 0.5
#define LOOP_ODDS 2.0
#define OUT_OF_LINE_ODDS 0.15 /* To a block after the first return. */
#define RARE_ODDS 0.0001

struct code_instance {
    uint32_t parent, name;
    struct source_location call_site;

    uint32_t first, end, size; /* The range of its instructions, and their number. Inlined callees are included. */
    uint32_t entry;            /* Its instruction with the lowest line offset. */
    uint32_t entry_offset;
};

struct located_instruction {
    uint32_t instance; /* The innermost, or SOURCE_NONE. */
    struct source_location location;
    uint32_t callee, duplication;
    bool has_line;
};

/* A symbol, with the source location of each instruction. */
struct symbol_code {
    const struct symbol *symbol;
    struct code_walker *walker;
    struct source_names *names;
    struct cfg cfg;
    struct hash_table instances;
    struct located_instruction *instructions;
    uint32_t first_return; /* A block. */
};

static struct code_instance *get_instance(const struct symbol_code *code, uint32_t index)
{
    return hash_table_at(&code->instances, index);
}

static void locate_instruction(struct symbol_code *code, uint32_t index)
{
    const struct instruction *instruction = &code->cfg.instructions.items[index];
    struct code_site site = code_walker_locate(code->walker, code->symbol, instruction);
    struct located_instruction *located = &code->instructions[index];
    *located = (struct located_instruction){SOURCE_NONE, .callee = feature_extractor_get_callee(code->names, &site)};
    if (code->cfg.block_of[index] == CFG_OUTSIDE_BLOCK || !code_site_is_declared(&site))
        return;
    for (size_t level = site.frame_count; level--;) {
        const struct inline_frame *frame = &site.frames[level];
        struct code_instance key = {located->instance, source_names_intern(code->names, frame->name),
                                    .call_site = located->location};
        located->instance = hash_table_intern(&code->instances, &key);
        located->location = source_location_from_frame(frame, code->walker->dialect);
        located->duplication = frame->discriminator.duplication;
        located->has_line = frame->line && instruction->kind != INSTRUCTION_NOP;
        struct code_instance *instance = get_instance(code, located->instance);
        uint32_t offset = frame->line ? located->location.offset : UINT32_MAX;
        if (!instance->size++)
            instance->first = index;
        if (instance->size == 1 || offset < instance->entry_offset) {
            instance->entry = index;
            instance->entry_offset = offset;
        }
        instance->end = index + 1;
    }
}

static void locate_instructions(struct symbol_code *code)
{
    code->instances = HASH_TABLE_OF(struct code_instance, first);
    code->instructions = xcalloc(code->cfg.instructions.count, sizeof(*code->instructions));
    code->first_return = CFG_NONE;
    for (uint32_t i = 0; i < code->cfg.instructions.count; i++) {
        locate_instruction(code, i);
        if (code->cfg.instructions.items[i].kind == INSTRUCTION_RETURN)
            code->first_return = MIN(code->first_return, code->cfg.block_of[i]);
    }
}

/* The symbol's own function has more instructions than any inline instance. */
static uint32_t find_largest_instance(const struct symbol_code *code, uint32_t name)
{
    uint32_t largest = SOURCE_NONE;
    for (uint32_t i = 0; i < code->instances.count; i++)
        if (get_instance(code, i)->name == name &&
            (largest == SOURCE_NONE || get_instance(code, i)->size > get_instance(code, largest)->size))
            largest = i;
    return largest;
}

struct graph_builder {
    struct location_graph *graph;
    const struct symbol_code *code;
    uint32_t instance;
    struct hash_table blocks; /* The block of each node. */
    struct hash_table sites;
};

static uint32_t find_node(const struct graph_builder *builder, uint32_t block)
{
    uint32_t node = hash_table_find(&builder->blocks, &block);
    return node == HASH_TABLE_NONE ? LOCATION_GRAPH_OUTSIDE : node;
}

static void add_site(struct graph_builder *builder, struct location_site key, uint32_t size, uint32_t duplication)
{
    struct location_site *site = hash_table_upsert(&builder->sites, &key);
    site->size += size;
    site->duplication = MAX(site->duplication, duplication);
}

/* An inlined call is placed at the callee's entry. */
static void add_instruction(struct graph_builder *builder, uint32_t index)
{
    const struct symbol_code *code = builder->code;
    const struct located_instruction *located = &code->instructions[index];
    const struct code_instance *callee = NULL;
    uint32_t instance = located->instance;
    for (; instance != SOURCE_NONE && instance != builder->instance; instance = callee->parent)
        callee = get_instance(code, instance);
    if (instance == SOURCE_NONE)
        return;
    uint32_t node = hash_table_intern(&builder->blocks, &code->cfg.block_of[index]);
    uint32_t size = code->cfg.instructions.items[index].size;
    if (callee && callee->entry == index)
        add_site(builder, (struct location_site){callee->call_site, callee->name, .node = node}, size, 1);
    else if (!callee && located->has_line)
        add_site(builder, (struct location_site){located->location, located->callee, .node = node}, size,
                 located->duplication);
}

static double get_odds(const struct symbol_code *code, struct cfg_edge edge)
{
    const struct cfg *cfg = &code->cfg;
    if (cfg_is_rare_edge(cfg, edge))
        return RARE_ODDS;
    if (edge.kind == CFG_EDGE_FALLTHROUGH || !cfg->blocks.items[edge.from].count)
        return 1;
    bool is_out_of_line = edge.from > code->first_return;
    if (edge.to != CFG_OUTSIDE_BLOCK && edge.to <= edge.from)
        return is_out_of_line && edge.to <= code->first_return ? 1 : LOOP_ODDS;
    return !is_out_of_line && edge.to > code->first_return ? OUT_OF_LINE_ODDS : FORWARD_JUMP_ODDS;
}

static void add_out_edges(struct graph_builder *builder, uint32_t node)
{
    const struct cfg *cfg = &builder->code->cfg;
    struct cfg_block block = cfg->blocks.items[*(const uint32_t *)hash_table_at(&builder->blocks, node)];
    const struct cfg_edge *first = cfg->edges.items + block.first_edge, *end = first + block.edge_count;
    double total = 0;
    for (const struct cfg_edge *edge = first; edge < end; edge++)
        total += get_odds(builder->code, *edge);
    for (const struct cfg_edge *edge = first; edge < end; edge++) {
        if (cfg_is_dispatch_node(cfg, edge->to))
            hash_table_intern(&builder->blocks, &edge->to);
        ARRAY_PUSH(builder->graph->edges,
                   (struct location_edge){node, find_node(builder, edge->to), get_odds(builder->code, *edge) / total});
    }
}

static int compare_edges(const void *left_edge, const void *right_edge)
{
    const struct location_edge *left = left_edge, *right = right_edge;
    return COMPARE(left->from, right->from) ?: COMPARE(left->to, right->to);
}

/* An inline instance is also entered where its code was hoisted, and where the caller's blocks lie in between. A node
 * that is entered only from outside is assumed to run once for each call. */
static void add_entry_edges(struct graph_builder *builder, uint32_t entry_block)
{
    struct location_graph *graph = builder->graph;
    AUTO_FREE bool *has_predecessor = xcalloc(builder->blocks.count, sizeof(*has_predecessor));
    ARRAY_FOR_EACH (edge, graph->edges)
        has_predecessor[edge->to] |= edge->from < edge->to;
    bool is_inlined = get_instance(builder->code, builder->instance)->parent != SOURCE_NONE;
    for (uint32_t node = 1; node < builder->blocks.count; node++) {
        bool is_entry = node == find_node(builder, entry_block);
        if (is_entry || !has_predecessor[node])
            ARRAY_PUSH(graph->edges,
                       (struct location_edge){LOCATION_GRAPH_OUTSIDE, node, is_entry || is_inlined ? 1 : 0});
    }
    graph->entry = is_inlined ? find_node(builder, entry_block) : LOCATION_GRAPH_OUTSIDE;
    ARRAY_SORT(graph->edges, compare_edges);
}

static int compare_sites(const void *left_site, const void *right_site)
{
    const struct location_site *left = left_site, *right = right_site;
    return source_location_compare(left->location, right->location) ?: COMPARE(left->node, right->node) ?: COMPARE(left->callee, right->callee);
}

static void build_graph(struct location_graph *graph, const struct symbol_code *code, uint32_t index)
{
    struct graph_builder builder = {graph, code, index, HASH_TABLE_OF_KEYS(uint32_t),
                                    HASH_TABLE_OF(struct location_site, size)};
    const struct code_instance *instance = get_instance(code, index);
    hash_table_intern(&builder.blocks, &(uint32_t){CFG_OUTSIDE_BLOCK});
    for (uint32_t i = instance->first; i < instance->end; i++)
        add_instruction(&builder, i);
    for (uint32_t node = 1; node < builder.blocks.count; node++)
        add_out_edges(&builder, node);
    add_entry_edges(&builder, instance->parent == SOURCE_NONE ? code->cfg.edges.items[CFG_ENTRY_EDGE].to
                                                              : code->cfg.block_of[instance->entry]);
    graph->node_count = builder.blocks.count;
    graph->sites.count = builder.sites.count;
    graph->sites.items = TAKE(builder.sites.entries);
    ARRAY_SORT(graph->sites, compare_sites);
    hash_table_deinit(&builder.sites);
    hash_table_deinit(&builder.blocks);
}

/* `functions` has the main symbol's index above that of each function, for which it is the same. */
static void build_symbol_graphs(struct location_graph *graphs, const struct feature_index *index,
                                struct symbol_code code, const uint64_t *functions, size_t count)
{
    const struct binary *binary = code.walker->binary;
    if (!cfg_init(&code.cfg, &(struct cfg_source){&binary->files.code.elf, &binary->symbols, code.walker->set, NULL},
                  code.symbol))
        return;
    locate_instructions(&code);
    for (size_t i = 0; i < count; i++) {
        uint32_t instance =
            find_largest_instance(&code, feature_index_get_function(index, (uint32_t)functions[i])->name);
        if (instance != SOURCE_NONE)
            build_graph(&graphs[(uint32_t)functions[i]], &code, instance);
    }
    cfg_deinit(&code.cfg);
    hash_table_deinit(&code.instances);
    free(code.instructions);
}

static void build_binary_graphs(struct location_graph *graphs, const struct feature_index *index, uint32_t binary,
                                struct code_walker *walker, struct source_names *names)
{
    AUTO_ARRAY(uint64_t, functions);
    for (uint32_t i = 0; i < index->functions.count; i++)
        if (feature_index_get_function(index, i)->binary == binary)
            ARRAY_PUSH(functions, (uint64_t)feature_index_get_function(index, i)->main_symbol << 32 | i);
    ARRAY_SORT(functions, compare_uint64);
    for (size_t first = 0, end = 0; first < functions.count && walker->set; first = end) {
        uint32_t symbol = functions.items[first] >> 32;
        while (end < functions.count && functions.items[end] >> 32 == symbol)
            end++;
        build_symbol_graphs(graphs, index,
                            (struct symbol_code){&walker->binary->symbols.items[symbol], walker, .names = names},
                            functions.items + first, end - first);
    }
}

struct location_graph *location_graphs_create(const struct feature_index *index, const struct binary *binaries,
                                              size_t binary_count, const struct profile_dialect *dialect)
{
    struct location_graph *graphs = xcalloc(index->functions.count, sizeof(*graphs));
    CLEANUP(source_names_deinit) struct source_names names;
    source_names_init_read_only(&names, &index->strings, dialect);
    for (uint32_t i = 0; i < binary_count; i++) {
        CLEANUP(code_walker_deinit) struct code_walker walker;
        code_walker_init(&walker, &binaries[i], dialect);
        build_binary_graphs(graphs, index, i, &walker, &names);
    }
    return graphs;
}

void location_graphs_destroy(struct location_graph *graphs, size_t count)
{
    for (size_t i = 0; graphs && i < count; i++) {
        free(graphs[i].edges.items);
        free(graphs[i].sites.items);
    }
    free(graphs);
}
