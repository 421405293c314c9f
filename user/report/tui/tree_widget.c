#include "report/tui/tree_widget.h"

#include "report/functions.h"
#include "report/trees.h"

enum {
    MIN_SHARE_DIVISOR = 10000 /* Callers whose share would print as 0.00% get no children. */
};

/* Call tree nodes with their expansion state. Below a function of the table, the root has a row too. */
struct subtree {
    struct hash_table nodes;
    bool borrowed;
    bool *expanded; /* For each node; NULL until the subtree is built. */
};

enum call_direction {
    CALLERS,
    CALLEES,
    DIRECTION_COUNT
};

struct function_entry {
    bool expanded;
    struct subtree subtrees[DIRECTION_COUNT];
};

struct tree_widget_row {
    uint32_t function;
    struct subtree *subtree; /* NULL for a row of the table. */
    struct tree_row position;
};

struct tree_widget {
    const struct report *report;
    enum tree_widget_kind kind;
    struct call_tree owned_tree;
    const struct call_tree *tree;
    struct function_rows table;
    struct function_entry *entries; /* For each function of the tree. */
    struct tree_layout layout;
    struct subtree main_tree;
    ARRAY(struct tree_widget_row) rows;
};

static struct subtree create_subtree(struct hash_table nodes, bool borrowed)
{
    struct subtree subtree = {nodes, borrowed, xcalloc(nodes.count, sizeof(bool))};
    subtree.expanded[CALL_ROOT] = true;
    return subtree;
}

static void subtree_deinit(struct subtree *subtree)
{
    if (!subtree->borrowed)
        hash_table_deinit(&subtree->nodes);
    free(subtree->expanded);
}

static void add_subtree_rows(struct tree_widget *widget, struct subtree *subtree)
{
    AUTO_FREE struct tree_rows positions = {0};
    if (subtree->expanded[CALL_ROOT])
        tree_rows_collect(widget->tree, &subtree->nodes, report_get_min_period(widget->report, 0), subtree->expanded,
                          &positions);
    ARRAY_FOR_EACH (position, positions)
        ARRAY_PUSH(widget->rows, (struct tree_widget_row){call_tree_get_node(&subtree->nodes, position->node)->function,
                                                          subtree, *position});
}

static void rebuild_rows(struct tree_widget *widget)
{
    widget->rows.count = 0;
    if (widget->kind != TREE_WIDGET_FUNCTIONS)
        add_subtree_rows(widget, &widget->main_tree);
    ARRAY_FOR_EACH (function, widget->table.functions) {
        ARRAY_PUSH(widget->rows, (struct tree_widget_row){.function = *function});
        struct function_entry *entry = &widget->entries[*function];
        for (struct subtree *subtree = entry->subtrees; entry->expanded && subtree < entry->subtrees + DIRECTION_COUNT;
             subtree++) {
            if (call_tree_get_node(&subtree->nodes, CALL_ROOT)->first_child == CALL_NONE)
                continue;
            ARRAY_PUSH(widget->rows, (struct tree_widget_row){*function, subtree, {CALL_ROOT, 0}});
            add_subtree_rows(widget, subtree);
        }
    }
}

static void init_table(struct tree_widget *widget)
{
    function_rows_init(&widget->table, widget->report, widget->tree, report_has_children(widget->report));
    widget->entries = xcalloc(widget->tree->functions.entries.count, sizeof(*widget->entries));
}

static void expand_hottest(const struct tree_widget *widget, struct subtree *subtree, uint32_t node)
{
    AUTO_FREE struct call_node_list children = {0};
    for (;; node = children.items[0]) {
        subtree->expanded[node] = true;
        call_tree_list_children(widget->tree, &subtree->nodes, node, 0, &children);
        if (!children.count)
            return;
    }
}

struct tree_widget *tree_widget_create(const struct report *report, enum tree_widget_kind kind)
{
    struct tree_widget *widget = xmalloc(sizeof(*widget));
    *widget = (struct tree_widget){report, kind, .tree = &widget->owned_tree};
    report_build_tree(report, kind == TREE_WIDGET_FUNCTIONS, &widget->owned_tree);
    widget->layout = (struct tree_layout){report, widget->tree, kind == TREE_WIDGET_BOTTOM_UP,
                                          report_get_column_widths(widget->tree).binary};
    if (kind == TREE_WIDGET_FUNCTIONS) {
        init_table(widget);
    } else if (kind == TREE_WIDGET_BOTTOM_UP) {
        widget->main_tree =
            create_subtree(call_tree_invert(widget->tree, report->total.period / MIN_SHARE_DIVISOR), false);
    } else {
        widget->main_tree = create_subtree(widget->tree->nodes, true);
        expand_hottest(widget, &widget->main_tree, CALL_ROOT);
    }
    rebuild_rows(widget);
    return widget;
}

static void toggle_entry(struct tree_widget *widget, uint32_t function)
{
    struct function_entry *entry = &widget->entries[function];
    entry->expanded = !entry->expanded;
    if (entry->subtrees[CALLERS].expanded)
        return;
    uint64_t min_period = call_tree_get_function(widget->tree, function)->total.period / MIN_SHARE_DIVISOR;
    entry->subtrees[CALLERS] = create_subtree(call_tree_build_callers(widget->tree, function, min_period), false);
    entry->subtrees[CALLEES] = create_subtree(call_tree_build_callees(widget->tree, function), false);
}

struct tree_widget *tree_widget_create_focus(const struct tree_widget *parent, size_t row)
{
    struct tree_widget *widget = xmalloc(sizeof(*widget));
    *widget = (struct tree_widget){parent->report, TREE_WIDGET_FUNCTIONS, .tree = parent->tree};
    init_table(widget);
    widget->table.functions.count = 0;
    ARRAY_PUSH(widget->table.functions, parent->rows.items[row].function);
    toggle_entry(widget, parent->rows.items[row].function);
    rebuild_rows(widget);
    return widget;
}

