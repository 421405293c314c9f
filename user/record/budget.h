/* The user-space half of the overhead budget: the frequency that fits it, the settings of bpf/budget.h, and the cost
 * of context switches. */
#pragma once

#include "record/event_selection.h"
#include "record/perf_events.h"

/* The frequency at which `events` are expected to use up the budget of `options`, which must not be 0. */
uint64_t budget_choose_frequency(const struct event_selection *events, const struct session_options *options);

/* The budget in millionths, or 0 for no limit. A given rate lifts the default budget if it leaves too little of that
 * for traces. A given budget stays, with a message if the rate exceeds it. */
uint32_t budget_choose_limit(const struct event_selection *events, const struct session_options *options);

/* Whether the bare interrupts of `events` would slow the processes outside the target by `budget_ppm` at most. */
bool budget_allows_unscoped_events(const struct event_selection *events, uint32_t budget_ppm);

void budget_fill_settings(const struct event_selection *events, const struct session_options *options,
                          uint32_t budget_ppm, struct sampler_settings *settings);

/* A cgroup-scoped event is stopped and restarted at each context switch of the target, which no thinning avoids. */
struct switch_monitor {
    struct perf_events counters;
    uint64_t switch_count, cpu_time; /* At the last check. */
};

struct error *switch_monitor_init(struct switch_monitor *monitor, const struct target *target);
/* Accepts a zeroed struct. */
void switch_monitor_deinit(struct switch_monitor *monitor);

/* Whether the switches since the last check cost more than their share of `budget_ppm`. False if `monitor` is zeroed.
 */
bool switch_monitor_exceeds_budget(struct switch_monitor *monitor, const struct target *target,
                                   const struct event_selection *events, uint32_t budget_ppm);
