#include "report/tui/browser.h"

#include "util/log.h"

#ifdef HAVE_NCURSESW

#include <limits.h>
#include <sys/param.h>
#include <wctype.h>

#include "report/annotation.h"
#include "report/tui/page.h"
#include "report/tui/terminal.h"

#define WARM_SHARE 0.5
#define HOT_SHARE 5.0

enum {
    HEADING_LINES = 2,
    FRAME_LINES = HEADING_LINES + 2, /* Plus the column header and the status line. */
    SCROLL_COLUMNS = 16,
    MAX_QUERY_LENGTH = 256,
};

static const char *const help[] = {
    "Up Down k j        move; also PgUp, PgDn, Space, Home, End, g and G",
    "Enter              expand or collapse; on a jump, go to its target; on a group, show its functions",
    "e                  expand the hottest path",
    "Right a            source and disassembly of the function",
    "c                  callers and callees of the function",
    "Left Esc           go back",
    "/ n N              search; next and previous match",
    "Tab                next hot row",
    "f t b              table of functions, top-down tree, bottom-up tree",
    "y                  shares by thread; again: by process, command, cgroup, binary, build",
    "s                  sort the table by Self or by Children",
    "< >                scroll sideways",
    "q                  quit",
};

struct browser {
    struct page_stack pages;
    char query[MAX_QUERY_LENGTH + MB_LEN_MAX];
    bool is_editing_query;
    const char *message; /* Shown until the next key. */
};

static struct browser_page *get_current_page(const struct browser *browser)
{
    return page_stack_get_top(&browser->pages);
}

static size_t get_body_height(void)
{
    return MAX(terminal_get_height() - FRAME_LINES, 1);
}

static void draw_row(const struct browser_page *page, size_t row, int line)
{
    AUTO_FREE char *string = row < browser_page_get_row_count(page) ? browser_page_format_row(page, row) : NULL;
    double share = string ? browser_page_get_row_share(page, row) : 0;
    enum terminal_style style = row == page->cursor ? TERMINAL_STYLE_BAR : TERMINAL_STYLE_PLAIN;
    if (row != page->cursor && share >= WARM_SHARE)
        style = share >= HOT_SHARE ? TERMINAL_STYLE_HOT : TERMINAL_STYLE_WARM;
    terminal_draw(line, string ?: "", page->scroll_column, style);
}

static char *format_status_line(const struct browser *browser)
{
    if (browser->is_editing_query)
        return string_format("Search: %s_", browser->query);
    const struct browser_page *page = get_current_page(browser);
    const char *keys = "Left back  Tab hot row  Enter follow jump  / search  ? help  q quit";
    if (page->widget)
        keys = "Enter expand  Right source  c callers  t tree  y threads  ? help  q quit";
    else if (page->groups)
        keys = "Enter functions  y next key  Left back  / search  ? help  q quit";
    return string_format("%zu/%zu  %s", MIN(page->cursor + 1, browser_page_get_row_count(page)),
                         browser_page_get_row_count(page), browser->message ?: keys);
}

static void draw_screen(const struct browser *browser)
{
    struct browser_page *page = get_current_page(browser);
    size_t height = get_body_height(), count = browser_page_get_row_count(page);
    page->top = MIN(MIN(page->top, page->cursor), count - MIN(count, height));
    if (page->cursor >= page->top + height)
        page->top = page->cursor + 1 - height;
    for (int line = 0; line < HEADING_LINES; line++)
        terminal_draw(line, page->scope->heading.items[line].text, page->scroll_column, TERMINAL_STYLE_PLAIN);
    terminal_draw(HEADING_LINES, page->header, page->scroll_column, TERMINAL_STYLE_TITLE);
    for (size_t i = 0; i < height; i++)
        draw_row(page, page->top + i, HEADING_LINES + 1 + i);
    AUTO_FREE char *status = format_status_line(browser);
    terminal_draw(terminal_get_height() - 1, status, 0, TERMINAL_STYLE_BAR);
}

static void jump_to(struct browser_page *page, size_t row)
{
    page->cursor = row;
    if (row < page->top || row >= page->top + get_body_height())
        page->top = row - MIN(row, get_body_height() / 2);
}

