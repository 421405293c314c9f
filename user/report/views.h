/* The views of `report`: function table, call tree, annotation, inlining statistics, diff and groups, as text or JSON.
 */
#pragma once

#include "report/report.h"

struct report_view {
    /* Appends the lines that follow the heading. */
    struct error *(*add_text)(const struct report *report, struct listing *listing);
    struct error *(*add_json)(const struct report *report, json_object *object);
};

extern const struct report_view view_functions, view_tree, view_annotate, view_inlines, view_diff, view_groups;
