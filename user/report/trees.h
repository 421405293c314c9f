/* The rows of a top-down or bottom-up tree, as the text views and the terminal UI show them. */
#pragma once

#include "report/report.h"

struct tree_row {
    uint32_t node;
    uint32_t depth; /* 0 for the root's children. */
};

struct tree_rows {
    struct tree_row *items;
    size_t count, capacity;
};

/* Appends to `rows`, in preorder, the nodes whose total is at least `min_period`, and always the truncation frame. If
 * `expanded` is not NULL, only the nodes that it marks have their children listed. */
void tree_rows_collect(const struct call_tree *tree, const struct hash_table *nodes, uint64_t min_period,
                       const bool *expanded, struct tree_rows *rows);

/* Returns `prefix` and the function's label, indented by `depth`. The caller frees it. */
char *tree_row_format_label(const struct call_tree *tree, const struct call_node *node, uint32_t depth,
                            const char *prefix);

/* The column layout of a top-down or bottom-up tree. */
struct tree_layout {
    const struct report *report;
    const struct call_tree *tree;
    bool inverted;
    int binary_width;
};

/* The caller frees the returned line. */
char *tree_layout_format_header(const struct tree_layout *layout);
char *tree_layout_format_node(const struct tree_layout *layout, const struct call_node *node, uint32_t depth,
                              const char *prefix);
