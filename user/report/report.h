/* The state and helpers that all report views share: the sample selection, the heading and function labels. */
#pragma once

#include "callgraph/call_tree.h"
#include "callgraph/stack_ends.h"
#include "recording/filter/binary_slice.h"
#include "report/listing.h"
#include "store/binary_locator.h"
#include "util/json.h"

/* The keys of --by. */
enum group_key {
    GROUP_BY_THREAD,
    GROUP_BY_PROCESS,
    GROUP_BY_COMMAND,
    GROUP_BY_CGROUP,
    GROUP_BY_BINARY,
    GROUP_BY_BUILD,
    GROUP_KEY_COUNT
};

struct report_options {
    double threshold; /* In percent; negative for the view's default. */
    bool without_inlined;
    bool without_children;
    bool bottom_up;       /* The tree view shows callers. */
    const char *function; /* The argument of --annotate. */
    enum group_key group_key;
};

struct report {
    const char *name; /* Of its directories, or of the part of them that it shows. */
    const struct sample_selection *selection;
    const struct binary_locator *locator;
    struct report_options options;
    const struct report *baseline; /* The report that --diff compares with, or NULL. */
    struct weight total;
    struct stack_ends ends;
    uint64_t lost_count;
    const struct binary_row_index *row_index; /* Optional, and only if `selection` has no `stacks`. */
};

/* `selection` and `locator` must outlive the report. */
struct report report_create(const char *name, const struct sample_selection *selection,
                            const struct binary_locator *locator, struct report_options options);

const struct recording_event *report_get_event(const struct report *report);
const char *report_get_event_name(const struct report *report);

void report_build_tree(const struct report *report, bool by_command, struct call_tree *tree);

/* Whether to show the Children column: stacks are complete, and --no-children was not given. */
bool report_has_children(const struct report *report);

/* Returns the threshold as a period. */
uint64_t report_get_min_period(const struct report *report, double default_threshold);

/* Appends two lines: the directory with its sample count, and the share of complete stacks. */
void report_add_heading(const struct report *report, struct listing *listing);
void report_describe(const struct report *report, json_object *object);

#define REPORT_EMPTY_MESSAGE "Nothing reaches the threshold; lower it with --threshold."
#define REPORT_INLINED_SUFFIX " (inlined)"

/* Returns the suffix that marks `function` as inlined or partly inlined, or "". */
const char *report_get_inline_suffix(const struct call_function *function);

/* Returns the name, its file and line if the name collides, and `suffix`. The caller frees it. */
char *report_format_label(const struct call_function *function, const char *suffix);

/* NULL if `binary` is RECORDING_NONE or has no build ID. */
const char *report_get_build_id(const struct report *report, uint32_t binary);

/* Whether tables have a row for `function`. They omit the callers in binaries that --binary excludes. */
bool report_lists_function(const struct report *report, const struct call_function *function);

/* Adds the JSON members that identify `function` to `object`. */
void report_describe_function(const struct report *report, const struct call_function *function, json_object *object);

struct report_column_widths {
    int command, binary;
};

struct report_column_widths report_get_column_widths(const struct call_tree *tree);