void tree_widget_destroy(struct tree_widget *widget)
{
    if (!widget)
        return;
    ARRAY_FOR_EACH (function, widget->table.functions)
        for (enum call_direction direction = CALLERS; direction < DIRECTION_COUNT; direction++)
            subtree_deinit(&widget->entries[*function].subtrees[direction]);
    subtree_deinit(&widget->main_tree);
    function_rows_deinit(&widget->table);
    call_tree_deinit(&widget->owned_tree);
    free(widget->entries);
    free(widget->rows.items);
    free(widget);
}

size_t tree_widget_get_row_count(const struct tree_widget *widget)
{
    return widget->rows.count;
}

char *tree_widget_format_header(const struct tree_widget *widget)
{
    return widget->kind == TREE_WIDGET_FUNCTIONS ? function_rows_format_header(&widget->table)
                                                 : tree_layout_format_header(&widget->layout);
}

static const char *get_expansion_mark(bool expanded)
{
    return expanded ? "- " : "+ ";
}

char *tree_widget_format_row(const struct tree_widget *widget, size_t index)
{
    const struct tree_widget_row *row = &widget->rows.items[index];
    if (!row->subtree)
        return function_rows_format_function(&widget->table, row->function,
                                             get_expansion_mark(widget->entries[row->function].expanded));
    const struct call_node *node = call_tree_get_node(&row->subtree->nodes, row->position.node);
    const char *mark =
        node->first_child == CALL_NONE ? "  " : get_expansion_mark(row->subtree->expanded[row->position.node]);
    if (widget->kind != TREE_WIDGET_FUNCTIONS)
        return tree_layout_format_node(&widget->layout, node, row->position.depth, mark);
    if (row->position.node == CALL_ROOT) {
        bool callers = row->subtree == &widget->entries[row->function].subtrees[CALLERS];
        AUTO_FREE char *label = concat("  ", mark, callers ? "Callers" : "Callees", NULL);
        return function_rows_format(&widget->table, "", "", "", "", label);
    }
    AUTO_FREE char *prefix = string_format("%s%.2f%% ", mark, tree_widget_get_row_share(widget, index));
    AUTO_FREE char *label = tree_row_format_label(widget->tree, node, row->position.depth + 2, prefix);
    return function_rows_format(&widget->table, "", "", "", tree_widget_get_row_function(widget, index)->build_name,
                                label);
}

double tree_widget_get_row_share(const struct tree_widget *widget, size_t index)
{
    const struct tree_widget_row *row = &widget->rows.items[index];
    if (!row->subtree)
        return weight_get_share(tree_widget_get_row_function(widget, index)->self, widget->report->total);
    if (row->position.node == CALL_ROOT)
        return 0;
    return weight_get_share(call_tree_get_node(&row->subtree->nodes, row->position.node)->total, widget->report->total);
}

const struct call_function *tree_widget_get_row_function(const struct tree_widget *widget, size_t row)
{
    return call_tree_get_function(widget->tree, widget->rows.items[row].function);
}

static void toggle_node(struct subtree *subtree, uint32_t node)
{
    subtree->expanded[node] = !subtree->expanded[node];
    while (subtree->expanded[node]) {
        node = call_tree_get_node(&subtree->nodes, node)->first_child;
        if (node == CALL_NONE || call_tree_get_node(&subtree->nodes, node)->next_sibling != CALL_NONE)
            return;
        subtree->expanded[node] = true;
    }
}

void tree_widget_toggle(struct tree_widget *widget, size_t index)
{
    const struct tree_widget_row *row = &widget->rows.items[index];
    if (row->subtree)
        toggle_node(row->subtree, row->position.node);
    else
        toggle_entry(widget, row->function);
    rebuild_rows(widget);
}

void tree_widget_expand_hottest(struct tree_widget *widget, size_t index)
{
    const struct tree_widget_row *row = &widget->rows.items[index];
    if (row->subtree) {
        expand_hottest(widget, row->subtree, row->position.node);
    } else {
        struct function_entry *entry = &widget->entries[row->function];
        if (!entry->expanded)
            toggle_entry(widget, row->function);
        for (enum call_direction direction = CALLERS; direction < DIRECTION_COUNT; direction++)
            expand_hottest(widget, &entry->subtrees[direction], CALL_ROOT);
    }
    rebuild_rows(widget);
}

void tree_widget_switch_order(struct tree_widget *widget)
{
    function_rows_sort(&widget->table, widget->table.with_children && !widget->table.by_children);
    rebuild_rows(widget);
}

void tree_widget_reveal(struct tree_widget *widget, const char *query)
{
    const struct hash_table *nodes = &widget->main_tree.nodes;
    AUTO_FREE bool *matches = xcalloc(widget->tree->functions.entries.count, sizeof(*matches));
    for (uint32_t i = 0; i < widget->tree->functions.entries.count; i++)
        matches[i] = strcasestr(call_tree_get_function(widget->tree, i)->name, query);
    const struct call_node *best = NULL;
    for (uint32_t i = CALL_ROOT + 1; i < nodes->count; i++) {
        const struct call_node *node = call_tree_get_node(nodes, i);
        if (matches[node->function] && (!best || node->total.period > best->total.period))
            best = node;
    }
    if (!best)
        return;
    for (uint32_t node = best->parent; node != CALL_NONE; node = call_tree_get_node(nodes, node)->parent)
        widget->main_tree.expanded[node] = true;
    rebuild_rows(widget);
}
