#include "pgo/retarget/flow_completion.h"

#include <math.h>

#include "inference/circulation.h"

#define GUESS_WEIGHT 0.001
#define MIN_COUNT 1e-7 /* Relative to the largest count. Every arc needs some flow. */
/* A guess pushes this much flow into a node that the known counts exclude. Such a node gets 0. */
#define RESIDUAL_SHARE (4 * GUESS_WEIGHT)
#define PROPAGATION_SWEEPS 12

static bool is_known(struct node_observation observation)
{
    return observation.weight > FLOW_WEIGHT_BOUND;
}

static double apply_observation(struct node_observation observation, double guess)
{
    if (is_known(observation))
        return observation.count;
    return observation.weight > 0 ? fmin(guess, observation.count) : guess;
}

static double guess_entry_count(const struct location_graph *graph, const struct node_observation *observations)
{
    if (is_known(observations[graph->entry]))
        return observations[graph->entry].count;
    for (uint32_t node = 0; node < graph->node_count; node++)
        if (is_known(observations[node]))
            return observations[node].count;
    return 0;
}

/* Gauss-Seidel iteration in address order. Each sweep adds one iteration to every loop. */
static void propagate_probabilities(const struct location_graph *graph, const struct node_observation *observations,
                                    double *guesses)
{
    AUTO_FREE double *inflows = xcalloc(graph->node_count, sizeof(*inflows));
    double entry_count = guess_entry_count(graph, observations);
    for (int sweep = 0; sweep < PROPAGATION_SWEEPS; sweep++) {
        inflows[LOCATION_GRAPH_OUTSIDE] = entry_count;
        const struct location_edge *edge = graph->edges.items, *end = edge + graph->edges.count;
        for (uint32_t node = 0; node < graph->node_count; node++) {
            guesses[node] = apply_observation(observations[node], inflows[node]);
            inflows[node] = 0;
            for (; edge < end && edge->from == node; edge++)
                inflows[edge->to] += guesses[node] * edge->probability;
        }
    }
}

static void scale_prior_counts(const struct location_graph *graph, const struct node_observation *observations,
                               const double *prior_counts, double *guesses)
{
    double known_sum = 0, prior_sum = 0;
    for (uint32_t node = 0; node < graph->node_count; node++) {
        known_sum += is_known(observations[node]) ? observations[node].weight * observations[node].count : 0;
        prior_sum += is_known(observations[node]) ? observations[node].weight * prior_counts[node] : 0;
    }
    if (prior_sum <= 0) {
        propagate_probabilities(graph, observations, guesses);
        return;
    }
    for (uint32_t node = 0; node < graph->node_count; node++)
        guesses[node] = apply_observation(observations[node], prior_counts[node] * known_sum / prior_sum);
}

/* As in function_inference.h, arc N joins the two halves of node N. */
static void init_network(struct circulation *circulation, const struct location_graph *graph,
                         const struct node_observation *observations, const double *guesses, double unit)
{
    size_t arc_count = graph->node_count + graph->edges.count;
    struct circulation_arc *arcs = xcalloc(arc_count, sizeof(*arcs)), *arc = arcs;
    for (uint32_t node = 0; node < graph->node_count; node++) {
        bool is_observed = observations[node].weight > 0 && guesses[node] == observations[node].count;
        double weight = is_observed ? observations[node].weight : GUESS_WEIGHT;
        *arc++ = (struct circulation_arc){
            2 * node, 2 * node + 1, .observation = {weight * guesses[node] / unit + GUESS_WEIGHT * MIN_COUNT, weight}};
    }
    ARRAY_FOR_EACH (edge, graph->edges)
        *arc++ = (struct circulation_arc){2 * edge->from + 1, 2 * edge->to,
                                          .observation = {.events = GUESS_WEIGHT * MIN_COUNT}};
    circulation_init(circulation, 2 * graph->node_count, arcs, arc_count);
}

double *flow_completion_solve(const struct location_graph *graph, const struct node_observation *observations,
                              const double *prior_counts)
{
    double *counts = xcalloc(graph->node_count, sizeof(*counts)), unit = 0;
    if (prior_counts)
        scale_prior_counts(graph, observations, prior_counts, counts);
    else
        propagate_probabilities(graph, observations, counts);
    for (uint32_t node = 0; node < graph->node_count; node++)
        unit = fmax(unit, counts[node]);
    if (unit <= 0)
        return counts;
    CLEANUP(circulation_deinit) struct circulation circulation;
    init_network(&circulation, graph, observations, counts, unit);
    circulation_solve(&circulation);
    for (uint32_t node = 0; node < graph->node_count && circulation.is_conserved; node++) {
        double count = circulation.arcs[node].flow * unit;
        counts[node] = count < fmax(RESIDUAL_SHARE * counts[node], 100 * MIN_COUNT * unit) ? 0 : count;
    }
    return counts;
}
