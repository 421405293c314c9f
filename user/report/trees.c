#include "report/trees.h"

#include "report/views.h"

#define DEFAULT_THRESHOLD 0.5

enum {
    MAX_INDENT_DEPTH = 48 /* Deeper rows restart at the left, prefixed with their depth. */
};

void tree_rows_collect(const struct call_tree *tree, const struct hash_table *nodes, uint64_t min_period,
                       const bool *expanded, struct tree_rows *rows)
{
    AUTO_FREE struct tree_rows pending = {0};
    AUTO_FREE struct call_node_list children = {0};
    ARRAY_PUSH(pending, (struct tree_row){CALL_ROOT, 0});
    while (pending.count) {
        struct tree_row row = pending.items[--pending.count];
        bool is_root = row.node == CALL_ROOT;
        if (!is_root)
            ARRAY_PUSH(*rows, row);
        if (!is_root && expanded && !expanded[row.node])
            continue;
        call_tree_list_children(tree, nodes, row.node, min_period, &children);
        for (size_t i = children.count; i--;)
            ARRAY_PUSH(pending, (struct tree_row){children.items[i], is_root ? 0 : row.depth + 1});
    }
}

char *tree_row_format_label(const struct call_tree *tree, const struct call_node *node, uint32_t depth,
                            const char *prefix)
{
    AUTO_FREE char *name =
        report_format_label(call_tree_get_function(tree, node->function), node->inlined ? REPORT_INLINED_SUFFIX : "");
    AUTO_FREE char *depth_prefix =
        depth < MAX_INDENT_DEPTH ? NULL : string_format("[+%u] ", depth - depth % MAX_INDENT_DEPTH);
    return string_format("%s%*s%s%s", depth_prefix ?: "", 2 * (depth % MAX_INDENT_DEPTH), "", prefix, name);
}

char *tree_layout_format_header(const struct tree_layout *layout)
{
    const char *top_down = stack_ends_are_complete(&layout->report->ends) ? "Children    Self" : "At least    Self";
    return string_format("%s  %-*s  Function, then its %s", layout->inverted ? "    Self" : top_down,
                         layout->binary_width, "Binary", layout->inverted ? "callers" : "callees");
}

char *tree_layout_format_node(const struct tree_layout *layout, const struct call_node *node, uint32_t depth,
                              const char *prefix)
{
    struct weight total = layout->report->total;
    AUTO_FREE char *label = tree_row_format_label(layout->tree, node, depth, prefix);
    AUTO_FREE char *self = layout->inverted ? NULL : string_format("%7.2f%%", weight_get_share(node->self, total));
    return string_format("%7.2f%%%s  %-*s  %s", weight_get_share(node->total, total), self ?: "", layout->binary_width,
                         call_tree_get_function(layout->tree, node->function)->build_name, label);
}

/* Initializes `tree`, with inverted nodes for the bottom-up view. Returns its rows, which the caller frees. */
static struct tree_rows build_rows(const struct report *report, struct call_tree *tree)
{
    report_build_tree(report, false, tree);
    uint64_t min_period = report_get_min_period(report, DEFAULT_THRESHOLD);
    if (report->options.bottom_up) {
        CLEANUP(hash_table_deinit) struct hash_table top_down = tree->nodes;
        tree->nodes = call_tree_invert(tree, min_period);
    }
    struct tree_rows rows = {0};
    tree_rows_collect(tree, &tree->nodes, min_period, NULL, &rows);
    return rows;
}

static struct error *add_text(const struct report *report, struct listing *listing)
{
    CLEANUP(call_tree_deinit) struct call_tree tree;
    AUTO_FREE struct tree_rows rows = build_rows(report, &tree);
    struct tree_layout layout = {report, &tree, report->options.bottom_up, report_get_column_widths(&tree).binary};
    AUTO_FREE char *header = tree_layout_format_header(&layout);
    listing_add(listing, "%s", header);
    ARRAY_FOR_EACH (row, rows) {
        AUTO_FREE char *line =
            tree_layout_format_node(&layout, call_tree_get_node(&tree.nodes, row->node), row->depth, "");
        listing_add(listing, "%s", line);
    }
    if (!rows.count)
        listing_add(listing, REPORT_EMPTY_MESSAGE);
    return NULL;
}

/* A flat list, since JSON readers limit nesting to less than a stack's depth. */
static struct error *add_json(const struct report *report, json_object *object)
{
    CLEANUP(call_tree_deinit) struct call_tree tree;
    AUTO_FREE struct tree_rows rows = build_rows(report, &tree);
    json_object *nodes = json_add_member(object, "nodes", json_object_new_array());
    ARRAY_FOR_EACH (row, rows) {
        const struct call_node *node = call_tree_get_node(&tree.nodes, row->node);
        json_object *item = json_append_object(nodes);
        report_describe_function(report, call_tree_get_function(&tree, node->function), item);
        json_add_flag(item, "inlined", node->inlined);
        json_add_count(item, "depth", row->depth);
        json_add_count(item, "samples", node->total.count);
        json_add_real(item, "share", weight_get_share(node->total, report->total));
        if (!report->options.bottom_up)
            json_add_count(item, "self", node->self.count);
    }
    return NULL;
}

const struct report_view view_tree = {add_text, add_json};
