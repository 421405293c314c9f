/* The --diff view: each function's change in Self and Children share since a baseline. */
#include <math.h>

#include "callgraph/call_diff.h"
#include "report/cost_scale.h"
#include "report/views.h"

#define CHANGE_HEADER "  Before   After  Change     Cost  "

struct function_change {
    const struct matched_function *matched;
    double self_size, max_size; /* In percentage points: of the change in Self, and of the largest that is shown. */
};

struct comparison {
    const struct report *report;
    struct call_diff diff;
    struct cost_scale scale;
    bool with_children;
    ARRAY(struct function_change) changes; /* The largest first. */
};

static int compare_changes(const void *left_change, const void *right_change)
{
    const struct function_change *left = left_change, *right = right_change;
    int order = COMPARE(right->max_size, left->max_size) ?: COMPARE(right->self_size, left->self_size);
    order = order ?: strcmp(left->matched->function->name, right->matched->function->name);
    return order ?: COMPARE(left->matched->binary, right->matched->binary);
}

static void comparison_init(struct comparison *comparison, const struct report *report)
{
    const struct report *reports[] = {report->baseline, report};
    *comparison =
        (struct comparison){report, .scale = cost_scale_choose(report),
                            .with_children = report_has_children(report) && report_has_children(report->baseline)};
    call_diff_init(&comparison->diff,
                   (const struct sample_selection *[]){report->baseline->selection, report->selection},
                   (struct call_tree_options){.without_inlined = report->options.without_inlined});
    HASH_TABLE_FOR_EACH (struct matched_function, matched, comparison->diff.functions) {
        const struct weight *shown = comparison->with_children ? matched->total : matched->self;
        struct function_change change = {matched,
                                         .self_size = fabs(call_diff_get_change(&comparison->diff, matched->self))};
        change.max_size = fmax(change.self_size, fabs(call_diff_get_change(&comparison->diff, shown)));
        if ((shown[DIFF_BEFORE].count || shown[DIFF_AFTER].count) && change.max_size >= report->options.threshold &&
            report_lists_function(reports[matched->side], matched->function))
            ARRAY_PUSH(comparison->changes, change);
    }
    ARRAY_SORT(comparison->changes, compare_changes);
}

static void comparison_deinit(struct comparison *comparison)
{
    call_diff_deinit(&comparison->diff);
    free(comparison->changes.items);
}

static char *format_cost_ratio(struct cost_scale scale, struct weight before, struct weight after)
{
    if (!before.period && !after.period)
        return xstrdup("-");
    if (!before.period || !after.period)
        return xstrdup(after.period ? "new" : "gone");
    return string_format("%.2fx", cost_scale_get_ratio(scale, before, after));
}

static void add_overall_cost(const struct comparison *comparison, struct listing *listing)
{
    const struct report *report = comparison->report;
    struct cost_scale scale = comparison->scale;
    AUTO_FREE char *overall = format_cost_ratio(scale, report->baseline->total, report->total);
    struct cost_scale rate_scale = {.by_rate = true, .duration_ratio = scale.duration_ratio};
    AUTO_FREE char *rate = !scale.by_rate && scale.duration_ratio
                               ? format_cost_ratio(rate_scale, report->baseline->total, report->total)
                               : NULL;
    AUTO_FREE char *suffix = rate ? string_format(" (%s per second)", rate) : xstrdup("");
    listing_add(listing, "%s shares, from %s to %s. Cost compares %s %s%s: %s in all%s.",
                comparison->with_children ? "Children and Self" : "Self", report->baseline->name, report->name,
                scale.by_rate ? "rates, as" : "the totals of", report_get_event_name(report),
                scale.by_rate ? " per second" : "", overall, suffix);
}

/* The cells below CHANGE_HEADER. */
static char *format_change(const struct comparison *comparison, const struct weight *weights)
{
    const struct call_diff *diff = &comparison->diff;
    AUTO_FREE char *cost = format_cost_ratio(comparison->scale, weights[DIFF_BEFORE], weights[DIFF_AFTER]);
    return string_format("%7.2f%%%7.2f%%%+8.2f%c%8s  ", call_diff_get_share(diff, weights, DIFF_BEFORE),
                         call_diff_get_share(diff, weights, DIFF_AFTER), call_diff_get_change(diff, weights),
                         call_diff_is_noise(diff, weights) ? '~' : ' ', cost);
}

