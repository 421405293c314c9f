#include "report/report.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "recording/cpu_time.h"
#include "recording/filter/decay.h"

enum {
    MAX_COLUMN_WIDTH = 32
};

struct report report_create(const char *name, const struct sample_selection *selection,
                            const struct binary_locator *locator, struct report_options options)
{
    return (struct report){name,
                           selection,
                           locator,
                           options,
                           NULL,
                           selection_sum_weights(selection),
                           stack_ends_count(selection),
                           .lost_count = recording_sum_counters(selection->recording, "lost.")};
}

const struct recording_event *report_get_event(const struct report *report)
{
    return recording_get_event(report->selection->recording, report->selection->event);
}

const char *report_get_event_name(const struct report *report)
{
    return recording_get_string(report->selection->recording, report_get_event(report)->name);
}

void report_build_tree(const struct report *report, bool by_command, struct call_tree *tree)
{
    call_tree_init(tree, report->selection,
                   (struct call_tree_options){by_command, .without_inlined = report->options.without_inlined});
}

bool report_has_children(const struct report *report)
{
    return stack_ends_are_complete(&report->ends) && !report->options.without_children;
}

uint64_t report_get_min_period(const struct report *report, double default_threshold)
{
    double threshold = report->options.threshold < 0 ? default_threshold : report->options.threshold;
    double period = ceil(threshold * report->total.period / 100);
    return period < (double)report->total.period ? (uint64_t)period : report->total.period;
}

void report_add_heading(const struct report *report, struct listing *listing)
{
    const struct recording *recording = report->selection->recording;
    uint64_t unfiltered_count =
        selection_sum_weights(&(struct sample_selection){recording, .event = report->selection->event}).count;
    AUTO_FREE char *unfiltered =
        unfiltered_count == report->total.count ? NULL : string_format(" of %" PRIu64, unfiltered_count);
    AUTO_FREE char *time = cpu_time_format(recording, cpu_time_measure(recording));
    AUTO_FREE char *lost = report->lost_count ? string_format(", %" PRIu64 " lost", report->lost_count) : NULL;
    AUTO_FREE char *ends = stack_ends_describe(&report->ends);
    listing_add(listing, "%s: %" PRIu64 "%s samples of %s%s%s%s.", report->name, report->total.count, unfiltered ?: "",
                report_get_event_name(report), time, lost ?: "",
                decay_is_applied(recording) ? "; shares and times are weighted by age" : "");
    listing_add(listing, "%s", ends);
}

void report_describe(const struct report *report, json_object *object)
{
    json_add_string(object, "event", report_get_event_name(report));
    json_add_count(object, "total", report->total.count);
    json_add_count(object, "lost", report->lost_count);
    json_object *stacks = json_add_member(object, "stacks", json_object_new_object());
    json_add_count(stacks, "complete", report->ends.complete.count);
    json_add_count(stacks, "cut", report->ends.all.count - report->ends.complete.count);
    json_add_flag(stacks, "full", stack_ends_are_complete(&report->ends));
}

const char *report_get_inline_suffix(const struct call_function *function)
{
    if (!function->inlined)
        return "";
    return function->out_of_line ? " (partly inlined)" : REPORT_INLINED_SUFFIX;
}

char *report_format_label(const struct call_function *function, const char *suffix)
{
    if (function->has_name_collision && function->line)
        return string_format("%s (%s:%u)%s", function->name, lbasename(function->file), function->line, suffix);
    return concat(function->name, suffix, NULL);
}

const char *report_get_build_id(const struct report *report, uint32_t binary)
{
    const struct recording *recording = report->selection->recording;
    if (binary == RECORDING_NONE || !recording_has_build_id(recording, binary))
        return NULL;
    return recording_get_string(recording, recording_get_binary(recording, binary)->build_id);
}

bool report_lists_function(const struct report *report, const struct call_function *function)
{
    const bool *binaries = report->selection->binaries;
    return function->kind != FUNCTION_TRUNCATED &&
           (!binaries || function->kind == FUNCTION_KERNEL || binaries[function->binary]);
}

void report_describe_function(const struct report *report, const struct call_function *function, json_object *object)
{
    json_add_string(object, "name", function->name);
    json_add_string(object, "binary", function->binary_name);
    json_add_string(object, "build_id", report_get_build_id(report, function->binary));
    json_add_string(object, "linkage_name", recording_get_string(report->selection->recording, function->linkage_name));
    json_add_string(object, "file", *function->file ? function->file : NULL);
    json_add_count(object, "line", function->line);
}

struct report_column_widths report_get_column_widths(const struct call_tree *tree)
{
    struct report_column_widths widths = {strlen("Command"), strlen("Binary")};
    HASH_TABLE_FOR_EACH (struct call_function, function, tree->functions.entries) {
        const char *command = recording_get_string(tree->functions.recording, function->command);
        widths.command = MAX(widths.command, (int)strnlen(command, MAX_COLUMN_WIDTH));
        widths.binary = MAX(widths.binary, (int)strnlen(function->build_name, MAX_COLUMN_WIDTH));
    }
    return widths;
}
