#include "inference/skid_graph.h"

#include <math.h>

#define TYPICAL_TAKEN_SHARE 0.5f /* Of the branches in unknown code. */

/* Each function has these nodes beside its instructions. Passing through one takes no step. */
enum junction {
    JUNCTION_ENTRY,
    JUNCTION_EXIT,
    JUNCTION_DISPATCH, /* All dispatch nodes of the CFG. */
    JUNCTION_COUNT,
};

struct skid_link {
    uint32_t from, to;
    float share; /* Of the executions of `to`, those that directly follow `from`. */
};

/* The fallthrough edge of a conditional jump. */
struct not_taken_edge {
    uint32_t from, to;
    double flow, probability;
};

struct skid_links {
    struct skid_link *items;
    size_t count, capacity;
};

/* The nodes are all instructions, and then all junctions. */
struct skid_graph {
    const struct program_inference *inference;
    uint32_t instruction_count, node_count;
    uint32_t *first_node; /* For each function. */
    struct skid_links to_junctions, to_instructions;
    ARRAY(struct not_taken_edge) not_taken;
    double *inflows;         /* For each node; 0 if its predecessors are unknown. */
    double branches, length; /* Executed branches and instructions. */
    float mean_density;
};

static uint32_t get_junction(const struct skid_graph *graph, uint32_t function, enum junction junction)
{
    return graph->instruction_count + JUNCTION_COUNT * function + junction;
}

static void add_link(struct skid_graph *graph, uint32_t from, uint32_t to, double flow)
{
    bool is_to_junction = to >= graph->instruction_count;
    if (!((float)flow > 0) || (is_to_junction && from >= graph->instruction_count))
        return;
    struct skid_links *links = is_to_junction ? &graph->to_junctions : &graph->to_instructions;
    ARRAY_PUSH(*links, (struct skid_link){from, to, flow});
    graph->inflows[to] += flow;
}

static void add_edges(struct skid_graph *graph, uint32_t function)
{
    const struct cfg *cfg = &graph->inference->model.observed->functions.items[function].cfg;
    const struct function_inference *solution =
        function < graph->inference->functions.count ? &graph->inference->functions.items[function] : NULL;
    uint32_t first = graph->first_node[function];
    for (uint32_t i = 0; i < cfg->edges.count; i++) {
        struct cfg_edge edge = cfg->edges.items[i];
        struct cfg_block from = cfg->blocks.items[edge.from], to = cfg->blocks.items[edge.to];
        uint32_t last = from.first + from.count - 1;
        if (edge.kind == CFG_EDGE_RARE || (from.count && instruction_is_call(&cfg->instructions.items[last])))
            continue;
        enum junction source = edge.from == CFG_OUTSIDE_BLOCK ? JUNCTION_ENTRY : JUNCTION_DISPATCH;
        enum junction target = edge.to == CFG_OUTSIDE_BLOCK ? JUNCTION_EXIT : JUNCTION_DISPATCH;
        double flow = solution ? function_inference_get_count(solution, solution->first_edge_arc + i) : 1;
        add_link(graph, from.count ? first + last : get_junction(graph, function, source),
                 to.count ? first + to.first : get_junction(graph, function, target), flow);
        if (edge.kind == CFG_EDGE_FALLTHROUGH && from.count && to.count &&
            instruction_is_branch(&cfg->instructions.items[last])) {
            double count = solution ? function_inference_get_count(solution, edge.from) : 2;
            ARRAY_PUSH(graph->not_taken,
                       (struct not_taken_edge){first + last, first + to.first, flow, fmin(flow / count, 1)});
        }
    }
    for (uint32_t block = 0; block < cfg->blocks.count; block++) {
        struct cfg_block range = cfg->blocks.items[block];
        double count = solution ? function_inference_get_count(solution, block) : 0;
        for (uint32_t i = range.first; i < range.first + range.count; i++) {
            graph->length += count;
            graph->branches += count * instruction_is_branch(&cfg->instructions.items[i]);
            if (i > range.first && !instruction_is_call(&cfg->instructions.items[i - 1]))
                add_link(graph, first + i - 1, first + i, 1);
        }
    }
}

static void add_calls(struct skid_graph *graph)
{
    const struct observed_counts *observed = graph->inference->model.observed;
    for (uint32_t i = 0; i < graph->inference->calls.count; i++) {
        const struct observed_call *call = hash_table_at(&observed->calls, i);
        if (call->callee == OBSERVED_NONE)
            continue;
        const struct instruction_list *code = &observed->functions.items[call->caller].cfg.instructions;
        uint32_t site = graph->first_node[call->caller] + call->instruction;
        double count = program_inference_get_call_count(graph->inference, i);
        add_link(graph, site, get_junction(graph, call->callee, JUNCTION_ENTRY), count);
        if (instruction_is_call(&code->items[call->instruction]) && call->instruction + 1 < code->count)
            add_link(graph, get_junction(graph, call->callee, JUNCTION_EXIT), site + 1, count);
    }
}

