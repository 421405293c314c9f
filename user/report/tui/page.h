/* The stack of pages of the terminal UI. It does not draw. */
#pragma once

#include "report/tui/scope.h"
#include "report/tui/tree_widget.h"

/* Shows `widget`, or `listing` if `widget` is NULL. */
struct browser_page {
    struct browser_scope *scope; /* Owned by the lowest page that has it. */
    struct tree_widget *widget;
    struct listing listing;
    struct group_table *groups; /* If not NULL, `listing` has its rows. */
    char *header;
    size_t cursor, top, scroll_column;
};

/* The last page is displayed. */
struct page_stack {
    struct browser_page *items;
    size_t count, capacity;
};

/* Starts with one empty page of `report`. */
void page_stack_init(struct page_stack *pages, const struct report *report);
void page_stack_deinit(struct page_stack *pages);

static inline struct browser_page *page_stack_get_top(const struct page_stack *pages)
{
    return &pages->items[pages->count - 1];
}

/* Adds and returns an empty page with the scope of the top page. Takes ownership of `header`. */
struct browser_page *page_stack_push(struct page_stack *pages, char *header);
void page_stack_pop(struct page_stack *pages);

/* Adds a page for the function at the cursor, with its callers and callees. */
void page_stack_push_focus(struct page_stack *pages);

/* Adds the function table of the group at the cursor. The top page must have `groups`. */
void page_stack_push_group(struct page_stack *pages);

/* Replaces all pages that have the scope of the top page. */
void page_stack_show_widget(struct page_stack *pages, enum tree_widget_kind kind);

/* Shows the groups by `key` in the top page if that is empty or has groups, and otherwise in a new one. After a
 * failure, the pages are unchanged. */
struct error *page_stack_show_groups(struct page_stack *pages, enum group_key key);

size_t browser_page_get_row_count(const struct browser_page *page);
/* The caller frees the returned line. */
char *browser_page_format_row(const struct browser_page *page, size_t row);
double browser_page_get_row_share(const struct browser_page *page, size_t row);