static double get_significant_change(const struct call_diff *diff, const struct weight *weights)
{
    return call_diff_is_noise(diff, weights) ? 0 : call_diff_get_change(diff, weights);
}

static void add_row(const struct comparison *comparison, const struct matched_function *matched, int binary_width,
                    struct listing *listing)
{
    AUTO_FREE char *children = comparison->with_children ? format_change(comparison, matched->total) : NULL;
    AUTO_FREE char *self = format_change(comparison, matched->self);
    struct listing_row *row =
        listing_add(listing, "%s%s%-*s  %s%s", children ?: "", self, binary_width, matched->function->binary_name,
                    matched->function->name, report_get_inline_suffix(matched->function));
    row->share = fmax(get_significant_change(&comparison->diff, matched->self),
                      children ? get_significant_change(&comparison->diff, matched->total) : 0);
}

static struct error *add_text(const struct report *report, struct listing *listing)
{
    CLEANUP(comparison_deinit) struct comparison comparison;
    comparison_init(&comparison, report);
    add_overall_cost(&comparison, listing);
    if (cost_scale_compares_builds(report))
        listing_add(listing, "Cost also depends on how much work each build was given.");
    listing_add(listing, "A change marked ~ is within sampling error.");
    listing_add_blank(listing);
    int width = report_get_column_widths(&comparison.diff.trees[DIFF_AFTER]).binary;
    if (comparison.with_children)
        listing_add(listing, "  ---------- Children -----------    ------------ Self -------------");
    listing_add(listing, "%s" CHANGE_HEADER "%-*s  Function", comparison.with_children ? CHANGE_HEADER : "", width,
                "Binary");
    ARRAY_FOR_EACH (change, comparison.changes)
        add_row(&comparison, change->matched, width, listing);
    return NULL;
}

static void add_cost(json_object *object, struct cost_scale scale, struct weight before, struct weight after)
{
    if (before.period)
        json_add_real(object, "cost", cost_scale_get_ratio(scale, before, after));
    else
        json_add_member(object, "cost", NULL);
}

static void describe_change(const struct comparison *comparison, const struct weight *weights, json_object *object)
{
    const struct call_diff *diff = &comparison->diff;
    json_add_count(object, "before", weights[DIFF_BEFORE].count);
    json_add_count(object, "after", weights[DIFF_AFTER].count);
    json_add_real(object, "before_share", call_diff_get_share(diff, weights, DIFF_BEFORE));
    json_add_real(object, "after_share", call_diff_get_share(diff, weights, DIFF_AFTER));
    json_add_real(object, "change", call_diff_get_change(diff, weights));
    add_cost(object, comparison->scale, weights[DIFF_BEFORE], weights[DIFF_AFTER]);
    json_add_flag(object, "noise", call_diff_is_noise(diff, weights));
}

static struct error *add_json(const struct report *report, json_object *object)
{
    CLEANUP(comparison_deinit) struct comparison comparison;
    comparison_init(&comparison, report);
    report_describe(report->baseline, json_add_member(object, "baseline", json_object_new_object()));
    json_add_string(object, "comparison", comparison.scale.by_rate ? "rate" : "total");
    add_cost(object, comparison.scale, report->baseline->total, report->total);
    json_object *functions = json_add_member(object, "functions", json_object_new_array());
    ARRAY_FOR_EACH (change, comparison.changes) {
        json_object *item = json_append_object(functions);
        json_add_string(item, "name", change->matched->function->name);
        json_add_string(item, "binary", change->matched->function->binary_name);
        describe_change(&comparison, change->matched->self, item);
        if (comparison.with_children)
            describe_change(&comparison, change->matched->total,
                            json_add_member(item, "children", json_object_new_object()));
    }
    return NULL;
}

const struct report_view view_diff = {add_text, add_json};
