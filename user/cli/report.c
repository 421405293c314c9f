/* The `report` command: shows a view of a recording as text, as JSON or in the terminal UI. */
#include <errno.h>
#include <locale.h>
#include <signal.h>

#include "cli/commands.h"
#include "cli/diff/diff_input.h"
#include "report/groups/group_table.h"
#include "report/tui/browser.h"
#include "symbolize/jit_hint.h"

struct report_command_options {
    struct input_options *input;
    struct report_options report;
    const struct report_view *view;
    struct diff_options diff;
    bool text, json;
};

enum {
    OPTION_TREE = 256,
    OPTION_CALLERS,
    OPTION_ANNOTATE,
    OPTION_INLINES,
    OPTION_BY,
    OPTION_DIFF,
    OPTION_DIFF_BUILDS,
    OPTION_THRESHOLD,
    OPTION_NO_INLINE,
    OPTION_NO_CHILDREN,
    OPTION_STDIO,
    OPTION_JSON,
};

static const struct argp_option option_table[] = {
    {.doc = "Views (default: a table of functions):", .group = 1},
    {"tree", OPTION_TREE, NULL, 0, "the call tree, top-down", 0},
    {"callers", OPTION_CALLERS, NULL, 0, "the call tree, bottom-up", 0},
    {"annotate", OPTION_ANNOTATE, "FUNCTION", 0, "source and disassembly, with shares and branch ratios", 0},
    {"inlines", OPTION_INLINES, NULL, 0, "how much was inlined in each binary", 0},
    {"by", OPTION_BY, "command|process|thread|cgroup|binary|build", 0, "the shares by that key", 0},
    {"diff", OPTION_DIFF, "OTHER_DIR", 0, "what grew and what shrank since that recording", 0},
    {"diff-builds", OPTION_DIFF_BUILDS, "ID,ID", 0,
     "the same from the first of these builds to the second, in one recording", 0},
    {.doc = "Output:", .group = 2},
    {"threshold", OPTION_THRESHOLD, "PCT", 0, "leave out smaller shares (default: 0.5 in printed trees, else 0)", 0},
    {"no-inline", OPTION_NO_INLINE, NULL, 0, "count inlined code for the function that contains it", 0},
    {"no-children", OPTION_NO_CHILDREN, NULL, 0, "show and sort by Self alone", 0},
    {"stdio", OPTION_STDIO, NULL, 0, "print text, even on a terminal", 0},
    {"json", OPTION_JSON, NULL, 0, "print JSON", 0},
    {0},
};

static error_t choose_view(struct argp_state *state, const struct report_view *view)
{
    struct report_command_options *options = state->input;
    if (options->view != &view_functions)
        argp_error(state, "give only one of --tree, --callers, --annotate, --inlines, --by, --diff and --diff-builds");
    options->view = view;
    return 0;
}

static double parse_threshold(struct argp_state *state, const char *text)
{
    char *end;
    double threshold = strtod(text, &end);
    if (end == text || (*end && strcmp(end, "%") != 0) || !(threshold >= 0 && threshold <= 100))
        argp_error(state, "--threshold takes a percentage from 0 to 100, such as 0.5");
    return threshold;
}

