#include "inference/trace_rates.h"

#include <math.h>

#include "inference/recursion.h"

#define DECAY 0.004              /* The share of the propagated flow that samples replace at each instruction. */
#define PAIRED_DECAY 0.03        /* The same with a branch counter, whose samples are unbiased. */
#define REVERSED_DECAY 0.001     /* The same for hardware records. Whole loops keep part of their traced weight. */
#define BLOCK_PRIOR_WEIGHT 2.0   /* Shrinks a block's rate to its function's, in traced executions. */
#define FUNCTION_PRIOR_WEIGHT 20 /* Shrinks a function's rate to the binary's, in samples. */
#define STALL_ROUNDS 4           /* Stall detection and the counts depend on each other. */
#define STEPS_PER_ROUND 40

/* Hardware records are observed 30 times as densely as their samples. With this many samples in the binary, their bias
 * is as large as the noise of correcting it, and half of the correction applies. */
#define HALF_CORRECTION_SAMPLES 500

/* The share of a recursive call's flow that is propagated; the rest is estimated from the callee's mean rate.
 * Recursion has a loop gain near 1, so any error would otherwise grow without bound. */
#define RECURSION_DAMPING 0.3

/* A traced basic block. */
struct trace_node {
    uint32_t function, block;
    double traced;
    double external_entries; /* The traced entries that no transition accounts for. */
    struct circulation_observation samples;
    double mean_rate; /* The mean rate of the function. */
    double count, inflow;
};

struct trace_transition {
    uint32_t from, to;
    double share; /* The share of the count of `from` that flows to `to`. */
};

struct trace_graph {
    const struct observed_counts *observed;
    const size_t *first_block;
    bool is_reversed;        /* Flow enters a function at CFG_OUTSIDE_BLOCK, and follows its edges backward. */
    uint32_t *node_of_block; /* Node 0 stands for all blocks that were not traced. */
    ARRAY(struct trace_node) nodes;
    ARRAY(struct trace_transition) transitions;
};

static uint32_t get_node(const struct trace_graph *graph, uint32_t function, uint32_t block)
{
    return graph->node_of_block[graph->first_block[function] + block];
}

/* Returns the block at which the flow from the callers of `function` arrives. */
static uint32_t get_source_block(const struct trace_graph *graph, const struct observed_function *function)
{
    return graph->is_reversed ? CFG_OUTSIDE_BLOCK : function->cfg.edges.items[CFG_ENTRY_EDGE].to;
}

static double get_traced_count(const struct observed_function *function, uint32_t block)
{
    struct cfg_block range = function->cfg.blocks.items[block];
    double traced = observed_counts_sum_unbiased_edges(function, block);
    for (uint32_t i = range.first; i < range.first + range.count; i++)
        traced = fmax(traced, function->instructions[i].traced);
    return traced;
}

static void add_nodes(struct trace_graph *graph)
{
    ARRAY_PUSH(graph->nodes, (struct trace_node){0});
    for (uint32_t index = 0; index < graph->observed->functions.count; index++) {
        const struct observed_function *function = &graph->observed->functions.items[index];
        for (uint32_t block = graph->is_reversed ? CFG_OUTSIDE_BLOCK : 1;
             function->traced && block < function->cfg.blocks.count; block++) {
            struct trace_node node = {index, block, .traced = get_traced_count(function, block), .count = INFINITY};
            if (!node.traced)
                continue;
            const struct observed_instruction *first = &function->instructions[function->cfg.blocks.items[block].first];
            if (block == get_source_block(graph, function))
                node.external_entries = graph->is_reversed ? function->traced_edges[CFG_ENTRY_EDGE]
                                                           : fmax(first->traced - first->samples, 0);
            graph->node_of_block[graph->first_block[index] + block] = graph->nodes.count;
            ARRAY_PUSH(graph->nodes, node);
        }
    }
}

static void add_transition(struct trace_graph *graph, uint32_t from, uint32_t to, double share, double traced)
{
    if (!from || !to || !share)
        return;
    ARRAY_PUSH(graph->transitions, (struct trace_transition){from, to, share});
    graph->nodes.items[to].external_entries = fmax(graph->nodes.items[to].external_entries - traced, 0);
}

