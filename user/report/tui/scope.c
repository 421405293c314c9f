#include "report/tui/scope.h"

struct browser_scope *browser_scope_create(const struct report *report)
{
    struct browser_scope *scope = xcalloc(1, sizeof(*scope));
    scope->report = *report;
    report_add_heading(report, &scope->heading);
    return scope;
}

struct browser_scope *browser_scope_create_for_row(const struct group_table *table, size_t index)
{
    const struct report *parent = table->report;
    const struct group_row *row = &table->rows.items[index];
    struct browser_scope *scope = xcalloc(1, sizeof(*scope));
    AUTO_FREE char *id = row->pid ? string_format("%u ", row->tid ?: row->pid) : NULL;
    scope->name = string_format("%s, %s %s%s", parent->name, group_key_get_name(table->key), id ?: "", row->name);
    group_selection_init(&scope->subset, table, row);
    scope->report = report_create(scope->name, &scope->subset.selection, parent->locator, parent->options);
    report_add_heading(&scope->report, &scope->heading);
    return scope;
}

void browser_scope_destroy(struct browser_scope *scope)
{
    if (!scope)
        return;
    listing_deinit(&scope->heading);
    group_selection_deinit(&scope->subset);
    free(scope->name);
    free(scope);
}
