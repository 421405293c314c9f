/* The flat function table (Children, Self, Command, Binary, Function) of the default view and the terminal UI. */
#pragma once

#include "report/report.h"

struct function_rows {
    const struct report *report;
    const struct call_tree *tree;
    struct report_column_widths widths;
    bool with_children, by_children; /* Whether the column is shown, and whether it is the sort key. */
    ARRAY(uint32_t) functions;       /* Function indexes, hottest first. */
};

void function_rows_init(struct function_rows *rows, const struct report *report, const struct call_tree *tree,
                        bool with_children);
void function_rows_deinit(struct function_rows *rows);
void function_rows_sort(struct function_rows *rows, bool by_children);

/* Formats preformatted cells as one line of the table. The caller frees it. */
char *function_rows_format(const struct function_rows *rows, const char *children, const char *self,
                           const char *command, const char *binary, const char *label);

/* `prefix` goes before the function's name. The caller frees the line. */
char *function_rows_format_function(const struct function_rows *rows, uint32_t index, const char *prefix);
char *function_rows_format_header(const struct function_rows *rows);
