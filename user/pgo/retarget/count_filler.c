#include "pgo/retarget/count_filler.h"

#include <math.h>

#include "pgo/retarget/flow_completion.h"
#include "util/process/parallel.h"

#define COLD_SHARE 0.01

enum {
    FUNCTIONS_PER_THREAD = 64,
    MAX_CALL_DEPTH = 12, /* Through new functions. Also ends recursion. */
};

struct changed_instance {
    uint32_t instance;
    double *node_counts;
};

struct function_state {
    bool is_new; /* It has no counterpart in the old build. */
    bool is_classified, is_changed;
    bool is_measured;   /* Its top-level instance has counts from the old build, so calls add nothing to it. */
    bool has_fragments; /* Its top-level instance has lines from other functions, and is not yet completed. */
    ARRAY(struct changed_instance) instances; /* Those that have counts, if the function has changed. */
    double pending_calls;
    double *prior_counts; /* The node counts, summed over its instances; NULL before their first use. */
};

struct count_filler {
    struct moved_counts *moved;
    const struct location_map *map;
    const struct feature_index *target;
    const struct location_graph *graphs;
    const struct count_table *newer_counts;
    struct count_table by_instance, by_definition; /* The moved counts. */
    struct function_state *functions;
    double max_count; /* Guesses multiply through nested loops and calls, so they are limited to this measured count. */
};

/* The known counts of one instance or function. */
struct count_source {
    const struct count_table *table;
    uint32_t key;
};

static const struct location_site *find_location_end(const struct location_graph *graph,
                                                     const struct location_site *site)
{
    const struct location_site *end = site;
    while (end < graph->sites.items + graph->sites.count && !source_location_compare(end->location, site->location))
        end++;
    return end;
}

static void raise_observation(struct node_observation *observation, double count, double weight)
{
    if (weight > observation->weight || (weight == observation->weight && count > observation->count))
        *observation = (struct node_observation){count, weight};
}

/* As in the compiler, a node has the largest count of its locations. A location with code in several nodes is observed
 * at its call, or else at its largest part. */
static void observe_location(const struct location_site *first, const struct location_site *end, double count,
                             struct node_observation *observations)
{
    const struct location_site *primary = first;
    for (const struct location_site *site = first; site < end; site++) {
        int call_order = COMPARE(site->callee != SOURCE_NONE, primary->callee != SOURCE_NONE);
        if ((call_order ?: COMPARE(site->size, primary->size)) > 0)
            primary = site;
    }
    raise_observation(&observations[primary->node], count / primary->duplication,
                      first->node == end[-1].node ? FLOW_WEIGHT_KNOWN : FLOW_WEIGHT_SHARED);
}

static uint32_t find_callee(const struct count_filler *filler, const struct location_site *site)
{
    bool is_direct = site->callee != SOURCE_NONE && site->callee != FEATURE_INDIRECT_CALLEE;
    return is_direct ? feature_index_find_function(filler->target, filler->target->strings.items[site->callee])
                     : SOURCE_NONE;
}

/* A call cannot run more often than its callee did, if the old build had that. Returns a negative number otherwise. */
static double find_call_bound(const struct count_filler *filler, const struct location_site *site)
{
    if (site->callee == SOURCE_NONE || site->callee == FEATURE_INDIRECT_CALLEE)
        return -1;
    if (!feature_index_has_name(filler->map->old_index, filler->target->strings.items[site->callee]))
        return -1;
    uint32_t callee = find_callee(filler, site);
    return callee == SOURCE_NONE
               ? 0
               : fmax(count_table_find_max(&filler->by_definition, filler->map->definitions[callee]), 0);
}

static struct node_observation *observe_nodes(const struct count_filler *filler, const struct location_graph *graph,
                                              struct count_source source, bool uses_bounds)
{
    struct node_observation *observations = xcalloc(graph->node_count, sizeof(*observations));
    for (const struct location_site *first = graph->sites.items, *end; first < graph->sites.items + graph->sites.count;
         first = end) {
        end = find_location_end(graph, first);
        double count = count_table_find(source.table, source.key, first->location);
        if (count >= 0)
            observe_location(first, end, count, observations);
    }
    ARRAY_FOR_EACH (site, graph->sites) {
        double bound = uses_bounds && observations[site->node].weight <= 0 ? find_call_bound(filler, site) : -1;
        if (bound >= 0)
            observations[site->node] = (struct node_observation){bound, FLOW_WEIGHT_BOUND};
    }
    return observations;
}

