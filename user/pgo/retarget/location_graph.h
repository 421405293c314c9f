/* The control flow of one source function of a target build. It is the part of a symbol's CFG that has the function's
 * code, with that of inlined callees attributed to their call sites. */
#pragma once

#include "binary/cfg/cfg.h"
#include "pgo/retarget/feature_extractor.h"

enum {
    LOCATION_GRAPH_OUTSIDE = 0 /* The node for all other code. The others are blocks, in address order. */
};

struct location_edge {
    uint32_t from, to;
    double probability; /* A guess from the block layout, which follows the compiler's static branch prediction. */
};

/* The code of one location in one node, or one call there. */
struct location_site {
    struct source_location location;
    uint32_t callee; /* A name of the target index, FEATURE_INDIRECT_CALLEE, or SOURCE_NONE for other code. */
    uint32_t node;

    uint32_t size;        /* In bytes. */
    uint32_t duplication; /* As in struct discriminator. */
};

/* A zeroed graph is empty. */
struct location_graph {
    uint32_t node_count;
    uint32_t entry;                    /* The node that runs once for each call. */
    ARRAY(struct location_edge) edges; /* Sorted by `from`. The graph is strongly connected. */
    ARRAY(struct location_site) sites; /* Sorted by location. */
};

/* Returns the graph of each function of `index`, which it only reads. A graph is empty if its code is unavailable. */
struct location_graph *location_graphs_create(const struct feature_index *index, const struct binary *binaries,
                                              size_t binary_count, const struct profile_dialect *dialect);
/* `graphs` may be NULL. */
void location_graphs_destroy(struct location_graph *graphs, size_t count);