static enum group_key parse_group_key(struct argp_state *state, const char *text)
{
    enum group_key key = 0;
    while (key < GROUP_KEY_COUNT && strcmp(text, group_key_get_name(key)) != 0)
        key++;
    if (key == GROUP_KEY_COUNT)
        argp_error(state, "--by takes command, process, thread, cgroup, binary or build, not '%s'", text);
    return key;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct report_command_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options->input;
        return 0;
    case OPTION_TREE:
        return choose_view(state, &view_tree);
    case OPTION_CALLERS:
        options->report.bottom_up = true;
        return choose_view(state, &view_tree);
    case OPTION_ANNOTATE:
        if (!*value)
            argp_error(state, "--annotate takes the name of a function");
        options->report.function = value;
        return choose_view(state, &view_annotate);
    case OPTION_INLINES:
        return choose_view(state, &view_inlines);
    case OPTION_BY:
        options->report.group_key = parse_group_key(state, value);
        return choose_view(state, &view_groups);
    case OPTION_DIFF:
        options->diff.directory = value;
        return choose_view(state, &view_diff);
    case OPTION_DIFF_BUILDS:
        options->diff.builds = diff_options_parse_builds(state, value);
        return choose_view(state, &view_diff);
    case OPTION_THRESHOLD:
        options->report.threshold = parse_threshold(state, value);
        return 0;
    case OPTION_NO_INLINE:
        options->report.without_inlined = true;
        return 0;
    case OPTION_NO_CHILDREN:
        options->report.without_children = true;
        return 0;
    case OPTION_STDIO:
        options->text = true;
        return 0;
    case OPTION_JSON:
        options->json = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static struct error *print_json(const struct report *report, const struct report_view *view)
{
    AUTO_JSON json_object *object = json_object_new_object();
    report_describe(report, object);
    TRY(view->add_json(report, object));
    puts(json_format(object));
    return NULL;
}

static struct error *print_text(const struct report *report, const struct report_view *view)
{
    CLEANUP(listing_deinit) struct listing listing = {0};
    if (report->baseline)
        report_add_heading(report->baseline, &listing);
    report_add_heading(report, &listing);
    listing_add_blank(&listing);
    TRY(view->add_text(report, &listing));
    listing_print(&listing, stdout);
    return NULL;
}

static struct error *show_report(const struct report *report, const struct report_command_options *options)
{
    bool shown = false;
    if (!options->text && !options->json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        TRY(browser_run(report, options->view, &shown));
    if (shown)
        return NULL;
    /* A reader that closes the pipe early, such as head, is not an error. */
    signal(SIGPIPE, SIG_IGN);
    TRY((options->json ? print_json : print_text)(report, options->view));
    if ((fflush(stdout) || ferror(stdout)) && errno != EPIPE)
        return error_system("cannot write standard output");
    return NULL;
}

static enum analyzer_scope choose_scope(const struct input_options *options)
{
    bool has_debug_sources = options->debug_directories.count || *(getenv("DEBUGINFOD_URLS") ?: "");
    return has_debug_sources ? ANALYZER_SCOPE_ALL : ANALYZER_SCOPE_UNSYMBOLIZED;
}

static struct error *show_diff(const struct report *report, const struct report_command_options *options)
{
    struct diff_request request = {options->diff, report, options->input, choose_scope(options->input)};
    CLEANUP(diff_input_deinit) struct diff_input diff;
    TRY(diff_input_init(&diff, &request));
    return show_report(&diff.reports[DIFF_AFTER], options);
}

struct error *command_report(int argc, char **argv, int *status)
{
    (void)status;
    static const struct argp_child children[] = {{.argp = &input_parser, .header = "Filters and files:", .group = 3},
                                                 {0}};
    static const struct argp parser = {.options = option_table,
                                       .parser = parse_option,
                                       .children = children,
                                       .doc = "Shows the recording in DIR (default: the newest profile-*), or the sum "
                                              "of several, or of s3://BUCKET/PREFIX. Interactive on a terminal."};
    CLEANUP(input_options_deinit) struct input_options input_options = {0};
    struct report_command_options options = {.input = &input_options, .report.threshold = -1, .view = &view_functions};
    argp_parse(&parser, argc, argv, 0, NULL, &options);
    setlocale(LC_CTYPE, "");
    CLEANUP(input_deinit) struct input input;
    TRY(input_init(&input, options.input));
    TRY(input_symbolize(&input, choose_scope(options.input)));
    jit_hint_log(&input.selection);
    struct report report = report_create(input.name, &input.selection, &input.locator, options.report);
    return options.view == &view_diff ? show_diff(&report, &options) : show_report(&report, &options);
}
