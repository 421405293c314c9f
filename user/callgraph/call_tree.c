#include "callgraph/call_tree.h"

#include "callgraph/stack_expander.h"

enum {
    PREFETCH_DISTANCE = 4 /* In samples. */
};

/* The samples with the same command and truncation state. Within a group, each stack maps to one node. */
struct sample_group {
    uint32_t command;
    uint32_t is_truncated;

    ARRAY(uint32_t) samples;
};

/* The node of a stack, valid for one group. Group IDs start at 1. */
struct stack_node {
    uint32_t group_id;
    uint32_t node;
};

struct tree_builder {
    struct call_tree *tree;
    const struct recording *recording;
    struct call_tree_options options;
    struct stack_node *stack_nodes;
    struct stack_expander expander;
    ARRAY(uint32_t) pending_stacks;
};

/* A weight that walks from top-down node `from` to the root, and has reached node `to` of the inverted tree. */
struct walker {
    uint32_t from, to;
    struct weight weight;
};

/* Most nodes have one child, so the first child stays at the head of the list and only its siblings are hashed. */
uint32_t call_tree_add_child(struct hash_table *nodes, uint32_t parent, uint32_t function, bool inlined)
{
    struct call_node key = {parent, function, .inlined = inlined};
    uint32_t first = call_tree_get_node(nodes, parent)->first_child, old_count = nodes->count;
    if (first != CALL_NONE && memcmp(call_tree_get_node(nodes, first), &key, nodes->key_size) == 0)
        return first;
    uint32_t index = first == CALL_NONE ? hash_table_append_unindexed(nodes, &key) : hash_table_intern(nodes, &key);
    if (index == old_count) {
        uint32_t *link = first == CALL_NONE ? &call_tree_get_node(nodes, parent)->first_child
                                            : &call_tree_get_node(nodes, first)->next_sibling;
        call_tree_get_node(nodes, index)->first_child = CALL_NONE;
        call_tree_get_node(nodes, index)->next_sibling = *link;
        *link = index;
    }
    return index;
}

struct hash_table call_tree_create_nodes(void)
{
    struct hash_table nodes = HASH_TABLE_OF(struct call_node, first_child);
    struct call_node root = {CALL_NONE, CALL_NONE, .first_child = CALL_NONE, .next_sibling = CALL_NONE};
    hash_table_append_unindexed(&nodes, &root);
    *call_tree_get_node(&nodes, CALL_ROOT) = root;
    return nodes;
}

static void sum_totals(struct hash_table *nodes)
{
    for (uint32_t i = nodes->count; i--;) {
        struct call_node *node = call_tree_get_node(nodes, i);
        weight_add(&node->total, node->self);
        if (i != CALL_ROOT)
            weight_add(&call_tree_get_node(nodes, node->parent)->total, node->total);
    }
}

static uint32_t add_location(struct tree_builder *builder, uint32_t node, uint32_t location, uint32_t command)
{
    struct expanded_location slice = stack_expander_expand(&builder->expander, location, command);
    for (uint32_t level = slice.count; level--;)
        node =
            call_tree_add_child(&builder->tree->nodes, node,
                                builder->expander.frames.items[slice.first + level].function, level + 1 < slice.count);
    return node;
}

static uint32_t add_stack(struct tree_builder *builder, uint32_t stack, struct stack_node top, uint32_t command)
{
    const struct recording *recording = builder->recording;
    for (; stack != RECORDING_NONE && builder->stack_nodes[stack].group_id != top.group_id;
         stack = recording_get_stack(recording, stack)->caller)
        ARRAY_PUSH(builder->pending_stacks, stack);
    struct stack_node current = stack == RECORDING_NONE ? top : builder->stack_nodes[stack];
    while (builder->pending_stacks.count) {
        stack = builder->pending_stacks.items[--builder->pending_stacks.count];
        current.node = add_location(builder, current.node, recording_get_stack(recording, stack)->location, command);
        builder->stack_nodes[stack] = current;
    }
    return current.node;
}

