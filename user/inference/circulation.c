/* The solution minimizes the negative log-likelihood, sum(rate x flow - events x log(flow)), subject to flow
 * conservation. With a Lagrange multiplier (potential) for each node, the optimum has flow x reduced_cost = events
 * on every arc. Each step of Newton's method on these equations solves one Laplacian system, in which an arc has the
 * conductance flow / reduced_cost. */
#include "inference/circulation.h"

#include <math.h>
#include <sys/param.h>

#define WARM_STEPS 20         /* After this many steps, the warm start is abandoned. */
#define COLD_STEPS 100        /* About 20 are needed. */
#define MIN_STEP_RATIO 0.1    /* A step keeps at least this share of each flow and reduced cost. */
#define MIN_PRODUCT_RATIO 0.3 /* Bounds flow x reduced_cost / events; below it, steps overshoot. */
#define TOLERANCE 0.02
#define FALLBACK_BLEND 0.01 /* Gives a finite flow to an arc whose rate is 0. */
#define MIN_VARIANCE_RATIO 1e-12

void circulation_init(struct circulation *circulation, uint32_t node_count, struct circulation_arc *arcs,
                      size_t arc_count)
{
    *circulation = (struct circulation){.arcs = arcs, .arc_count = arc_count};
    laplacian_init(&circulation->network, node_count);
    for (struct circulation_arc *arc = arcs; arc < arcs + arc_count; arc++) {
        arc->edge = laplacian_add_edge(&circulation->network, arc->from, arc->to);
        arc->flow = 0;
    }
    circulation->is_solvable = laplacian_analyze(&circulation->network);
}

void circulation_deinit(struct circulation *circulation)
{
    laplacian_deinit(&circulation->network);
    free(circulation->arcs);
}

/* Sets each arc's flow and variance from its own observation plus `blend` times the mean observation. */
static void set_unconstrained_flows(struct circulation *circulation, double blend)
{
    struct circulation_arc *arcs = circulation->arcs, *end = arcs + circulation->arc_count;
    struct circulation_observation prior = {0};
    for (const struct circulation_arc *arc = arcs; arc < end; arc++) {
        prior.events += arc->observation.events * blend / circulation->arc_count;
        prior.rate += arc->observation.rate * blend / circulation->arc_count;
    }
    for (struct circulation_arc *arc = arcs; arc < end; arc++) {
        arc->reduced_cost = arc->observation.rate + prior.rate;
        arc->flow = (arc->observation.events + prior.events) / arc->reduced_cost;
        arc->variance = arc->flow / arc->reduced_cost;
    }
}

/* Returns the flow of `arc` at `reduced_cost`, by linearizing flow x reduced_cost = events. */
static double predict_flow(const struct circulation_arc *arc, double reduced_cost)
{
    return arc->flow + (arc->observation.events - arc->flow * reduced_cost) / arc->reduced_cost;
}

/* Computes the changes in `potentials` that make the linearized flows conserved. */
static void find_potentials(struct circulation *circulation, double *potentials)
{
    struct laplacian *network = &circulation->network;
    memset(potentials, 0, network->node_count * sizeof(double));
    memset(network->conductances, 0, network->edge_count * sizeof(double));
    for (struct circulation_arc *arc = circulation->arcs; arc < circulation->arcs + circulation->arc_count; arc++) {
        double flow = predict_flow(arc, arc->exact_reduced_cost);
        potentials[arc->from] += flow;
        potentials[arc->to] -= flow;
        arc->conductance = arc->flow / arc->reduced_cost;
        network->conductances[arc->edge] += arc->conductance;
    }
    laplacian_factor(network);
    laplacian_solve(network, potentials);
}

/* Applies a Newton step, and returns whether the iteration has converged. Clamping each arc separately takes far
 * fewer steps than a common step length. A step in which no flow was clamped conserves flow exactly. */
static bool apply_newton_step(struct circulation *circulation, const double *potentials)
{
    bool has_converged = true;
    for (struct circulation_arc *arc = circulation->arcs; arc < circulation->arcs + circulation->arc_count; arc++) {
        double reduced_cost = arc->exact_reduced_cost += potentials[arc->from] - potentials[arc->to];
        double flow = predict_flow(arc, reduced_cost), events = arc->observation.events;
        arc->flow = MAX(MIN_STEP_RATIO * arc->flow, flow);
        arc->reduced_cost = MAX(MIN_STEP_RATIO * arc->reduced_cost, reduced_cost);
        has_converged &= arc->flow == flow && fabs(flow * reduced_cost - events) < TOLERANCE * events;
        if (arc->flow * arc->reduced_cost < MIN_PRODUCT_RATIO * events)
            arc->reduced_cost = MIN_PRODUCT_RATIO * events / arc->flow;
    }
    return has_converged;
}

static bool run_newton(struct circulation *circulation, int max_steps)
{
    for (size_t i = 0; i < circulation->arc_count; i++)
        circulation->arcs[i].exact_reduced_cost = circulation->arcs[i].observation.rate;
    AUTO_FREE double *potentials = xmalloc(circulation->network.node_count * sizeof(double));
    for (int step = 0; step < max_steps; step++) {
        find_potentials(circulation, potentials);
        if (apply_newton_step(circulation, potentials))
            return true;
    }
    return false;
}

static bool find_flows(struct circulation *circulation)
{
    if (circulation->arcs[0].flow && run_newton(circulation, WARM_STEPS))
        return true;
    set_unconstrained_flows(circulation, 1);
    return run_newton(circulation, COLD_STEPS);
}

void circulation_solve(struct circulation *circulation)
{
    circulation->is_conserved = circulation->is_solvable && find_flows(circulation);
    if (!circulation->is_conserved) {
        set_unconstrained_flows(circulation, FALLBACK_BLEND);
        return;
    }
    /* Laplace approximation: conservation reduces an arc's variance c to c (1 - c R), for effective resistance R. */
    AUTO_FREE double *resistances = laplacian_compute_resistances(&circulation->network);
    for (struct circulation_arc *arc = circulation->arcs; arc < circulation->arcs + circulation->arc_count; arc++)
        arc->variance = arc->conductance * MAX(MIN_VARIANCE_RATIO, 1 - arc->conductance * resistances[arc->edge]);
}
