/* The two sides of --diff and --diff-builds, for `report` and `export`. */
#pragma once

#include "callgraph/call_diff.h"
#include "cli/input.h"
#include "report/report.h"

/* At most one member is set. */
struct diff_options {
    const char *directory; /* The argument of --diff. */
    const char *builds;    /* The argument of --diff-builds. */
};

/* Returns `text`. Exits with a usage error unless it has the form ID,ID. */
const char *diff_options_parse_builds(struct argp_state *state, const char *text);

/* Points into itself, so it must not be moved. */
struct diff_input {
    struct report reports[DIFF_SIDE_COUNT]; /* The first is the `baseline` of the second. */
    struct input_options baseline_options;
    struct input baseline;
    struct sample_selection build_selections[DIFF_SIDE_COUNT];
    char *build_names[DIFF_SIDE_COUNT];
};

struct diff_request {
    struct diff_options options;
    const struct report *report;               /* Of the symbolized input. */
    const struct input_options *input_options; /* Its filters apply to both sides. */
    enum analyzer_scope scope;                 /* For symbolizing the baseline. */
};

/* `request` must outlive `diff`. Deinitialize `diff` even after a failure. */
struct error *diff_input_init(struct diff_input *diff, const struct diff_request *request);
void diff_input_deinit(struct diff_input *diff);
