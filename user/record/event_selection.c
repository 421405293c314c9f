#include "record/event_selection.h"

#include <sys/param.h>

#include "record/budget.h"
#include "record/perf_events.h"
#include "record/period_control.h"
#include "record/preflight.h"
#include "util/clock.h"
#include "util/log.h"

enum {
    MAX_DEFAULT_FREQUENCY = 1999,
    MAX_ROUNDED_FREQUENCY = 200,
    /* Assumed for an event that is rarer in the probe's loop, such as cache misses. */
    MIN_EVENTS_PER_SECOND = 10000000,
};

/* In frequency mode the kernel aims at a rate per second of wall time, so it oversamples a mostly idle target and
 * misweighs short phases. */
static void set_fixed_period(struct event *event, const struct event_probe *probe)
{
    if (!event->attributes.freq || (!event_is_hardware(event) && event->kind != EVENT_TIME))
        return;
    uint64_t period = event_get_interval(event);
    if (event_is_hardware(event))
        period = period_control_find_prime(MAX(probe->event_rate, MIN_EVENTS_PER_SECOND) / event->frequency);
    event->attributes.freq = 0;
    event->attributes.sample_period = period;
}

/* Hosts choose different periods. As multiples of a millisecond, they keep a large common unit for folded counts. */
static void round_timer_period(struct event *event)
{
    if (event->kind == EVENT_TIME && event->frequency <= MAX_ROUNDED_FREQUENCY)
        event_set_rate(event, (struct sampling_rate){.period = roundup(event_get_interval(event), MILLISECOND)}, 0);
}

static struct error *check_event(const struct event *event, const struct event_probe *probe)
{
    if (event->attributes.type == PERF_TYPE_BREAKPOINT) {
        struct utsname system;
        uname(&system);
        return preflight_check_breakpoints(&system);
    }
    /* perf_events_init() explains why an event does not open. */
    if (!event_is_hardware(event) || !probe->has_opened || probe->has_overflowed)
        return NULL;
    if (event->kind != EVENT_OTHER)
        return error_create("event %s opens, but its counter does not overflow; a hypervisor may filter it. cpu-clock "
                            "works everywhere",
                            event->name);
    log_message("event %s did not overflow in a start-up probe; it is rare, or a hypervisor filters it", event->name);
    return NULL;
}

static struct error *add_named_event(struct event_selection *events, const struct event *event)
{
    if (event_is_hardware(event) || event->kind == EVENT_TIME)
        events->probes[events->count] = event_probe_run(event);
    events->items[events->count] = *event;
    return check_event(event, &events->probes[events->count++]);
}

static struct error *add_default_events(struct event_selection *events, const char *branch_event_name)
{
    struct event timer, counter;
    TRY(event_parse("cpu-clock", &timer));
    TRY(add_named_event(events, &timer));
    if (branch_event_name && strcmp(branch_event_name, BRANCH_EVENT_NONE) == 0)
        return NULL;
    TRY(event_parse_branch_counter(branch_event_name ?: "branches", &counter));
    if (branch_event_name)
        return add_named_event(events, &counter);
    if (!perf_event_exists(&counter))
        return NULL;
    struct event_probe probe = events->probes[events->count] = event_probe_run(&counter);
    if (probe.has_overflowed)
        events->items[events->count++] = counter;
    return NULL;
}

struct error *event_selection_init(struct event_selection *events, const struct session_options *options)
{
    *events = (struct event_selection){0};
    ARRAY_FOR_EACH (event, options->events) {
        /* Intel's driver hands that to the Branch Trace Store, which never runs a BPF program. */
        if (event->kind == EVENT_BRANCHES && options->rate.period == 1)
            return error_usage("not every branch can be sampled; give a larger --period");
        TRY(add_named_event(events, event));
    }
    if (!events->count)
        TRY(add_default_events(events, options->branch_event));
    uint64_t frequency = MAX_DEFAULT_FREQUENCY;
    if (options->budget_ppm)
        frequency = MIN(budget_choose_frequency(events, options), frequency);
    for (size_t i = 0; i < events->count; i++) {
        struct event *event = &events->items[i];
        if (event->is_auxiliary)
            event_set_rate(event, (struct sampling_rate){0}, events->items[0].frequency);
        else
            event_set_rate(event, options->rate, frequency);
        if (!sampling_rate_is_set(options->rate))
            round_timer_period(event);
        set_fixed_period(event, &events->probes[i]);
        /* Otherwise the kernel refuses to attach a program that calls bpf_get_stack() to a precise event. */
        if (event->attributes.precise_ip && options->depth >= KERNEL_STACK_MIN_DEPTH)
            event->attributes.sample_type |= PERF_SAMPLE_CALLCHAIN;
    }
    return NULL;
}
