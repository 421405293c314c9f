#include "report/tui/page.h"

#include "report/groups/group_view.h"

void page_stack_init(struct page_stack *pages, const struct report *report)
{
    *pages = (struct page_stack){0};
    ARRAY_PUSH(*pages, (struct browser_page){.scope = browser_scope_create(report)});
}

void page_stack_deinit(struct page_stack *pages)
{
    while (pages->count)
        page_stack_pop(pages);
    free(pages->items);
}

static void destroy_groups(struct group_table *groups)
{
    if (groups)
        group_table_deinit(groups);
    free(groups);
}

/* Leaves only the scope. */
static void clear_page(struct browser_page *page)
{
    tree_widget_destroy(page->widget);
    listing_deinit(&page->listing);
    destroy_groups(page->groups);
    free(page->header);
    *page = (struct browser_page){.scope = page->scope};
}

static bool top_page_owns_scope(const struct page_stack *pages)
{
    return pages->count == 1 || pages->items[pages->count - 2].scope != page_stack_get_top(pages)->scope;
}

struct browser_page *page_stack_push(struct page_stack *pages, char *header)
{
    struct browser_page page = {page_stack_get_top(pages)->scope, .header = header};
    ARRAY_PUSH(*pages, page);
    return page_stack_get_top(pages);
}

void page_stack_pop(struct page_stack *pages)
{
    clear_page(page_stack_get_top(pages));
    if (top_page_owns_scope(pages))
        browser_scope_destroy(page_stack_get_top(pages)->scope);
    pages->count--;
}

void page_stack_push_focus(struct page_stack *pages)
{
    const struct browser_page *parent = page_stack_get_top(pages);
    struct tree_widget *widget = tree_widget_create_focus(parent->widget, parent->cursor);
    page_stack_push(pages, tree_widget_format_header(widget))->widget = widget;
}

void page_stack_push_group(struct page_stack *pages)
{
    const struct browser_page *parent = page_stack_get_top(pages);
    struct browser_scope *scope = browser_scope_create_for_row(parent->groups, parent->cursor);
    page_stack_push(pages, NULL)->scope = scope;
    page_stack_show_widget(pages, TREE_WIDGET_FUNCTIONS);
}

void page_stack_show_widget(struct page_stack *pages, enum tree_widget_kind kind)
{
    while (!top_page_owns_scope(pages))
        page_stack_pop(pages);
    struct browser_page *page = page_stack_get_top(pages);
    clear_page(page);
    page->widget = tree_widget_create(&page->scope->report, kind);
    page->header = tree_widget_format_header(page->widget);
}

struct error *page_stack_show_groups(struct page_stack *pages, enum group_key key)
{
    struct browser_page *page = page_stack_get_top(pages);
    struct group_table *groups = xmalloc(sizeof(*groups));
    struct error *error = group_table_init(groups, &page->scope->report, key);
    if (error) {
        destroy_groups(groups);
        return error;
    }
    if (page->groups || !page->header)
        clear_page(page);
    else
        page = page_stack_push(pages, NULL);
    page->groups = groups;
    page->header = group_view_add_rows(groups, &page->listing);
    return NULL;
}

size_t browser_page_get_row_count(const struct browser_page *page)
{
    return page->widget ? tree_widget_get_row_count(page->widget) : page->listing.count;
}

char *browser_page_format_row(const struct browser_page *page, size_t row)
{
    return page->widget ? tree_widget_format_row(page->widget, row) : xstrdup(page->listing.items[row].text);
}

double browser_page_get_row_share(const struct browser_page *page, size_t row)
{
    return page->widget ? tree_widget_get_row_share(page->widget, row) : page->listing.items[row].share;
}