/* Returns edge `index` of `function` in the direction of the flow. */
static struct cfg_edge get_directed_edge(const struct trace_graph *graph, const struct observed_function *function,
                                         size_t index)
{
    struct cfg_edge edge = function->cfg.edges.items[index];
    return graph->is_reversed ? (struct cfg_edge){edge.to, edge.from, edge.kind} : edge;
}

/* Adds the CFG edges of function `index`. If no trace left a block, the successors' traced counts give the ratios. */
static void add_branches(struct trace_graph *graph, uint32_t index)
{
    const struct observed_function *function = &graph->observed->functions.items[index];
    struct {
        double outflow, successor_total;
    } *totals = xcalloc(function->cfg.blocks.count, sizeof(*totals));
    for (size_t i = 0; i < function->cfg.edges.count; i++) {
        struct cfg_edge edge = get_directed_edge(graph, function, i);
        totals[edge.from].outflow += function->traced_edges[i];
        totals[edge.from].successor_total += graph->nodes.items[get_node(graph, index, edge.to)].traced;
    }
    for (size_t i = 0; i < function->cfg.edges.count; i++) {
        struct cfg_edge edge = get_directed_edge(graph, function, i);
        uint32_t to = get_node(graph, index, edge.to);
        if (!to || edge.to == CFG_OUTSIDE_BLOCK)
            continue;
        double traced = function->traced_edges[i], outflow = totals[edge.from].outflow;
        add_transition(graph, get_node(graph, index, edge.from), to,
                       outflow ? traced / outflow : graph->nodes.items[to].traced / totals[edge.from].successor_total,
                       traced);
    }
    free(totals);
}

static void add_calls(struct trace_graph *graph)
{
    const struct observed_function *functions = graph->observed->functions.items;
    AUTO_FREE bool *recursive = recursion_find_back_edges(graph->observed);
    for (uint32_t i = 0; i < graph->observed->calls.count; i++) {
        const struct observed_call *call = hash_table_at(&graph->observed->calls, i);
        const struct observed_function *caller = &functions[call->caller];
        double reached = caller->instructions[call->instruction].traced;
        if (call->callee == OBSERVED_NONE || !reached)
            continue;
        uint32_t from = get_node(graph, call->caller, caller->cfg.block_of[call->instruction]);
        uint32_t to = get_node(graph, call->callee, get_source_block(graph, &functions[call->callee]));
        double propagated = recursive[i] ? RECURSION_DAMPING * call->traced : call->traced;
        add_transition(graph, from, to, propagated / reached, propagated);
    }
}

/* Updates the sample observation of each node for its current count. Returns the mean trace rate. */
static double observe_samples(struct trace_graph *graph, enum sample_model sampling)
{
    double samples = 1, traced = 1;
    for (struct trace_node *node = graph->nodes.items + 1; node < graph->nodes.items + graph->nodes.count; node++) {
        const struct observed_function *function = &graph->observed->functions.items[node->function];
        node->samples = sample_model_observe(sampling, function, node->block, node->count);
        samples += node->samples.events;
        traced += node->samples.rate * node->traced;
    }
    return traced / samples;
}

/* Sets each node's `mean_rate` to that of its function, shrunk toward `mean_rate`, the rate of the binary. */
static void average_rates(struct trace_graph *graph, double mean_rate)
{
    struct trace_node *end = graph->nodes.items + graph->nodes.count;
    for (struct trace_node *first = graph->nodes.items + 1, *next; first < end; first = next) {
        double samples = FUNCTION_PRIOR_WEIGHT, traced = FUNCTION_PRIOR_WEIGHT * mean_rate;
        for (next = first; next < end && next->function == first->function; next++) {
            samples += next->samples.events;
            traced += next->samples.rate * next->traced;
        }
        for (struct trace_node *node = first; node < next; node++)
            node->mean_rate = traced / samples;
    }
}

/* One Jacobi iteration. Each count becomes a weighted mean of the inflow, the block's samples and the prior. */
static void propagate_counts(struct trace_graph *graph, double decay)
{
    struct trace_node *nodes = graph->nodes.items;
    ARRAY_FOR_EACH (transition, graph->transitions)
        nodes[transition->to].inflow += transition->share * nodes[transition->from].count;
    for (struct trace_node *node = nodes + 1; node < nodes + graph->nodes.count; node++) {
        node->count = (node->inflow + decay * node->samples.events +
                       (node->external_entries + BLOCK_PRIOR_WEIGHT) / node->mean_rate) /
                      (1 + decay * node->samples.rate + BLOCK_PRIOR_WEIGHT / node->traced);
        node->inflow = 0;
    }
}

