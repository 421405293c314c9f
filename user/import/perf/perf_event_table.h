/* The events of `perf script` text, and the choice of the one that execution counts come from. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

struct perf_event_row {
    const char *name; /* Without the PMU of a type of core. */
    bool has_period;
    struct weight weight;
    uint64_t branch_count;
};

/* A zeroed table is empty. */
struct perf_event_table {
    ARRAY(struct perf_event_row) rows;
    struct string_table names, printed_names;
    ARRAY(uint32_t) printed_rows; /* For each of `printed_names`, its index in `rows`. */
};

void perf_event_table_deinit(struct perf_event_table *events);

/* Returns the row of the event that perf printed as `printed_name`, which is empty without the field `event`. The
 * events of a hybrid CPU's types of core share one row. */
uint32_t perf_event_table_add(struct perf_event_table *events, const char *printed_name);

/* Adds the events to `recording`, that for execution counts first, and sets `indexes` to the index of each row there.
 * `count_event` is the argument of --count-event, or NULL. */
struct error *perf_event_table_finish(const struct perf_event_table *events, const char *count_event,
                                      struct recording *recording, uint32_t *indexes);