static bool has_newer_counts(const struct count_filler *filler, uint32_t function)
{
    return count_table_find_max(filler->newer_counts, filler->map->definitions[function]) > 0;
}

/* Any profile lacks the locations that its build optimized away, and the compiler infers them. But in a sum, one that
 * only the newer build has would look colder than its neighbors. */
static bool needs_count(const struct count_filler *filler, uint32_t function, struct source_location location)
{
    enum location_origin origin = location_map_get_origin(filler->map, (struct function_location){function, location});
    return origin == LOCATION_NEW || (origin == LOCATION_OPTIMIZED_AWAY && has_newer_counts(filler, function));
}

/* Returns NULL for a function without counts. */
static const double *get_prior_counts(struct count_filler *filler, uint32_t function)
{
    bool is_newer = has_newer_counts(filler, function);
    struct count_source source = {is_newer ? filler->newer_counts : &filler->by_definition,
                                  filler->map->definitions[function]};
    if (!filler->functions[function].prior_counts && count_table_find_max(source.table, source.key) > 0) {
        const struct location_graph *graph = &filler->graphs[function];
        AUTO_FREE struct node_observation *observations = observe_nodes(filler, graph, source, !is_newer);
        filler->functions[function].prior_counts = flow_completion_solve(graph, observations, NULL);
    }
    return filler->functions[function].prior_counts;
}

static bool has_inline_instance(const struct count_filler *filler, uint32_t instance, struct source_location call_site,
                                uint32_t callee)
{
    const struct source_counts *counts = &filler->moved->counts;
    struct source_instance key = {instance,
                                  string_table_find(&counts->names, feature_index_get_name(filler->target, callee)),
                                  .call_site = call_site};
    for (; callee != SOURCE_NONE; callee = feature_index_get_function(filler->target, callee)->next) {
        key.declaration = feature_index_get_function(filler->target, callee)->declaration;
        if (hash_table_find(&counts->instances, &key) != HASH_TABLE_NONE)
            return true;
    }
    return false;
}

static void add_call(struct count_filler *filler, uint32_t instance, const struct location_site *site, double count)
{
    struct source_counts *counts = &filler->moved->counts;
    uint32_t callee = find_callee(filler, site);
    if (callee == SOURCE_NONE || count <= 0)
        return;
    filler->functions[callee].pending_calls += count;
    uint32_t name = string_table_intern(&counts->names, feature_index_get_name(filler->target, callee));
    if (counts->dialect.has_direct_targets)
        ARRAY_PUSH(counts->records, (struct source_record){instance, site->location, name, count});
}

/* Calls are summed over their copies. Other code is counted by its hottest part. */
static void add_line(struct count_filler *filler, uint32_t instance, const struct location_site *first,
                     const struct location_site *end, const double *node_counts)
{
    double max_count = 0, call_count = -1, bytes = 0;
    for (const struct location_site *site = first; site < end; site++) {
        double count = node_counts[site->node];
        max_count = fmax(max_count, count * site->duplication);
        call_count = site->callee == SOURCE_NONE ? call_count : fmax(call_count, 0) + count;
        bytes += count * site->size;
    }
    double count = call_count < 0 ? max_count : call_count;
    ARRAY_PUSH(filler->moved->counts.records, (struct source_record){instance, first->location, SOURCE_NONE, count});
    source_counts_get_instance(&filler->moved->counts, instance)->executed_bytes += bytes;
    filler->moved->weights.inferred += count;
}

/* The line that an old one was matched to may be another, which a newer build shows to be rare. */
static bool is_cold_in_newer(const struct count_filler *filler, uint32_t function, struct source_location location)
{
    double count = count_table_find(filler->newer_counts, filler->map->definitions[function], location);
    return count >= 0 &&
           count <= COLD_SHARE * count_table_find_max(filler->newer_counts, filler->map->definitions[function]);
}