static void skid_graph_init(struct skid_graph *graph, const struct program_inference *inference)
{
    const struct observed_counts *observed = inference->model.observed;
    *graph = (struct skid_graph){inference, .first_node = xcalloc(observed->functions.count, sizeof(uint32_t))};
    for (uint32_t i = 0; i < observed->functions.count; i++) {
        graph->first_node[i] = graph->instruction_count;
        graph->instruction_count += observed->functions.items[i].cfg.instructions.count;
    }
    graph->node_count = graph->instruction_count + JUNCTION_COUNT * observed->functions.count;
    graph->inflows = xcalloc(graph->node_count, sizeof(*graph->inflows));
    for (uint32_t i = 0; i < observed->functions.count; i++)
        add_edges(graph, i);
    add_calls(graph);
    graph->mean_density = graph->branches ? graph->branches / graph->length : 1;
    ARRAY_FOR_EACH (link, graph->to_junctions)
        link->share /= graph->inflows[link->to];
    ARRAY_FOR_EACH (link, graph->to_instructions)
        link->share /= graph->inflows[link->to];
}

static void skid_graph_deinit(struct skid_graph *graph)
{
    free(graph->first_node);
    free(graph->to_junctions.items);
    free(graph->to_instructions.items);
    free(graph->not_taken.items);
    free(graph->inflows);
}

/* Computes the densities of the instructions in `next` from those at a skid of one less in `previous`. A node whose
 * predecessors are unknown gets `default_density`. */
static void advance_densities(const struct skid_graph *graph, float *previous, float *next, float default_density)
{
    for (uint32_t node = 0; node < graph->node_count; node++)
        (node < graph->instruction_count ? next : previous)[node] = graph->inflows[node] ? 0 : default_density;
    ARRAY_FOR_EACH (link, graph->to_junctions)
        previous[link->to] += link->share * previous[link->from];
    ARRAY_FOR_EACH (link, graph->to_instructions)
        next[link->to] += link->share * previous[link->from];
}

static void fill_classes(const struct skid_graph *graph, struct skid_densities *densities, bool taken_only)
{
    AUTO_FREE float *buffers = xcalloc(2 * (size_t)graph->node_count, sizeof(*buffers));
    size_t node = 0, not_taken_count = taken_only ? graph->not_taken.count : 0;
    ARRAY_FOR_EACH (function, graph->inference->model.observed->functions)
        ARRAY_FOR_EACH (instruction, function->cfg.instructions) {
            buffers[node] = densities[node].by_class[0] = instruction_is_branch(instruction);
            node++;
        }
    const struct not_taken_edge *not_taken = graph->not_taken.items;
    for (size_t i = 0; i < not_taken_count; i++)
        densities[not_taken[i].from].by_class[0] = 1 - not_taken[i].probability;
    float mean_density = taken_only ? TYPICAL_TAKEN_SHARE * graph->mean_density : graph->mean_density;
    for (unsigned skid = 1; skid < 1U << (SKID_CLASS_COUNT - 2); skid++) {
        float *previous = buffers + (skid % 2 ? 0 : graph->node_count);
        float *next = buffers + (skid % 2 ? graph->node_count : 0);
        /* Unknown code was left by a call or a return. */
        advance_densities(graph, previous, next, skid == 1 ? 1 : mean_density);
        for (size_t i = 0; skid == 1 && i < not_taken_count; i++)
            next[not_taken[i].to] =
                fmax(next[not_taken[i].to] - not_taken[i].flow / graph->inflows[not_taken[i].to], 0);
        unsigned bit_length = 32 - __builtin_clz(skid), width = 1U << (bit_length - 1);
        for (node = 0; node < graph->instruction_count; node++)
            densities[node].by_class[bit_length] += next[node] / width;
    }
}

struct skid_densities *skid_graph_compute_densities(const struct program_inference *inference, bool taken_only)
{
    CLEANUP(skid_graph_deinit) struct skid_graph graph;
    skid_graph_init(&graph, inference);
    struct skid_densities *densities = xcalloc(graph.instruction_count, sizeof(*densities));
    fill_classes(&graph, densities, taken_only);
    for (uint32_t node = 0; node < graph.instruction_count; node++)
        densities[node].by_class[SKID_CLASS_COUNT - 1] = graph.mean_density;
    return densities;
}