static uint32_t add_synthetic_frame(struct call_tree *tree, uint32_t parent, enum function_kind kind, uint32_t command)
{
    return call_tree_add_child(&tree->nodes, parent, function_table_add_synthetic(&tree->functions, kind, command),
                               false);
}

/* Samples and stacks are stored in insertion order, so visiting them in tree order misses the cache. This must be
 * inlined, because GCC removes calls to functions that only prefetch. */
static inline __attribute__((always_inline)) void prefetch_samples(const struct tree_builder *builder,
                                                                   const uint32_t *samples)
{
    const struct recording *recording = builder->recording;
    __builtin_prefetch(hash_table_at(&recording->samples, samples[2L * PREFETCH_DISTANCE]));
    const struct recording_sample *upcoming = hash_table_at(&recording->samples, samples[PREFETCH_DISTANCE]);
    if (upcoming->stack != RECORDING_NONE) {
        __builtin_prefetch(recording_get_stack(recording, upcoming->stack));
        __builtin_prefetch(&builder->stack_nodes[upcoming->stack]);
    }
}

static void add_group(struct tree_builder *builder, const struct sample_group *group, uint32_t group_id)
{
    struct call_tree *tree = builder->tree;
    struct stack_node top = {group_id, CALL_ROOT};
    if (group->is_truncated)
        top.node = add_synthetic_frame(tree, CALL_ROOT, FUNCTION_TRUNCATED, group->command);
    ARRAY_FOR_EACH (index, group->samples) {
        if (group->samples.items + group->samples.count - index > 2L * PREFETCH_DISTANCE)
            prefetch_samples(builder, index);
        const struct recording_sample *sample = hash_table_at(&builder->recording->samples, *index);
        uint32_t node = add_stack(builder, sample->stack, top, group->command);
        if (sample_is_in_kernel(sample))
            node = add_synthetic_frame(tree, node, FUNCTION_KERNEL, group->command);
        weight_add(&call_tree_get_node(&tree->nodes, node)->self, sample->weight);
    }
}

/* Returns the sample indexes in depth-first order of their stacks; the caller frees them. Nodes are then allocated in
 * about the order of traversal, which halves the time for a large tree. */
static uint32_t *sort_samples_by_stack(const struct recording *recording)
{
    /* Indexed by stack + 1: first the sample count of its subtree, then the subtree's next output index. */
    AUTO_FREE uint32_t *offsets = xcalloc(recording->stacks.count + 1, sizeof(*offsets));
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        offsets[sample->stack + 1]++;
    for (uint32_t stack = recording->stacks.count; stack--;)
        offsets[recording_get_stack(recording, stack)->caller + 1] += offsets[stack + 1];
    offsets[0] = 0;
    for (uint32_t stack = 0; stack < recording->stacks.count; stack++) {
        uint32_t *next = &offsets[recording_get_stack(recording, stack)->caller + 1], samples = offsets[stack + 1];
        offsets[stack + 1] = *next;
        *next += samples;
    }
    uint32_t *order = xcalloc(recording->samples.count, sizeof(*order)), index = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        order[offsets[sample->stack + 1]++] = index++;
    return order;
}

static void add_samples(struct tree_builder *builder, const struct sample_selection *selection)
{
    const struct recording *recording = builder->recording;
    CLEANUP(hash_table_deinit) struct hash_table groups = HASH_TABLE_OF(struct sample_group, samples);
    AUTO_FREE uint32_t *order = sort_samples_by_stack(recording);
    for (uint32_t i = 0; i < recording->samples.count; i++) {
        const struct recording_sample *sample = hash_table_at(&recording->samples, order[i]);
        if (!selection_has_sample(selection, sample))
            continue;
        struct sample_group key = {builder->options.by_command ? sample->command : 0,
                                   .is_truncated = !builder->options.without_truncation_frame &&
                                                   selection_is_truncated(selection, sample)};
        struct sample_group *group = hash_table_upsert(&groups, &key);
        ARRAY_PUSH(group->samples, order[i]);
    }
    uint32_t group_id = 0;
    HASH_TABLE_FOR_EACH (struct sample_group, group, groups) {
        add_group(builder, group, ++group_id);
        free(group->samples.items);
    }
}