/* Fills the locations of `instance` for which `known` has no count. With `only_new`, those that the old build had are
 * left out: the instance lacks them because the compiler removed that path. */
static void add_lines(struct count_filler *filler, uint32_t instance, struct count_source known, bool only_new,
                      const double *node_counts)
{
    uint32_t function = filler->moved->functions.items[instance];
    const struct location_graph *graph = &filler->graphs[function];
    for (const struct location_site *first = graph->sites.items, *end; first < graph->sites.items + graph->sites.count;
         first = end) {
        end = find_location_end(graph, first);
        double count = count_table_find(known.table, known.key, first->location);
        bool is_new = needs_count(filler, function, first->location);
        bool is_filled = count < 0 && (is_new || !only_new);
        for (const struct location_site *site = first; site < end; site++) {
            uint32_t callee = find_callee(filler, site);
            if (callee == SOURCE_NONE || has_inline_instance(filler, instance, site->location, callee))
                continue;
            if (is_filled ||
                (filler->functions[callee].is_new && !is_cold_in_newer(filler, function, first->location))) {
                add_call(filler, instance, site, node_counts[site->node]);
                is_filled |= count < 0;
            }
        }
        if (is_filled)
            add_line(filler, instance, first, end, node_counts);
    }
}

/* Solves the graph of `function` with the counts of `known`, and with `entry_count` unless that is 0. Returns NULL if
 * there is no graph. Different functions may be solved concurrently. */
static double *solve_instance(struct count_filler *filler, uint32_t function, struct count_source known,
                              double entry_count)
{
    const struct location_graph *graph = &filler->graphs[function];
    if (!graph->node_count)
        return NULL;
    bool is_newer = has_newer_counts(filler, function);
    AUTO_FREE struct node_observation *observations = observe_nodes(filler, graph, known, !is_newer);
    if (entry_count > 0)
        raise_observation(&observations[graph->entry], entry_count, FLOW_WEIGHT_KNOWN);
    bool is_only_instance = known.key != SOURCE_NONE && filler->functions[function].instances.count == 1;
    double *node_counts = flow_completion_solve(
        graph, observations, is_only_instance && !is_newer ? NULL : get_prior_counts(filler, function));
    for (uint32_t node = 0; node < graph->node_count; node++)
        node_counts[node] = fmin(node_counts[node], filler->max_count);
    return node_counts;
}

static void solve_changed_function(void *context, size_t function)
{
    struct count_filler *filler = context;
    ARRAY_FOR_EACH (changed, filler->functions[function].instances)
        changed->node_counts =
            solve_instance(filler, function, (struct count_source){&filler->by_instance, changed->instance},
                           source_counts_get_instance(&filler->moved->counts, changed->instance)->head);
}

static void fill_changed_instances(struct count_filler *filler)
{
    struct moved_counts *moved = filler->moved;
    AUTO_ARRAY(uint32_t, functions);
    for (uint32_t i = 0; i < moved->counts.instances.count; i++) {
        const struct source_instance *instance = source_counts_get_instance(&moved->counts, i);
        if (moved->functions.items[i] == SOURCE_NONE)
            continue;
        struct function_state *state = &filler->functions[moved->functions.items[i]];
        bool has_counts = count_table_find_max(&filler->by_instance, i) > 0;
        if (instance->parent == SOURCE_NONE) {
            state->is_measured = moved->is_complete.items[i] && has_counts;
            state->has_fragments = !moved->is_complete.items[i] && has_counts;
        }
        if (!moved->is_complete.items[i] || !state->is_changed || (!has_counts && instance->head <= 0))
            continue;
        if (!state->instances.count)
            ARRAY_PUSH(functions, moved->functions.items[i]);
        ARRAY_PUSH(state->instances, (struct changed_instance){i, NULL});
    }
    parallel_for(filler->target->functions.count, FUNCTIONS_PER_THREAD, solve_changed_function, filler);
    ARRAY_FOR_EACH (function, functions)
        ARRAY_FOR_EACH (changed, filler->functions[*function].instances) {
            AUTO_FREE double *node_counts = changed->node_counts;
            add_lines(filler, changed->instance, (struct count_source){&filler->by_instance, changed->instance}, true,
                      node_counts);
        }
}

