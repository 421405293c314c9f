#include "recording/filter/time_filter.h"

#include <math.h>
#include <sys/param.h>

#include "util/clock.h"
#include "util/log.h"

/* Some interval crosses each bound, so a smaller share of misplaced time is not worth a message. */
#define MAX_MISPLACED_SHARE 0.05

/* The duration of one run equals its span, but for the adjustments of the clock. */
#define MAX_CLOCK_DRIFT 0.01

void time_filter_deinit(struct time_filter *filter)
{
    free(filter->untimed_example);
    free(filter->recordings.example);
    free(filter->selected_sums.example);
    free(filter->omitted_sums.example);
}

bool time_filter_is_active(const struct time_filter *filter)
{
    return filter->range.start || filter->range.end != UINT64_MAX;
}

/* A recording without a duration gets 1 ns, so that no span is empty. */
static struct time_range get_span(struct recording_times times)
{
    return (struct time_range){times.start, MAX(times.end, saturating_add(times.start, 1))};
}

static uint64_t measure_overlap(struct time_range left, struct time_range right)
{
    uint64_t start = MAX(left.start, right.start), end = MIN(left.end, right.end);
    return end > start ? end - start : 0;
}

void time_filter_add_times(struct time_filter *filter, struct recording_times times)
{
    if (times.start)
        filter->recorded = (struct time_range){get_earlier_time(filter->recorded.start, times.start),
                                               MAX(filter->recorded.end, get_span(times).end)};
}

bool time_filter_matches(const struct time_filter *filter, struct recording_times times)
{
    if (!time_filter_is_active(filter))
        return true;
    struct time_range span = get_span(times);
    uint64_t overlap = measure_overlap(span, filter->range), midpoint = span.start + (span.end - span.start) / 2;
    if (filter->is_partition)
        return times.start && midpoint >= filter->range.start && midpoint < filter->range.end;
    return times.start && overlap &&
           overlap >= MIN(span.end - span.start, measure_overlap(filter->recorded, filter->range)) / 2;
}

/* In the local time zone, and in a form that --since accepts. */
static char *format_time(uint64_t time)
{
    char text[32];
    tzset();
    strftime(text, sizeof(text), "%FT%T%z", localtime_r(&(time_t){time / SECOND}, &(struct tm){0}));
    return xstrdup(text);
}

static char *format_range(struct time_range range)
{
    AUTO_FREE char *start = format_time(range.start), *end = format_time(range.end);
    if (range.end == UINT64_MAX)
        return concat("since ", start, NULL);
    return range.start ? concat("from ", start, " to ", end, NULL) : concat("until ", end, NULL);
}

static void count_if_crossing(struct time_filter *filter, struct recording_times times, const char *path,
                              bool is_selected)
{
    struct time_range span = get_span(times);
    uint64_t length = span.end - span.start, overlap = measure_overlap(span, filter->range);
    if (!overlap || overlap == length)
        return;
    struct time_filter_crossings *crossings = &filter->recordings;
    if (fabs((double)length - times.duration) > MAX_CLOCK_DRIFT * length)
        crossings = is_selected ? &filter->selected_sums : &filter->omitted_sums;
    crossings->misplaced_duration += (double)times.duration * (is_selected ? length - overlap : overlap) / length;
    if (!crossings->count++) {
        AUTO_FREE char *text = format_range(span);
        crossings->example = string_format("%s (%s)", path, text);
    }
}

bool time_filter_select(struct time_filter *filter, struct recording_times times, const char *path)
{
    bool is_selected = time_filter_matches(filter, times);
    filter->selected_count += is_selected;
    filter->selected_duration += is_selected ? times.duration : 0;
    if (times.start)
        count_if_crossing(filter, times, path, is_selected);
    else if (!filter->untimed_count++)
        filter->untimed_example = xstrdup(path);
    return is_selected;
}

bool time_filter_is_mostly_outside(const struct time_filter *filter, struct recording_times times)
{
    struct time_range span = get_span(times);
    return times.start && measure_overlap(span, filter->range) < (span.end - span.start) / 2;
}

void time_filter_omit(struct time_filter *filter, struct recording_times times, const char *path)
{
    count_if_crossing(filter, times, path, false);
}

static char *format_examples(const char *example, size_t count)
{
    return count > 1 ? string_format("%s and %zu more", example, count - 1) : xstrdup(example);
}

static void log_crossings(const struct time_filter_crossings *crossings, const char *consequence)
{
    AUTO_FREE char *examples = crossings->count ? format_examples(crossings->example, crossings->count) : NULL;
    if (examples)
        log_message("%s: only partly in the time range; %s", examples, consequence);
}

static struct error *check_selection(const struct time_filter *filter)
{
    AUTO_FREE char *range = format_range(filter->range), *recorded = format_range(filter->recorded);
    if (!filter->selected_count && filter->recorded.start)
        return error_create("there is no recording %s; the inputs were recorded %s", range, recorded);
    if (!filter->selected_count)
        return error_create("there is no recording %s; no input has a time", range);
    const struct time_filter_crossings *sums = &filter->selected_sums;
    if (sums->misplaced_duration <= filter->selected_duration / 2)
        return NULL;
    AUTO_FREE char *examples = format_examples(sums->example, sums->count);
    return error_create("%s: cannot select the samples %s, because a merged or appended recording does not keep the "
                        "times of its parts; name the parts as inputs, or widen the range",
                        examples, range);
}

struct error *time_filter_finish(const struct time_filter *filter)
{
    AUTO_FREE char *untimed =
        filter->untimed_count ? format_examples(filter->untimed_example, filter->untimed_count) : NULL;
    if (untimed)
        log_message("%s: no time is recorded, as in every import; %s", untimed,
                    time_filter_is_active(filter) ? "omitted from the time range"
                                                  : "--half-life leaves the full weight");
    if (!time_filter_is_active(filter))
        return NULL;
    log_crossings(&filter->omitted_sums, "a sum cannot be split, and is omitted");
    TRY(check_selection(filter));
    log_crossings(&filter->selected_sums, "a sum cannot be split, and is included whole");
    if (filter->recordings.misplaced_duration > MAX_MISPLACED_SHARE * filter->selected_duration)
        log_crossings(&filter->recordings, "a recording cannot be split, and is included or omitted whole");
    return NULL;
}