/* Sets the counts as if every block had the same `rate`. */
static void assume_uniform_rate(struct trace_graph *graph, double rate)
{
    ARRAY_FOR_EACH (node, graph->nodes)
        node->count = node->traced / rate;
}

/* Moves the counts toward those at the uniform `rate`, the further the fewer samples there are. */
static void shrink_counts(struct trace_graph *graph, double rate)
{
    double samples = 0;
    ARRAY_FOR_EACH (function, graph->observed->functions)
        samples += function->samples;
    double exponent = HALF_CORRECTION_SAMPLES / (samples + HALF_CORRECTION_SAMPLES);
    for (struct trace_node *node = graph->nodes.items + 1; node < graph->nodes.items + graph->nodes.count; node++)
        node->count *= pow(node->traced / rate / node->count, exponent);
}

static double choose_decay(const struct trace_graph *graph, enum sample_model sampling)
{
    if (graph->is_reversed)
        return sampling == SAMPLING_BY_COST ? REVERSED_DECAY : PAIRED_DECAY;
    return sampling == SAMPLING_PAIRED ? PAIRED_DECAY : DECAY;
}

/* Iterates the counts toward their fixed point. Returns the mean rate of the binary. */
static double solve_counts(struct trace_graph *graph, enum sample_model sampling)
{
    if (graph->observed->trace_position == TRACES_UNIFORM) {
        assume_uniform_rate(graph, graph->observed->uniform_trace_rate);
        return graph->observed->uniform_trace_rate;
    }
    assume_uniform_rate(graph, observe_samples(graph, sampling));
    double mean_rate = observe_samples(graph, sampling);
    assume_uniform_rate(graph, mean_rate);
    for (int round = 0; round < STALL_ROUNDS; round++) {
        observe_samples(graph, sampling);
        average_rates(graph, mean_rate);
        for (int step = 0; step < STEPS_PER_ROUND; step++)
            propagate_counts(graph, choose_decay(graph, sampling));
    }
    if (graph->is_reversed)
        shrink_counts(graph, mean_rate);
    return mean_rate;
}

void trace_rates_init(struct trace_rates *rates, const struct observed_counts *observed, enum sample_model sampling)
{
    *rates = (struct trace_rates){
        .function_count = observed->functions.count,
        .first_block = xcalloc(observed->functions.count, sizeof(size_t)),
    };
    size_t block_count = 0;
    for (size_t i = 0; i < observed->functions.count; i++) {
        rates->first_block[i] = block_count;
        block_count += observed->functions.items[i].cfg.blocks.count;
    }
    rates->blocks = xcalloc(block_count, sizeof(*rates->blocks));
    AUTO_FREE uint32_t *node_of_block = xcalloc(block_count, sizeof(*node_of_block));
    struct trace_graph graph = {observed, rates->first_block, observed->trace_position == TRACES_BEFORE_SAMPLES,
                                .node_of_block = node_of_block};
    add_nodes(&graph);
    for (uint32_t i = 0; i < observed->functions.count; i++)
        if (observed->functions.items[i].traced)
            add_branches(&graph, i);
    add_calls(&graph);
    if (graph.nodes.count > 1)
        rates->mean_rate = solve_counts(&graph, sampling);
    for (const struct trace_node *node = graph.nodes.items + 1; node < graph.nodes.items + graph.nodes.count; node++)
        rates->blocks[rates->first_block[node->function] + node->block] =
            (struct circulation_observation){node->traced, node->traced / node->count};
    free(graph.nodes.items);
    free(graph.transitions.items);
}

void trace_rates_deinit(struct trace_rates *rates)
{
    free(rates->first_block);
    free(rates->blocks);
}

struct circulation_observation trace_rates_get(const struct trace_rates *rates, uint32_t function, uint32_t block)
{
    if (function < rates->function_count && rates->blocks[rates->first_block[function] + block].events)
        return rates->blocks[rates->first_block[function] + block];
    return (struct circulation_observation){0, block == CFG_OUTSIDE_BLOCK ? 0 : rates->mean_rate};
}
