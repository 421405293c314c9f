#include "callgraph/call_diff.h"

#include <math.h>

#define NOISE_STANDARD_ERRORS 2

static struct weight get_side_total(const struct call_diff *diff, enum diff_side side)
{
    return call_tree_get_node(&diff->trees[side].nodes, CALL_ROOT)->total;
}

static void match_functions(struct call_diff *diff)
{
    CLEANUP(string_table_deinit) struct string_table names = {0};
    CLEANUP(hash_table_deinit) struct hash_table present = HASH_TABLE_OF_KEYS(uint32_t[2]);
    for (enum diff_side side = DIFF_BEFORE; side < DIFF_SIDE_COUNT; side++)
        HASH_TABLE_FOR_EACH (struct call_function, function, diff->trees[side].functions.entries)
            hash_table_intern(&present, (uint32_t[]){side, string_table_intern(&names, function->binary_name)});
    for (enum diff_side side = DIFF_BEFORE; side < DIFF_SIDE_COUNT; side++) {
        uint32_t *match = diff->matches[side] = xcalloc(diff->trees[side].functions.entries.count, sizeof(*match));
        HASH_TABLE_FOR_EACH (struct call_function, function, diff->trees[side].functions.entries) {
            uint32_t binary = string_table_intern(&names, function->binary_name);
            bool is_in_both = hash_table_find(&present, (uint32_t[]){!side, binary}) != HASH_TABLE_NONE;
            uint32_t key[] = {string_table_intern(&names, function->name), is_in_both ? binary : HASH_TABLE_NONE};
            *match = hash_table_intern(&diff->functions, key);
            struct matched_function *matched = call_diff_get_function(diff, *match++);
            matched->function = function;
            matched->side = side;
            weight_add(&matched->self[side], function->self);
        }
    }
}

/* One stack can have several functions of one name, so their totals cannot be added. */
static void sum_totals(struct call_diff *diff, enum diff_side side)
{
    AUTO_FREE struct weight *totals =
        call_tree_sum_totals_by_key(&diff->trees[side], diff->matches[side], diff->functions.count);
    const struct weight *total = totals;
    HASH_TABLE_FOR_EACH (struct matched_function, matched, diff->functions)
        matched->total[side] = *total++;
}

static double count_effective_samples(const struct sample_selection *selection, double total_period)
{
    double sum_of_squares = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, selection->recording->samples)
        if (sample->weight.count && selection_has_sample(selection, sample))
            sum_of_squares += (double)sample->weight.period * sample->weight.period / sample->weight.count;
    return sum_of_squares ? total_period * total_period / sum_of_squares : 1;
}

void call_diff_init(struct call_diff *diff, const struct sample_selection *const *selections,
                    struct call_tree_options options)
{
    *diff = (struct call_diff){.functions = HASH_TABLE_OF(struct matched_function, function), .is_exact = true};
    for (enum diff_side side = DIFF_BEFORE; side < DIFF_SIDE_COUNT; side++) {
        const struct sample_selection *selection = selections[side];
        call_tree_init(&diff->trees[side], selection, options);
        struct weight total = get_side_total(diff, side);
        diff->effective_counts[side] = count_effective_samples(selection, total.period);
        diff->is_exact &= total.count == total.period &&
                          recording_get_event(selection->recording, selection->event)->kind == EVENT_OTHER;
    }
    match_functions(diff);
    sum_totals(diff, DIFF_BEFORE);
    sum_totals(diff, DIFF_AFTER);
}

void call_diff_deinit(struct call_diff *diff)
{
    for (enum diff_side side = DIFF_BEFORE; side < DIFF_SIDE_COUNT; side++) {
        call_tree_deinit(&diff->trees[side]);
        free(diff->matches[side]);
    }
    hash_table_deinit(&diff->functions);
}

double call_diff_get_share(const struct call_diff *diff, const struct weight *weights, enum diff_side side)
{
    return weight_get_share(weights[side], get_side_total(diff, side));
}

double call_diff_get_change(const struct call_diff *diff, const struct weight *weights)
{
    return call_diff_get_share(diff, weights, DIFF_AFTER) - call_diff_get_share(diff, weights, DIFF_BEFORE);
}

/* A two-proportion z-test. export/page/comparison.js repeats it for the boxes that the browser creates. */
bool call_diff_is_noise(const struct call_diff *diff, const struct weight *weights)
{
    double before_count = diff->effective_counts[DIFF_BEFORE], after_count = diff->effective_counts[DIFF_AFTER];
    double pooled = (call_diff_get_share(diff, weights, DIFF_BEFORE) * before_count +
                     call_diff_get_share(diff, weights, DIFF_AFTER) * after_count) /
                    (100 * (before_count + after_count));
    double standard_error = 100 * sqrt(pooled * fmax(1 - pooled, 0) * (1 / before_count + 1 / after_count));
    return !diff->is_exact && fabs(call_diff_get_change(diff, weights)) < NOISE_STANDARD_ERRORS * standard_error;
}

void call_diff_tree_init(struct call_diff_tree *tree, const struct call_diff *diff)
{
    tree->nodes = call_tree_create_nodes();
    size_t max_node_count = diff->trees[DIFF_BEFORE].nodes.count + diff->trees[DIFF_AFTER].nodes.count;
    for (enum diff_side side = DIFF_BEFORE; side < DIFF_SIDE_COUNT; side++) {
        const struct hash_table *nodes = &diff->trees[side].nodes;
        tree->self[side] = xcalloc(max_node_count, sizeof(struct weight));
        AUTO_FREE uint32_t *new_nodes = xcalloc(nodes->count, sizeof(*new_nodes));
        for (uint32_t i = CALL_ROOT + 1; i < nodes->count; i++) {
            const struct call_node *node = call_tree_get_node(nodes, i);
            new_nodes[i] =
                call_tree_add_child(&tree->nodes, new_nodes[node->parent], diff->matches[side][node->function], false);
            weight_add(&tree->self[side][new_nodes[i]], node->self);
        }
    }
}

void call_diff_tree_deinit(struct call_diff_tree *tree)
{
    hash_table_deinit(&tree->nodes);
    free(tree->self[DIFF_BEFORE]);
    free(tree->self[DIFF_AFTER]);
}
