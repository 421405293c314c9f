/* Call-chain clustering, after Ottoni and Maher's C3. In order of descending density (executed instructions per byte),
 * each function's cluster is appended to that of its hottest caller. The clusters are then sorted by density. */
#include "pgo/function_order.h"

#define NO_NODE UINT32_MAX

/* A cluster larger than a page gains no locality, and one that mixes densities spreads hot code over more pages. */
#define MAX_CLUSTER_BYTES 4096
#define MAX_DENSITY_RATIO 4

/* A function or its cold part. The first node of a cluster also holds the cluster's totals. */
struct order_node {
    const struct symbol *symbol;
    uint32_t first, next, last;
    double executed, bytes; /* Executed instructions and size of the cluster. */
    uint32_t caller;        /* Index of the hottest caller. */
    double calls;           /* Call count from `caller`. */
};

struct order_graph {
    const struct symbols *symbols;
    ARRAY(struct order_node) nodes;
    uint32_t *node_by_symbol; /* For each symbol, 1 + the index of its node; 0 if it has none. */
};

struct order_edge {
    uint32_t caller, callee;

    double count;
};

static uint32_t find_node(const struct order_graph *graph, uint64_t address)
{
    return graph->node_by_symbol[symbols_find(graph->symbols, address) - graph->symbols->items] - 1;
}

static void add_instruction(struct order_graph *graph, const struct execution_instruction_count *instruction)
{
    const struct symbol *symbol = symbols_find(graph->symbols, instruction->address);
    uint32_t *slot = &graph->node_by_symbol[symbol - graph->symbols->items];
    if (!*slot) {
        uint32_t index = graph->nodes.count;
        ARRAY_PUSH(graph->nodes,
                   (struct order_node){symbol, index, NO_NODE, index, .bytes = symbol->size, .caller = NO_NODE});
        *slot = index + 1;
    }
    graph->nodes.items[*slot - 1].executed += instruction->count;
}

static void find_callers(struct order_graph *graph, const struct execution_counts *counts)
{
    if (!graph->nodes.count)
        return;
    CLEANUP(hash_table_deinit) struct hash_table edges = HASH_TABLE_OF(struct order_edge, count);
    ARRAY_FOR_EACH (function, counts->functions)
        ARRAY_FOR_EACH (call, function->calls) {
            struct order_edge key = {find_node(graph, call->site), find_node(graph, call->callee->address), 0};
            if (key.caller != NO_NODE && key.callee != NO_NODE && key.caller != key.callee)
                ((struct order_edge *)hash_table_upsert(&edges, &key))->count += call->count;
        }
    HASH_TABLE_FOR_EACH (struct order_edge, edge, edges) {
        struct order_node *callee = &graph->nodes.items[edge->callee];
        if (edge->count > callee->calls) {
            callee->caller = edge->caller;
            callee->calls = edge->count;
        }
    }
}

static double get_density(const struct order_node *cluster)
{
    return cluster->executed / cluster->bytes;
}

static int compare_densities(const void *left_node, const void *right_node)
{
    const struct order_node *left = *(struct order_node *const *)left_node,
                            *right = *(struct order_node *const *)right_node;
    return COMPARE(get_density(right), get_density(left)) ?: COMPARE(left, right);
}

static void merge_into_caller(struct order_node *nodes, struct order_node *cluster)
{
    struct order_node *caller = &nodes[nodes[cluster->caller].first];
    double ratio = get_density(cluster) / get_density(caller);
    if (caller == cluster || caller->bytes + cluster->bytes > MAX_CLUSTER_BYTES || ratio > MAX_DENSITY_RATIO ||
        ratio * MAX_DENSITY_RATIO < 1)
        return;
    nodes[caller->last].next = cluster - nodes;
    caller->last = cluster->last;
    caller->executed += cluster->executed;
    caller->bytes += cluster->bytes;
    for (uint32_t member = cluster - nodes; member != NO_NODE; member = nodes[member].next)
        nodes[member].first = caller->first;
}

static struct function_order cluster_and_sort(struct order_graph *graph)
{
    struct order_node *nodes = graph->nodes.items;
    AUTO_ARRAY(struct order_node *, sorted);
    ARRAY_FOR_EACH (node, graph->nodes)
        ARRAY_PUSH(sorted, node);
    ARRAY_SORT(sorted, compare_densities);
    ARRAY_FOR_EACH (node, sorted)
        if ((*node)->caller != NO_NODE)
            merge_into_caller(nodes, *node);
    ARRAY_SORT(sorted, compare_densities);
    struct function_order order = {0};
    ARRAY_FOR_EACH (node, sorted)
        if (&nodes[(*node)->first] == *node)
            for (uint32_t member = (*node)->first; member != NO_NODE; member = nodes[member].next)
                ARRAY_PUSH(order, nodes[member].symbol);
    return order;
}

struct function_order function_order_compute(const struct execution_counts *counts, const struct symbols *symbols)
{
    AUTO_FREE uint32_t *node_by_symbol = xcalloc(symbols->count, sizeof(*node_by_symbol));
    struct order_graph graph = {.symbols = symbols, .node_by_symbol = node_by_symbol};
    ARRAY_FOR_EACH (function, counts->functions)
        ARRAY_FOR_EACH (instruction, function->instructions)
            if (instruction->count > 0)
                add_instruction(&graph, instruction);
    find_callers(&graph, counts);
    struct function_order order = cluster_and_sort(&graph);
    free(graph.nodes.items);
    return order;
}

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$"

/* Any other character could end a name, or begin a comment, a pattern or a command of a linker script. */
bool function_order_accepts_name(const char *name)
{
    for (const char *next = name; *next; next++)
        if (!strchr(PLAIN_CHARACTERS, *next) && (unsigned char)*next < 0x80)
            return false;
    return true;
}
