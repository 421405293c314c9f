#include "report/functions.h"

#include "report/views.h"

static int compare_functions(const void *left_index, const void *right_index, void *argument)
{
    const struct function_rows *rows = argument;
    const struct call_function *left = call_tree_get_function(rows->tree, *(const uint32_t *)left_index);
    const struct call_function *right = call_tree_get_function(rows->tree, *(const uint32_t *)right_index);
    int by_total = COMPARE(right->total.period, left->total.period);
    int by_self = COMPARE(right->self.period, left->self.period);
    if (by_total || by_self)
        return by_total && (rows->by_children || !by_self) ? by_total : by_self;
    return strcmp(left->name, right->name) ?: COMPARE(left, right);
}

void function_rows_sort(struct function_rows *rows, bool by_children)
{
    rows->by_children = by_children;
    if (rows->functions.count)
        qsort_r(rows->functions.items, rows->functions.count, sizeof(uint32_t), compare_functions, rows);
}

static bool is_listed(const struct function_rows *rows, const struct call_function *function, uint64_t min_period)
{
    struct weight weight = rows->with_children ? function->total : function->self;
    return report_lists_function(rows->report, function) && weight.count && weight.period >= min_period;
}

void function_rows_init(struct function_rows *rows, const struct report *report, const struct call_tree *tree,
                        bool with_children)
{
    *rows = (struct function_rows){report, tree, report_get_column_widths(tree), .with_children = with_children};
    uint64_t min_period = report_get_min_period(report, 0);
    for (uint32_t i = 0; i < tree->functions.entries.count; i++)
        if (is_listed(rows, call_tree_get_function(tree, i), min_period))
            ARRAY_PUSH(rows->functions, i);
    function_rows_sort(rows, report_has_children(report));
}

void function_rows_deinit(struct function_rows *rows)
{
    free(rows->functions.items);
}

char *function_rows_format(const struct function_rows *rows, const char *children, const char *self,
                           const char *command, const char *binary, const char *label)
{
    return string_format("%*s%8s  %-*s  %-*s  %s", rows->with_children ? 8 : 0, rows->with_children ? children : "",
                         self, rows->widths.command, command, rows->widths.binary, binary, label);
}

char *function_rows_format_header(const struct function_rows *rows)
{
    return function_rows_format(rows, "Children", "Self", "Command", "Binary", "Function");
}

char *function_rows_format_function(const struct function_rows *rows, uint32_t index, const char *prefix)
{
    const struct call_function *function = call_tree_get_function(rows->tree, index);
    AUTO_FREE char *children = string_format("%.2f%%", weight_get_share(function->total, rows->report->total));
    AUTO_FREE char *self = string_format("%.2f%%", weight_get_share(function->self, rows->report->total));
    AUTO_FREE char *name = report_format_label(function, report_get_inline_suffix(function)),
                   *label = concat(prefix, name, NULL);
    const char *command = recording_get_string(rows->tree->functions.recording, function->command);
    return function_rows_format(rows, children, self, *command ? command : "-", function->build_name, label);
}

static struct error *add_text(const struct report *report, struct listing *listing)
{
    CLEANUP(call_tree_deinit) struct call_tree tree;
    report_build_tree(report, true, &tree);
    CLEANUP(function_rows_deinit) struct function_rows rows;
    function_rows_init(&rows, report, &tree, report_has_children(report));
    AUTO_FREE char *header = function_rows_format_header(&rows);
    listing_add(listing, "%s", header);
    ARRAY_FOR_EACH (function, rows.functions) {
        AUTO_FREE char *line = function_rows_format_function(&rows, *function, "");
        listing_add(listing, "%s", line);
    }
    return NULL;
}

/* Includes functions without self samples even if stacks are truncated; `stacks.full` tells scripts whether `children`
 * is reliable. */
static struct error *add_json(const struct report *report, json_object *object)
{
    CLEANUP(call_tree_deinit) struct call_tree tree;
    report_build_tree(report, false, &tree);
    CLEANUP(function_rows_deinit) struct function_rows rows;
    function_rows_init(&rows, report, &tree, !report->options.without_children);
    json_object *functions = json_add_member(object, "functions", json_object_new_array());
    ARRAY_FOR_EACH (index, rows.functions) {
        const struct call_function *function = call_tree_get_function(&tree, *index);
        json_object *item = json_append_object(functions);
        report_describe_function(report, function, item);
        json_add_flag(item, "inlined", function->inlined);
        json_add_count(item, "self", function->self.count);
        json_add_count(item, "children", function->total.count);
        json_add_real(item, "self_share", weight_get_share(function->self, report->total));
        json_add_real(item, "children_share", weight_get_share(function->total, report->total));
    }
    return NULL;
}

const struct report_view view_functions = {add_text, add_json};