/* Searches from `distance` rows past the cursor, with wraparound, for a row that contains `string`, or if that is NULL
 * for one whose share is at least WARM_SHARE. */
static bool find_row(struct browser_page *page, const char *string, bool backward, size_t distance)
{
    size_t count = browser_page_get_row_count(page);
    for (size_t end = distance + count; distance < end; distance++) {
        size_t row = (backward ? page->cursor + 2 * count - distance : page->cursor + distance) % count;
        AUTO_FREE char *line = string ? browser_page_format_row(page, row) : NULL;
        if (string ? strcasestr(line, string) != NULL : browser_page_get_row_share(page, row) >= WARM_SHARE) {
            jump_to(page, row);
            return true;
        }
    }
    return false;
}

static void search_page(struct browser *browser, bool backward, size_t distance)
{
    struct browser_page *page = get_current_page(browser);
    if (!*browser->query || find_row(page, browser->query, backward, distance))
        return;
    if (page->widget)
        tree_widget_reveal(page->widget, browser->query);
    if (!find_row(page, browser->query, backward, distance))
        browser->message = "Not found.";
}

static void edit_search(struct browser *browser, int key)
{
    size_t length = strlen(browser->query);
    browser->is_editing_query = key != TERMINAL_ENTER && key != TERMINAL_ESCAPE;
    if (key == TERMINAL_ENTER) {
        search_page(browser, false, 0);
    } else if (key == TERMINAL_ERASE) {
        while (length && (browser->query[--length] & 0xc0) == 0x80) /* UTF-8's continuation bytes. */
            ;
        browser->query[length] = '\0';
    } else if (key < TERMINAL_UP && iswprint(key) && length < MAX_QUERY_LENGTH) {
        snprintf(browser->query + length, MB_LEN_MAX, "%lc", (wint_t)key);
    }
}

static void open_annotation(struct browser *browser)
{
    const struct call_function *function =
        tree_widget_get_row_function(get_current_page(browser)->widget, get_current_page(browser)->cursor);
    if (function->kind != FUNCTION_NAMED) {
        browser->message = "The selected row is not a named function, so it has no code to show.";
        return;
    }
    struct browser_page *page =
        page_stack_push(&browser->pages, string_format(ANNOTATION_HEADER "  %s", function->name));
    jump_to(page, annotation_add(&page->scope->report, function, &page->listing));
}

static void show_help(struct browser *browser)
{
    struct browser_page *page = page_stack_push(&browser->pages, xstrdup("Keys"));
    for (size_t i = 0; i < ARRAY_SIZE(help); i++)
        listing_add(&page->listing, "%s", help[i]);
}

/* Skips the keys that need IDs if the recording has none. */
static void show_next_groups(struct browser *browser)
{
    const struct group_table *groups = get_current_page(browser)->groups;
    enum group_key key = groups ? (groups->key + 1) % GROUP_KEY_COUNT : GROUP_BY_THREAD;
    AUTO_ERROR struct error *error = page_stack_show_groups(&browser->pages, key);
    if (error) {
        error_destroy(page_stack_show_groups(&browser->pages, GROUP_BY_COMMAND));
        browser->message = "The recording has no process or thread IDs; record with --per-thread.";
    }
}

static void handle_widget_key(struct browser *browser, int key)
{
    struct browser_page *page = get_current_page(browser);
    if (key == TERMINAL_ENTER) {
        tree_widget_toggle(page->widget, page->cursor);
    } else if (key == 'e') {
        tree_widget_expand_hottest(page->widget, page->cursor);
    } else if (key == 's') {
        tree_widget_switch_order(page->widget);
        page->cursor = 0;
    } else if (key == 'c') {
        page_stack_push_focus(&browser->pages);
    } else if (key == TERMINAL_RIGHT || key == 'a') {
        open_annotation(browser);
    }
}

