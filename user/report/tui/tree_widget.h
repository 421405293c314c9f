/* The model of the terminal UI's tree widget: a call tree, or the function table, in which each function expands into
 * its callers and callees. It does not draw. */
#pragma once

#include "report/report.h"

enum tree_widget_kind {
    TREE_WIDGET_FUNCTIONS,
    TREE_WIDGET_TOP_DOWN,
    TREE_WIDGET_BOTTOM_UP,
};

struct tree_widget;

struct tree_widget *tree_widget_create(const struct report *report, enum tree_widget_kind kind);

/* Creates a widget for the function in `row` of `parent`, expanded. `parent` must outlive it. */
struct tree_widget *tree_widget_create_focus(const struct tree_widget *parent, size_t row);
void tree_widget_destroy(struct tree_widget *widget);

size_t tree_widget_get_row_count(const struct tree_widget *widget);

/* The caller frees the returned line. */
char *tree_widget_format_header(const struct tree_widget *widget);
char *tree_widget_format_row(const struct tree_widget *widget, size_t index);

double tree_widget_get_row_share(const struct tree_widget *widget, size_t index);
const struct call_function *tree_widget_get_row_function(const struct tree_widget *widget, size_t row);

/* Collapses or expands row `index`. Expansion continues through nodes that have one child. */
void tree_widget_toggle(struct tree_widget *widget, size_t index);

/* Expands the hottest path below row `index`. */
void tree_widget_expand_hottest(struct tree_widget *widget, size_t index);

/* Toggles the function table between sorting by Self and by Children. */
void tree_widget_switch_order(struct tree_widget *widget);

/* Expands the path to the hottest node whose name contains `query`. */
void tree_widget_reveal(struct tree_widget *widget, const char *query);
