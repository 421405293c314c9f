/* Completes the node counts of a location graph of which only some are known. */
#pragma once

#include "pgo/retarget/location_graph.h"

#define FLOW_WEIGHT_KNOWN 1.0
#define FLOW_WEIGHT_SHARED 0.1 /* The location also has code in other nodes, so the count may be theirs. */
#define FLOW_WEIGHT_BOUND 0.02 /* The count is only an upper bound. */

struct node_observation {
    double count;
    double weight; /* One of the FLOW_WEIGHT constants, or 0 if nothing is known. */
};

/* Returns a count for each node: the flow that best fits `observations`. Where they leave it open, it follows the
 * ratios in `prior_counts`, an earlier result for the graph; or the edges' probabilities, if `prior_counts` is NULL.
 * The caller frees the result. */
double *flow_completion_solve(const struct location_graph *graph, const struct node_observation *observations,
                              const double *prior_counts);
