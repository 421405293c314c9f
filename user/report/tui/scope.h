/* The samples that a page of the terminal UI shows: those of the report, or of one row of a group table. */
#pragma once

#include "report/groups/group_table.h"

struct browser_scope {
    struct report report;
    struct listing heading;
    char *name;
    struct group_selection subset;
};

struct browser_scope *browser_scope_create(const struct report *report);

/* `table` must outlive the scope. */
struct browser_scope *browser_scope_create_for_row(const struct group_table *table, size_t index);

/* Accepts NULL. */
void browser_scope_destroy(struct browser_scope *scope);
