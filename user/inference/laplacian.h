/* Sparse Cholesky solver for the Laplacian of a connected graph, viewed as a resistor network grounded at node 0.
 * One symbolic factorization, in minimum-degree order, serves many numeric ones, and takes nearly linear time on
 * CFGs. Elimination adds only positive numbers, so conductances may span many orders of magnitude. */
#pragma once

#include "util/container/hash_table.h"

struct laplacian {
    uint32_t node_count, edge_count;
    struct hash_table edges;                    /* Node pairs, then fill-in. Freed by laplacian_analyze(). */
    ARRAY(struct laplacian_pivot) pivots;       /* In order of elimination. */
    ARRAY(struct laplacian_neighbor) neighbors; /* For each pivot, its edges to uneliminated nodes. */
    ARRAY(uint32_t) clique_edges;               /* For each pivot, the edge between each two neighbors. */
    double *conductances;                       /* For each edge. The input of laplacian_factor(). */
};

void laplacian_init(struct laplacian *network, uint32_t node_count);
void laplacian_deinit(struct laplacian *network);

/* Returns the index of the edge between two distinct nodes, which is added if it is new. */
uint32_t laplacian_add_edge(struct laplacian *network, uint32_t one, uint32_t other);

/* Symbolic factorization: call once, after adding all edges. Returns false if there is too much fill-in. */
bool laplacian_analyze(struct laplacian *network);

/* Numeric factorization: replaces each conductance with its share of its pivot's total conductance. */
void laplacian_factor(struct laplacian *network);

/* Replaces `values`, the current injected at each node, with the potential of each node. */
void laplacian_solve(const struct laplacian *network, double *values);

/* Returns the effective resistance between the ends of each edge. The caller frees the array. */
double *laplacian_compute_resistances(const struct laplacian *network);