/* Traverses depth first. `active_counts` has each key's frames on the path, so recursion counts once. */
struct weight *call_tree_sum_totals_by_key(const struct call_tree *tree, const uint32_t *keys, size_t key_count)
{
    struct weight *totals = xcalloc(key_count, sizeof(*totals));
    AUTO_FREE uint32_t *active_counts = xcalloc(key_count, sizeof(*active_counts));
    for (uint32_t index = call_tree_get_node(&tree->nodes, CALL_ROOT)->first_child; index != CALL_NONE;) {
        const struct call_node *node = call_tree_get_node(&tree->nodes, index);
        if (!active_counts[keys[node->function]]++)
            weight_add(&totals[keys[node->function]], node->total);
        for (index = node->first_child; index == CALL_NONE && node->parent != CALL_NONE;
             node = call_tree_get_node(&tree->nodes, node->parent)) {
            active_counts[keys[node->function]]--;
            index = node->next_sibling;
        }
    }
    return totals;
}

static void sum_function_weights(struct call_tree *tree)
{
    for (uint32_t i = CALL_ROOT + 1; i < tree->nodes.count; i++) {
        const struct call_node *node = call_tree_get_node(&tree->nodes, i);
        struct call_function *function = call_tree_get_function(tree, node->function);
        weight_add(&function->self, node->self);
        function->inlined |= node->inlined;
        function->out_of_line |= !node->inlined;
    }
    size_t function_count = tree->functions.entries.count;
    AUTO_FREE uint32_t *keys = xcalloc(function_count, sizeof(*keys));
    for (uint32_t i = 0; i < function_count; i++)
        keys[i] = i;
    AUTO_FREE struct weight *totals = call_tree_sum_totals_by_key(tree, keys, function_count);
    for (uint32_t i = 0; i < function_count; i++)
        call_tree_get_function(tree, i)->total = totals[i];
}

void call_tree_init(struct call_tree *tree, const struct sample_selection *selection, struct call_tree_options options)
{
    function_table_init(&tree->functions, selection->recording);
    tree->nodes = call_tree_create_nodes();
    AUTO_FREE struct stack_node *stack_nodes = xcalloc(selection->recording->stacks.count, sizeof(*stack_nodes));
    struct tree_builder builder = {tree, selection->recording, options, stack_nodes,
                                   .expander = {&tree->functions, .without_inlined = options.without_inlined}};
    add_samples(&builder, selection);
    free(builder.pending_stacks.items);
    stack_expander_deinit(&builder.expander);
    sum_totals(&tree->nodes);
    sum_function_weights(tree);
}

void call_tree_deinit(struct call_tree *tree)
{
    function_table_deinit(&tree->functions);
    hash_table_deinit(&tree->nodes);
}

/* Builds an inverted tree. All walkers advance one level per pass, so a node's total is final before it gets children.
 */
static struct hash_table walk_to_root(const struct call_tree *tree, struct walker *walkers, size_t count,
                                      uint64_t min_period)
{
    struct hash_table nodes = call_tree_create_nodes();
    for (size_t i = 0; i < count; i++)
        weight_add(&call_tree_get_node(&nodes, CALL_ROOT)->total, walkers[i].weight);
    while (count) {
        size_t active_count = 0;
        for (const struct walker *walker = walkers; walker < walkers + count; walker++) {
            struct call_node *reached = call_tree_get_node(&nodes, walker->to);
            if (walker->from == CALL_ROOT)
                weight_add(&reached->self, walker->weight);
            if (walker->from == CALL_ROOT || (walker->to != CALL_ROOT && reached->total.period < min_period))
                continue;
            const struct call_node *frame = call_tree_get_node(&tree->nodes, walker->from);
            uint32_t next = call_tree_add_child(&nodes, walker->to, frame->function, frame->inlined);
            weight_add(&call_tree_get_node(&nodes, next)->total, walker->weight);
            walkers[active_count++] = (struct walker){frame->parent, next, walker->weight};
        }
        count = active_count;
    }
    return nodes;
}

