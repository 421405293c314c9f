/* Maximum-likelihood circulation: finds the conserved flow in a strongly connected graph that best explains one
 * Poisson observation for each arc. This is a minimum-cost flow problem with convex costs. */
#pragma once

#include "inference/laplacian.h"

/* An observation of a flow: `events` is a Poisson variate with mean flow x `rate`, the sampling rate. Alone, it
 * estimates the flow as events / rate with variance events / rate^2. Independent observations add memberwise. */
struct circulation_observation {
    double events;
    double rate;
};

struct circulation_arc {
    uint32_t from, to;                          /* Distinct nodes. */
    struct circulation_observation observation; /* Needs events > 0 on each arc, and rate > 0 in each cycle. */
    double flow;                                /* The result. */
    double variance;                            /* The posterior variance of `flow`. */

    /* Private to the solver. */
    double exact_reduced_cost; /* rate + potential[from] - potential[to] */
    double reduced_cost;       /* `exact_reduced_cost`, clamped to stay positive. */
    double conductance;        /* flow / reduced_cost at the last factorization. */
    uint32_t edge;
};

struct circulation {
    struct circulation_arc *arcs;
    size_t arc_count;
    struct laplacian network;
    bool is_solvable;  /* False if factoring `network` would cause too much fill-in. */
    bool is_conserved; /* Whether the last circulation_solve() converged. */
};

/* Takes ownership of `arcs`, in which only `from` and `to` need be set. */
void circulation_init(struct circulation *circulation, uint32_t node_count, struct circulation_arc *arcs,
                      size_t arc_count);
void circulation_deinit(struct circulation *circulation);

/* Sets `flow` and `variance` of every arc, warm-starting from the previous solution. If the graph is not solvable or
 * the iteration does not converge, each arc gets the estimate of its own observation and `is_conserved` is false. */
void circulation_solve(struct circulation *circulation);
