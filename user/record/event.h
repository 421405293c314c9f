/* Parses perf's event names into struct perf_event_attr, and sets their sampling rates. */
#pragma once

#include <linux/perf_event.h>

#include "recording/recording.h"
#include "util/error.h"

struct event {
    char name[64];
    enum event_kind kind;
    struct perf_event_attr attributes;
    uint64_t frequency; /* The intended samples per second of CPU time; 0 if the workload decides. */
    bool is_auxiliary;  /* The branch counter beside the default timer: short stacks, and no traces. */
};

/* At most one is not zero. With neither, breakpoints sample every hit. */
struct sampling_rate {
    uint64_t frequency;
    uint64_t period;
};

static inline bool sampling_rate_is_set(struct sampling_rate rate)
{
    return rate.frequency || rate.period;
}

struct error *event_parse(const char *name, struct event *event);

/* Parses `name` as the auxiliary event, which counts branches in user mode whatever its name. */
struct error *event_parse_branch_counter(const char *name, struct event *event);

/* Reads kernel.perf_event_max_sample_rate. */
uint64_t event_read_rate_limit(void);

/* Sets `rate`, or `default_frequency` if `rate` is zero. A rate above kernel.perf_event_max_sample_rate is lowered,
 * with a message; the default stays at or below half that limit. */
void event_set_rate(struct event *event, struct sampling_rate rate, uint64_t default_frequency);

/* Whether a PMU counts it. Such samples arrive in NMI context. */
bool event_is_hardware(const struct event *event);

/* The effective precision of `event`: 0 to 3, as in ":p". */
unsigned event_get_precision(const struct event *event);

/* The intended nanoseconds of CPU time between samples. Requires that event->frequency is not 0. */
uint64_t event_get_interval(const struct event *event);

/* How many samples a second one CPU may be expected to take. */
uint64_t event_get_expected_rate(const struct event *event);