struct hash_table call_tree_invert(const struct call_tree *tree, uint64_t min_period)
{
    AUTO_ARRAY(struct walker, walkers);
    for (uint32_t i = 0; i < tree->nodes.count; i++)
        if (call_tree_get_node(&tree->nodes, i)->self.count)
            ARRAY_PUSH(walkers, (struct walker){i, CALL_ROOT, call_tree_get_node(&tree->nodes, i)->self});
    return walk_to_root(tree, walkers.items, walkers.count, min_period);
}

struct hash_table call_tree_build_callers(const struct call_tree *tree, uint32_t function, uint64_t min_period)
{
    AUTO_ARRAY(struct walker, walkers);
    AUTO_FREE bool *is_inside = xcalloc(tree->nodes.count, sizeof(*is_inside));
    for (uint32_t i = CALL_ROOT + 1; i < tree->nodes.count; i++) {
        const struct call_node *node = call_tree_get_node(&tree->nodes, i);
        is_inside[i] = is_inside[node->parent] || node->function == function;
        if (is_inside[i] && !is_inside[node->parent])
            ARRAY_PUSH(walkers, (struct walker){node->parent, CALL_ROOT, node->total});
    }
    return walk_to_root(tree, walkers.items, walkers.count, min_period);
}

struct hash_table call_tree_build_callees(const struct call_tree *tree, uint32_t function)
{
    struct hash_table nodes = call_tree_create_nodes();
    AUTO_FREE uint32_t *new_nodes = xcalloc(tree->nodes.count, sizeof(*new_nodes));
    new_nodes[CALL_ROOT] = CALL_NONE;
    for (uint32_t i = CALL_ROOT + 1; i < tree->nodes.count; i++) {
        const struct call_node *node = call_tree_get_node(&tree->nodes, i);
        if (new_nodes[node->parent] != CALL_NONE)
            new_nodes[i] = call_tree_add_child(&nodes, new_nodes[node->parent], node->function, node->inlined);
        else
            new_nodes[i] = node->function == function ? CALL_ROOT : CALL_NONE;
        if (new_nodes[i] != CALL_NONE)
            weight_add(&call_tree_get_node(&nodes, new_nodes[i])->self, node->self);
    }
    sum_totals(&nodes);
    return nodes;
}

struct call_node_order {
    const struct call_tree *tree;
    const struct hash_table *nodes;
};

static int compare_nodes(const void *left_index, const void *right_index, void *argument)
{
    const struct call_node_order *order = argument;
    const struct call_node *left = call_tree_get_node(order->nodes, *(const uint32_t *)left_index);
    const struct call_node *right = call_tree_get_node(order->nodes, *(const uint32_t *)right_index);
    if (left->total.period != right->total.period)
        return COMPARE(right->total.period, left->total.period);
    return strcmp(call_tree_get_function(order->tree, left->function)->name,
                  call_tree_get_function(order->tree, right->function)->name)
               ?: COMPARE(left, right);
}

void call_tree_list_children(const struct call_tree *tree, const struct hash_table *nodes, uint32_t node,
                             uint64_t min_period, struct call_node_list *children)
{
    children->count = 0;
    for (uint32_t child = call_tree_get_node(nodes, node)->first_child; child != CALL_NONE;
         child = call_tree_get_node(nodes, child)->next_sibling) {
        const struct call_node *entry = call_tree_get_node(nodes, child);
        if (entry->total.period >= min_period ||
            (node == CALL_ROOT && call_tree_get_function(tree, entry->function)->kind == FUNCTION_TRUNCATED))
            ARRAY_PUSH(*children, child);
    }
    if (children->count)
        qsort_r(children->items, children->count, sizeof(*children->items), compare_nodes,
                &(struct call_node_order){tree, nodes});
}
