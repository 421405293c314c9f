#include "inference/laplacian.h"

#include <sys/param.h>

enum {
    DEGREE_LIMIT = 256,
    EDGES_PER_NODE = 3,         /* The initial capacity, including fill-in. */
    CLIQUE_EDGES_PER_EDGE = 64, /* The fill-in budget. Compiled code needs 1 or 2. */
    BASE_CLIQUE_EDGES = 100000,
};

struct laplacian_edge {
    uint32_t low, high;
};

struct laplacian_pivot {
    uint32_t node, degree;
    double total_conductance; /* The sum over the edges to uneliminated nodes. */
};

struct laplacian_neighbor {
    uint32_t node, edge;
};

/* An item of a singly linked list. Item 0 ends every list. */
struct laplacian_list_item {
    uint32_t value, next;
};

struct laplacian_node {
    uint32_t edges; /* A list; includes edges to eliminated nodes. */
    uint32_t degree;
    bool eliminated;
};

struct elimination_state {
    struct laplacian *network;
    struct laplacian_node *nodes;
    ARRAY(struct laplacian_list_item) lists;
    uint32_t by_degree[DEGREE_LIMIT]; /* Lists of nodes; stale items are skipped on removal. */
    uint32_t min_degree;
};

void laplacian_init(struct laplacian *network, uint32_t node_count)
{
    *network = (struct laplacian){.node_count = node_count, .edges = HASH_TABLE_OF_KEYS(struct laplacian_edge)};
    hash_table_reserve(&network->edges, (size_t)EDGES_PER_NODE * node_count);
}

void laplacian_deinit(struct laplacian *network)
{
    hash_table_deinit(&network->edges);
    free(network->pivots.items);
    free(network->neighbors.items);
    free(network->clique_edges.items);
    free(network->conductances);
}

uint32_t laplacian_add_edge(struct laplacian *network, uint32_t one, uint32_t other)
{
    struct laplacian_edge edge = {MIN(one, other), MAX(one, other)};
    return hash_table_intern(&network->edges, &edge);
}

static void push_list_item(struct elimination_state *state, uint32_t *list, uint32_t value)
{
    ARRAY_PUSH(state->lists, (struct laplacian_list_item){value, *list});
    *list = state->lists.count - 1;
}

static void attach_edge(struct elimination_state *state, uint32_t index)
{
    const struct laplacian_edge *edge = hash_table_at(&state->network->edges, index);
    push_list_item(state, &state->nodes[edge->low].edges, index);
    push_list_item(state, &state->nodes[edge->high].edges, index);
    state->nodes[edge->low].degree++;
    state->nodes[edge->high].degree++;
}

static void enqueue_node(struct elimination_state *state, uint32_t node)
{
    uint32_t degree = state->nodes[node].degree;
    if (node == 0 || degree >= DEGREE_LIMIT)
        return;
    push_list_item(state, &state->by_degree[degree], node);
    state->min_degree = MIN(state->min_degree, degree);
}

/* Returns a node of minimum degree, or 0 if none has a degree below DEGREE_LIMIT. */
static uint32_t dequeue_node(struct elimination_state *state)
{
    for (; state->min_degree < DEGREE_LIMIT; state->min_degree++)
        for (uint32_t *list = &state->by_degree[state->min_degree]; *list;) {
            struct laplacian_list_item item = state->lists.items[*list];
            *list = item.next;
            const struct laplacian_node *node = &state->nodes[item.value];
            if (!node->eliminated && node->degree == state->min_degree)
                return item.value;
        }
    return 0;
}

/* Eliminates `node`, which makes its neighbors a clique. */
static void eliminate_node(struct elimination_state *state, uint32_t node)
{
    struct laplacian *network = state->network;
    size_t first = network->neighbors.count;
    state->nodes[node].eliminated = true;
    ARRAY_PUSH(network->pivots, (struct laplacian_pivot){.node = node, .degree = state->nodes[node].degree});
    for (uint32_t item = state->nodes[node].edges; item; item = state->lists.items[item].next) {
        uint32_t index = state->lists.items[item].value;
        const struct laplacian_edge *edge = hash_table_at(&network->edges, index);
        uint32_t other = edge->low == node ? edge->high : edge->low;
        if (!state->nodes[other].eliminated)
            ARRAY_PUSH(network->neighbors, (struct laplacian_neighbor){other, index});
    }
    const struct laplacian_neighbor *neighbors = network->neighbors.items;
    for (size_t i = first; i < network->neighbors.count; i++)
        for (size_t j = first; j < i; j++) {
            size_t old_edge_count = network->edges.count;
            uint32_t clique_edge = laplacian_add_edge(network, neighbors[i].node, neighbors[j].node);
            ARRAY_PUSH(network->clique_edges, clique_edge);
            if (clique_edge == old_edge_count)
                attach_edge(state, clique_edge);
        }
    for (size_t i = first; i < network->neighbors.count; i++) {
        state->nodes[neighbors[i].node].degree--;
        enqueue_node(state, neighbors[i].node);
    }
}

