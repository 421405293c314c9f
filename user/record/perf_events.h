/* The open perf events: each chosen event on each online CPU. They are per CPU because a per-task timer
 * restarts in every child, and so would hardly ever fire in a short process. */
#pragma once

#include "record/event.h"
#include "util/container/array.h"

struct perf_counter {
    int descriptor, link, cpu;
    uint32_t event;
    const struct perf_event_mmap_page
        *page;                            /* The control page of a ring buffer that receives only throttling records. */
    uint64_t throttles, enabled, running; /* Already reported. */
    /* For period_control.h: the current period, and the CPU's progress when that was last checked. */
    uint64_t period, period_change_count, checked_sample_count, checked_target_time;
};

struct perf_events {
    ARRAY(struct perf_counter) counters;
    bool is_cgroup_scoped; /* Whether they count only in the cgroup, so that other processes take no interrupts. */
};

/* Whether the kernel and every CPU have this event. Lack of privilege is left for opening to report. */
bool perf_event_exists(const struct event *event);

/* Opens `events` disabled, and scoped to `cgroup` unless that is -1 or the kernel does not support it. */
struct error *perf_events_init(struct perf_events *opened, const struct event *events, size_t count, int cgroup);
void perf_events_deinit(struct perf_events *opened);

/* The program finds each event's index in its attach cookie. */
struct error *perf_events_attach(struct perf_events *opened, int program);
struct error *perf_events_enable(const struct perf_events *opened, bool enable);

/* The number of events that occurred on all CPUs. */
uint64_t perf_events_sum_counts(const struct perf_events *opened);

/* Adds the throttling count and the enabled and running times since the last call to the counters of `recording`. */
void perf_events_add_counters(struct perf_events *opened, struct recording *recording);
