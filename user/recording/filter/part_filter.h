/* Applies --since, --until, --label and --half-life to the parts of a sum. `times` selects parts by their heads, and
 * part_filter_apply() then takes those that are decoded. */
#pragma once

#include "recording/filter/label_filter.h"
#include "recording/filter/time_filter.h"

struct part_filter_options {
    struct time_range range;
    uint64_t half_life;        /* Nanoseconds; 0 for none. */
    struct string_list labels; /* KEY=VALUE pairs. */
    bool is_partition;         /* As in struct time_filter. */
};

struct part_filter {
    struct time_filter times;
    struct label_filter labels;
    uint64_t half_life;
    uint64_t newest_time; /* The end of the newest selected part. */
    size_t selected_count;
    size_t long_part_count; /* Parts that span more than two half-lives, and were not yet weighted by age. */
};

/* `options` must outlive the filter. */
struct part_filter part_filter_create(const struct part_filter_options *options);
void part_filter_deinit(struct part_filter *filter);

bool part_filter_uses_times(const struct part_filter *filter);

/* Whether a part with these times spans more than two half-lives, so that one weight misrepresents its samples. */
bool part_filter_is_too_long(const struct part_filter *filter, uint64_t start_time, uint64_t end_time);

/* Applies --label and --half-life to `part`. Returns false if none of it is selected. */
bool part_filter_apply(struct part_filter *filter, struct recording *part);

/* Fails if the options selected nothing. Logs where the selection is inexact. */
struct error *part_filter_finish(const struct part_filter *filter);
