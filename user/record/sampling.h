/* Sets up sampling: chooses the perf events and the BPF map sizes, loads the BPF program, and attaches it to the
 * events. */
#pragma once

#include "record/budget.h"

struct sampling {
    struct event_selection events;
    struct sampler_settings settings;
    struct sampler *sampler;
    struct perf_events opened;
    const struct target *target;
    int cgroup;
    uint32_t budget_ppm;
    struct switch_monitor switch_monitor; /* Zero unless the budget may end the cgroup scope of `opened`. */
    uint64_t next_probe_time;
    uint64_t cpu_fingerprint; /* Changes whenever a CPU goes offline or online. */
    uint64_t rate_limit;      /* kernel.perf_event_max_sample_rate, when it was last read. */
};

/* The events start disabled. Deinit even after a failure. */
struct error *sampling_init(struct sampling *sampling, const struct session_options *options,
                            const struct target *target, const struct btf *kernel_btf);

void sampling_close_events(struct sampling *sampling);

/* Accepts a zeroed struct. */
void sampling_deinit(struct sampling *sampling);

/* The longest time between drains. */
uint64_t sampling_get_drain_period(const struct sampling *sampling);

/* Adds the "sampling." counters since the last call to `recording`. */
void sampling_add_counters(struct sampling *sampling, struct recording *recording);

/* Call it about twice a second. It adjusts the periods, and measures the timer's interrupt again from time to time. It
 * reopens the events if a CPU went offline or online, or without their cgroup if `widen_scope` or the budget asks for
 * that. The counters of the old events are added to `recording`. */
struct error *sampling_update(struct sampling *sampling, bool widen_scope, struct recording *recording);