static bool handle_movement(struct browser_page *page, int key)
{
    ssize_t height = get_body_height(), row_count = browser_page_get_row_count(page);
    const struct {
        int key, letter;
        ssize_t rows;
    } moves[] = {
        {TERMINAL_UP, 'k', -1},
        {TERMINAL_DOWN, 'j', 1},
        {TERMINAL_PAGE_UP, TERMINAL_PAGE_UP, -height},
        {TERMINAL_PAGE_DOWN, ' ', height},
        {TERMINAL_HOME, 'g', -row_count},
        {TERMINAL_END, 'G', row_count},
    };
    for (size_t i = 0; i < ARRAY_SIZE(moves); i++) {
        if (key == moves[i].key || key == moves[i].letter) {
            page->cursor = MAX(MIN((ssize_t)page->cursor + moves[i].rows, row_count - 1), 0);
            return true;
        }
    }
    return false;
}

static void handle_key(struct browser *browser, int key)
{
    struct browser_page *page = get_current_page(browser);
    switch (key) {
    case TERMINAL_LEFT:
    case TERMINAL_ESCAPE:
        if (browser->pages.count > 1)
            page_stack_pop(&browser->pages);
        return;
    case '/':
        browser->is_editing_query = true;
        *browser->query = '\0';
        return;
    case 'n':
    case 'N':
        return search_page(browser, key == 'N', 1);
    case '\t':
        return (void)find_row(page, NULL, false, 1);
    case '<':
    case '>':
        page->scroll_column = key == '>' ? page->scroll_column + SCROLL_COLUMNS
                                         : page->scroll_column - MIN(page->scroll_column, SCROLL_COLUMNS);
        return;
    case 'f':
        return page_stack_show_widget(&browser->pages, TREE_WIDGET_FUNCTIONS);
    case 't':
        return page_stack_show_widget(&browser->pages, TREE_WIDGET_TOP_DOWN);
    case 'b':
        return page_stack_show_widget(&browser->pages, TREE_WIDGET_BOTTOM_UP);
    case 'y':
        return show_next_groups(browser);
    case '?':
    case 'h':
        return show_help(browser);
    }
    if (handle_movement(page, key) || !browser_page_get_row_count(page))
        return;
    if (page->widget)
        handle_widget_key(browser, key);
    else if (page->groups && (key == TERMINAL_ENTER || key == TERMINAL_RIGHT))
        page_stack_push_group(&browser->pages);
    else if (key == TERMINAL_ENTER && page->listing.items[page->cursor].link)
        jump_to(page, page->listing.items[page->cursor].link);
}

static struct error *open_view(struct browser *browser, const struct report_view *view)
{
    struct browser_page *page = get_current_page(browser);
    const struct report *report = &page->scope->report;
    if (view == &view_groups)
        return page_stack_show_groups(&browser->pages, report->options.group_key);
    if (view == &view_functions || view == &view_tree) {
        enum tree_widget_kind tree_kind = report->options.bottom_up ? TREE_WIDGET_BOTTOM_UP : TREE_WIDGET_TOP_DOWN;
        page_stack_show_widget(&browser->pages, view == &view_tree ? tree_kind : TREE_WIDGET_FUNCTIONS);
        return NULL;
    }
    page->header = xstrdup("");
    return view->add_text(report, &page->listing);
}

static void run_event_loop(struct browser *browser)
{
    for (;;) {
        draw_screen(browser);
        int key = terminal_read_key();
        if (key == TERMINAL_CLOSED || (key == 'q' && !browser->is_editing_query))
            return;
        browser->message = NULL;
        if (browser->is_editing_query)
            edit_search(browser, key);
        else
            handle_key(browser, key);
    }
}

static void browser_deinit(struct browser *browser)
{
    page_stack_deinit(&browser->pages);
}

struct error *browser_run(const struct report *report, const struct report_view *view, bool *shown)
{
    CLEANUP(browser_deinit) struct browser browser = {0};
    page_stack_init(&browser.pages, report);
    TRY(open_view(&browser, view));
    struct terminal terminal;
    AUTO_ERROR struct error *error = terminal_open(&terminal);
    *shown = !error;
    if (error) {
        log_message("%s", error->message);
        return NULL;
    }
    run_event_loop(&browser);
    terminal_close(&terminal);
    return NULL;
}

#else

struct error *browser_run(const struct report *report, const struct report_view *view, bool *shown)
{
    (void)report, (void)view;
    log_message("this build has no terminal UI; install libncurses-dev (ncurses-devel on Fedora) and rebuild");
    *shown = false;
    return NULL;
}

#endif