/* Calls may reach a function in several rounds. Only the first accounts for its fragments. */
static void fill_called_functions(struct count_filler *filler)
{
    for (int round = 0; round < MAX_CALL_DEPTH; round++)
        for (uint32_t function = 0; function < filler->target->functions.count; function++) {
            struct function_state *state = &filler->functions[function];
            double call_count = state->pending_calls;
            if (state->is_measured || (call_count <= 0 && !(state->has_fragments && round == MAX_CALL_DEPTH / 2)))
                continue;
            uint32_t instance = moved_counts_add_top_level(filler->moved, filler->target, function);
            struct count_source known = {&filler->by_instance, state->has_fragments ? instance : SOURCE_NONE};
            state->pending_calls = 0;
            state->is_measured = state->has_fragments;
            AUTO_FREE double *node_counts = solve_instance(filler, function, known, call_count);
            add_lines(filler, instance, known, false, node_counts);
            if (node_counts)
                source_counts_get_instance(&filler->moved->counts, instance)->head +=
                    node_counts[filler->graphs[function].entry];
        }
}

/* A function has changed if it has a location that no old one maps to, or calls a new function. */
static bool is_changed(const struct count_filler *filler, uint32_t function)
{
    struct source_location previous = {SOURCE_NONE, 0};
    ARRAY_FOR_EACH (row, feature_index_get_function(filler->target, function)->rows) {
        struct source_location location = feature_row_get_location(*row);
        uint32_t callee = feature_index_find_callee(filler->target, *row);
        if ((callee != SOURCE_NONE && filler->functions[callee].is_new) ||
            (source_location_compare(location, previous) && needs_count(filler, function, location)))
            return true;
        previous = location;
    }
    return false;
}

/* Returns whether any function that has counts has changed. */
static bool classify_functions(struct count_filler *filler)
{
    size_t count = filler->target->functions.count;
    for (uint32_t i = 0; i < count; i++)
        filler->functions[i].is_new =
            !feature_index_has_name(filler->map->old_index, feature_index_get_name(filler->target, i));
    for (size_t i = 0; i < filler->map->matches.function_count; i++)
        if (filler->map->matches.counterparts[i] != SOURCE_NONE)
            filler->functions[filler->map->matches.counterparts[i]].is_new = false;
    bool has_changed = false;
    ARRAY_FOR_EACH (function, filler->moved->functions) {
        if (*function == SOURCE_NONE || filler->functions[*function].is_classified)
            continue;
        filler->functions[*function].is_classified = true;
        has_changed |= filler->functions[*function].is_changed = is_changed(filler, *function);
    }
    return has_changed;
}

void count_filler_run(struct moved_counts *moved, const struct location_map *map, const struct location_graph *graphs,
                      const struct count_table *newer_counts)
{
    AUTO_FREE struct function_state *functions = xcalloc(map->new_index->functions.count, sizeof(*functions));
    struct count_filler filler = {moved,
                                  map,
                                  map->new_index,
                                  graphs,
                                  newer_counts,
                                  count_table_create(),
                                  count_table_create(),
                                  functions,
                                  source_counts_get_max(&moved->counts)};
    if (!classify_functions(&filler))
        return;
    count_table_add_instances(&filler.by_instance, &moved->counts);
    count_table_add_by_definition(&filler.by_definition, &filler.by_instance, &moved->counts, filler.target,
                                  map->definitions);
    fill_changed_instances(&filler);
    fill_called_functions(&filler);
    source_counts_merge_records(&moved->counts);
    for (size_t i = 0; i < filler.target->functions.count; i++) {
        free(functions[i].prior_counts);
        free(functions[i].instances.items);
    }
    count_table_deinit(&filler.by_instance);
    count_table_deinit(&filler.by_definition);
}