bool laplacian_analyze(struct laplacian *network)
{
    AUTO_FREE struct laplacian_node *nodes = xcalloc(network->node_count, sizeof(*nodes));
    struct elimination_state state = {.network = network, .nodes = nodes};
    size_t budget = BASE_CLIQUE_EDGES + CLIQUE_EDGES_PER_EDGE * network->edges.count;
    ARRAY_PUSH(state.lists, (struct laplacian_list_item){0});
    for (uint32_t edge = 0; edge < network->edges.count; edge++)
        attach_edge(&state, edge);
    for (uint32_t node = 0; node < network->node_count; node++)
        enqueue_node(&state, node);
    for (uint32_t node; network->clique_edges.count < budget && (node = dequeue_node(&state));)
        eliminate_node(&state, node);
    free(state.lists.items);
    network->edge_count = network->edges.count;
    hash_table_deinit(&network->edges);
    network->conductances = xcalloc(network->edge_count, sizeof(double));
    return network->pivots.count + 1 == network->node_count;
}

void laplacian_factor(struct laplacian *network)
{
    double *conductances = network->conductances;
    const struct laplacian_neighbor *neighbors = network->neighbors.items;
    const uint32_t *clique_edge = network->clique_edges.items;
    ARRAY_FOR_EACH (pivot, network->pivots) {
        double total = 0;
        for (uint32_t i = 0; i < pivot->degree; i++)
            total += conductances[neighbors[i].edge];
        for (uint32_t i = 0; i < pivot->degree; i++) {
            double conductance = conductances[neighbors[i].edge];
            for (uint32_t j = 0; j < i; j++)
                conductances[*clique_edge++] += conductance * conductances[neighbors[j].edge];
            conductances[neighbors[i].edge] = conductance / total;
        }
        pivot->total_conductance = total;
        neighbors += pivot->degree;
    }
}

void laplacian_solve(const struct laplacian *network, double *values)
{
    const double *shares = network->conductances;
    const struct laplacian_neighbor *neighbor = network->neighbors.items;
    ARRAY_FOR_EACH (pivot, network->pivots)
        for (uint32_t i = 0; i < pivot->degree; i++, neighbor++)
            values[neighbor->node] += values[pivot->node] * shares[neighbor->edge];
    values[0] = 0;
    for (size_t index = network->pivots.count; index-- > 0;) {
        const struct laplacian_pivot *pivot = &network->pivots.items[index];
        double potential = values[pivot->node] / pivot->total_conductance;
        for (uint32_t i = 0; i < pivot->degree; i++) {
            neighbor--;
            potential += values[neighbor->node] * shares[neighbor->edge];
        }
        values[pivot->node] = potential;
    }
}

/* Selected inversion, in reverse elimination order. With conductance shares s, the resistance from a pivot to its
 * neighbor i is 1 / total_conductance + sum(s[j] R[i][j]) - sum(s[j] s[k] R[j][k] for j < k). */
double *laplacian_compute_resistances(const struct laplacian *network)
{
    const double *shares = network->conductances;
    double *resistances = xcalloc(network->edge_count, sizeof(double));
    const struct laplacian_neighbor *neighbors = network->neighbors.items + network->neighbors.count;
    size_t clique_edge = network->clique_edges.count;
    for (size_t index = network->pivots.count; index-- > 0;) {
        const struct laplacian_pivot *pivot = &network->pivots.items[index];
        neighbors -= pivot->degree;
        double common = 1 / pivot->total_conductance;
        for (uint32_t i = pivot->degree; i-- > 0;)
            for (uint32_t j = i; j-- > 0;) {
                double between = resistances[network->clique_edges.items[--clique_edge]];
                resistances[neighbors[i].edge] += shares[neighbors[j].edge] * between;
                resistances[neighbors[j].edge] += shares[neighbors[i].edge] * between;
                common -= shares[neighbors[i].edge] * shares[neighbors[j].edge] * between;
            }
        for (uint32_t i = 0; i < pivot->degree; i++)
            resistances[neighbors[i].edge] += common;
    }
    return resistances;
}
