#include "pgo/probes/merged_probes.h"

#include "util/container/range_map.h"

/* Of the executions of a probe. Its other copies may branch differently, so the recovered count would be too low. */
#define MIN_MATCHED_SHARE 0.9

struct machine_block {
    uint64_t start, end;
    uint32_t predecessor_count, successor_count;
    const struct execution_edge_count *successors[2];
};

struct machine_graph {
    ARRAY(struct machine_block) blocks;
    uint32_t *block_of; /* For each instruction. */
};

/* All copies of one probe, or an inlined call. */
struct probe_summary {
    uint32_t node, index;

    double count;
    double matched_count; /* Of the copies whose branch leads to a merged block. */
    double merged_count;  /* Of the edges to those blocks. */
};

struct probe_span {
    const struct probe *items;
    size_t count;
};

static void machine_graph_init(struct machine_graph *graph, const struct function_counts *function)
{
    *graph = (struct machine_graph){.block_of = xcalloc(function->instructions.count, sizeof(uint32_t))};
    for (size_t i = 0; i < function->instructions.count; i++) {
        const struct execution_instruction_count *instruction = &function->instructions.items[i];
        if (!i || instruction->starts_block)
            ARRAY_PUSH(graph->blocks, (struct machine_block){.start = instruction->address});
        graph->block_of[i] = graph->blocks.count - 1;
        graph->blocks.items[graph->block_of[i]].end = instruction->address + instruction->size;
    }
    ARRAY_FOR_EACH (edge, function->edges) {
        struct machine_block *source = &graph->blocks.items[graph->block_of[edge->from]];
        if (source->successor_count++ < ARRAY_SIZE(source->successors))
            source->successors[source->successor_count - 1] = edge;
        graph->blocks.items[graph->block_of[edge->to]].predecessor_count++;
    }
}

static void machine_graph_deinit(struct machine_graph *graph)
{
    free(graph->blocks.items);
    free(graph->block_of);
}

/* Returns the first of `probes` in `block`, or NULL. */
static const struct probe *find_first_probe(struct probe_span probes, const struct machine_block *block)
{
    size_t first = COUNT_WHILE(probes.count, i, probes.items[i].address < block->start);
    return first < probes.count && probes.items[first].address < block->end ? &probes.items[first] : NULL;
}

/* `block` ends the code of probe `index`, one of `probes`. Returns its edge to a merged block, or NULL. */
static const struct execution_edge_count *find_merged_edge(const struct machine_graph *graph, struct probe_span probes,
                                                           const struct machine_block *block, uint32_t index)
{
    for (size_t i = 0; block->successor_count == 2 && i < 2; i++) {
        const struct machine_block *merged = &graph->blocks.items[graph->block_of[block->successors[i]->to]];
        const struct probe *other =
            find_first_probe(probes, &graph->blocks.items[graph->block_of[block->successors[1 - i]->to]]);
        if (merged->predecessor_count > 1 && !find_first_probe(probes, merged) && other && other->index > index)
            return block->successors[i];
    }
    return NULL;
}

static void summarize_node(struct hash_table *summaries, const struct machine_graph *graph,
                           const struct function_counts *function, struct probe_span probes)
{
    for (const struct probe *probe = probes.items; probe < probes.items + probes.count; probe++) {
        struct probe_summary *summary = hash_table_upsert(summaries, (uint32_t[]){probe->node, probe->index});
        const struct execution_instruction_count *instruction =
            function_counts_find_instruction(function, probe->address);
        if (!instruction)
            continue;
        summary->count += instruction->count;
        const struct machine_block *block =
            &graph->blocks.items[graph->block_of[instruction - function->instructions.items]];
        bool is_last = probe + 1 == probes.items + probes.count || probe[1].address >= block->end;
        const struct execution_edge_count *edge = is_last ? find_merged_edge(graph, probes, block, probe->index) : NULL;
        summary->matched_count += edge ? instruction->count : 0;
        summary->merged_count += edge ? edge->count : 0;
    }
}

struct merged_probes merged_probes_recover(const struct probe_tree *tree, const struct function_counts *function)
{
    CLEANUP(machine_graph_deinit) struct machine_graph graph;
    machine_graph_init(&graph, function);
    CLEANUP(hash_table_deinit) struct hash_table summaries = HASH_TABLE_OF(struct probe_summary, count);
    ARRAY_FOR_EACH (node, tree->nodes)
        hash_table_intern(&summaries, (uint32_t[]){node->parent, node->call_site});
    const struct probe *probes = tree->probes.items;
    for (size_t first = 0, end = 0; first < tree->probes.count; first = end) {
        while (end < tree->probes.count && probes[end].node == probes[first].node)
            end++;
        summarize_node(&summaries, &graph, function, (struct probe_span){&probes[first], end - first});
    }
    struct merged_probes merged = {0};
    HASH_TABLE_FOR_EACH (struct probe_summary, branch, summaries)
        if (branch->matched_count > MIN_MATCHED_SHARE * branch->count &&
            hash_table_find(&summaries, (uint32_t[]){branch->node, branch->index + 1}) == HASH_TABLE_NONE)
            ARRAY_PUSH(merged, (struct merged_probe){branch->node, branch->index + 1, branch->merged_count});
    return merged;
}
