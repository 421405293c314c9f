/* Selects recordings by --since and --until. A recording stores no time for each sample, so it is selected or omitted
 * as a whole. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

/* Nanoseconds since 1970. */
struct time_range {
    uint64_t start, end;
};

#define TIME_RANGE_ALL ((struct time_range){0, UINT64_MAX})

/* The recordings of one kind that cross a bound of the range. */
struct time_filter_crossings {
    size_t count;
    double misplaced_duration; /* Selected but outside the range, or omitted but inside; for evenly spread samples. */
    char *example;             /* Describes the first. */
};

struct time_filter {
    struct time_range range;
    bool is_partition;          /* Selects by the midpoint alone, so that adjacent ranges share no recording. */
    struct time_range recorded; /* Covers all recordings; zeroed if none has a time. */
    size_t selected_count, untimed_count;
    double selected_duration;
    char *untimed_example;
    struct time_filter_crossings recordings, selected_sums, omitted_sums;
};

void time_filter_deinit(struct time_filter *filter);

bool time_filter_is_active(const struct time_filter *filter);

/* Call it for every recording before the functions below. */
void time_filter_add_times(struct time_filter *filter, struct recording_times times);

/* Whether at least half of the recording is in the range, or the recording covers at least half of the part of the
 * range that was recorded. */
bool time_filter_matches(const struct time_filter *filter, struct recording_times times);

/* The same, and counts the recording at `path` for time_filter_finish(). */
bool time_filter_select(struct time_filter *filter, struct recording_times times, const char *path);

/* Whether over half of a recording with a time is outside the range. */
bool time_filter_is_mostly_outside(const struct time_filter *filter, struct recording_times times);
/* In place of time_filter_select(), counts such a recording as omitted. */
void time_filter_omit(struct time_filter *filter, struct recording_times times, const char *path);

/* Fails if nothing was selected, or if sums make most of the selection lie outside the range. Logs lesser errors. */
struct error *time_filter_finish(const struct time_filter *filter);
