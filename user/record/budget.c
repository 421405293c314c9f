#include "record/budget.h"

#include <sys/param.h>

#include "util/clock.h"
#include "util/log.h"

#define MIN_MONITORED_TIME (10 * MILLISECOND)

enum {
    PPM = 1000000,
    /* Samples get this share of the budget. The rest is for context switches and for errors of measurement. */
    SAMPLE_SHARE_PERCENT = 85,
    SWITCH_SHARE_PERCENT = 10,
    /* The target's cache misses after a sample, relative to the time in the interrupt. From tests/bench/slowdown.py. */
    INDIRECT_COST_PERCENT = 15,
    /* Typical times in the BPF program, with cold caches. If they are too low, thinning makes up for it. */
    STACK_NANOSECONDS = 10000,
    TRACE_NANOSECONDS = 20000,
    BRANCH_NANOSECONDS = 500,
    KERNEL_STACK_NANOSECONDS = 8000,
    /* Stopping and restarting an event takes about this part of the time of its interrupt. */
    SWITCHES_PER_INTERRUPT = 3,
    /* With a given rate, the default budget holds if the samples leave at least this share of theirs for traces. */
    MIN_TRACE_SHARE_PERCENT = 33,
};

static uint64_t sum_interrupt_times(const struct event_selection *events)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < events->count; i++)
        sum += events->probes[i].interrupt_ns;
    return sum;
}

static uint32_t get_sample_budget(uint32_t budget_ppm)
{
    return (uint64_t)budget_ppm * SAMPLE_SHARE_PERCENT / 100;
}

/* The typical nanoseconds that one sample of each event costs the target. A sample in the kernel gets no trace, which
 * costs more than its kernel stack. */
static uint64_t estimate_cost(const struct event_selection *events, uint32_t trace_length, uint32_t depth)
{
    uint64_t cost = sum_interrupt_times(events);
    for (const struct event *event = events->items; event < events->items + events->count; event++) {
        cost += STACK_NANOSECONDS;
        if (trace_length && !event->is_auxiliary)
            cost += TRACE_NANOSECONDS + trace_length * BRANCH_NANOSECONDS;
        else if (depth >= KERNEL_STACK_MIN_DEPTH && !event->attributes.exclude_kernel)
            cost += KERNEL_STACK_NANOSECONDS;
    }
    return cost + cost * INDIRECT_COST_PERCENT / 100;
}

/* The slowdown in millionths, if each period of `events` costs `nanoseconds`. 0 if the workload decides the rate. */
static uint64_t compute_slowdown(const struct event_selection *events, uint64_t nanoseconds)
{
    uint64_t frequency = 0;
    for (size_t i = 0; i < events->count; i++)
        frequency = MAX(frequency, events->items[i].frequency);
    return frequency * nanoseconds / (SECOND / PPM);
}

uint64_t budget_choose_frequency(const struct event_selection *events, const struct session_options *options)
{
    return MAX(get_sample_budget(options->budget_ppm) * (SECOND / PPM) /
                   estimate_cost(events, options->trace_length, options->depth),
               1);
}

uint32_t budget_choose_limit(const struct event_selection *events, const struct session_options *options)
{
    if (!options->budget_ppm || !sampling_rate_is_set(options->rate))
        return options->budget_ppm;
    uint64_t slowdown = compute_slowdown(events, estimate_cost(events, 0, options->depth));
    uint64_t sample_budget = get_sample_budget(options->budget_ppm);
    if (!options->is_budget_given)
        return slowdown && slowdown <= sample_budget * (100 - MIN_TRACE_SHARE_PERCENT) / 100 ? options->budget_ppm : 0;
    if (slowdown > sample_budget)
        log_message("samples at the given rate cost about %.2f%% without traces, too much for --overhead %g%s",
                    100.0 * slowdown / PPM, 100.0 * options->budget_ppm / PPM,
                    options->is_trace_length_given ? "" : "; almost none will have a trace");
    return options->budget_ppm;
}

bool budget_allows_unscoped_events(const struct event_selection *events, uint32_t budget_ppm)
{
    return budget_ppm && compute_slowdown(events, sum_interrupt_times(events)) <= budget_ppm;
}

void budget_fill_settings(const struct event_selection *events, const struct session_options *options,
                          uint32_t budget_ppm, struct sampler_settings *settings)
{
    bool has_rate = sampling_rate_is_set(options->rate);
    for (size_t i = events->count; i-- > 0;) {
        const struct event *event = &events->items[i];
        bool is_timer = event->kind == EVENT_TIME;
        /* The first timer measures the target's CPU time, or else the first event that has a frequency. */
        if (event->frequency && (is_timer || !settings->timer_events)) {
            settings->clock_event = i;
            settings->clock_period = event_get_interval(event);
        }
        settings->timer_events |= is_timer << i;
        settings->thinned_events |= (event->frequency && budget_ppm) << i;
        bool has_calibrated_period = event->is_auxiliary || (event_is_hardware(event) && !has_rate);
        settings->rate_limited_events |= (has_calibrated_period && budget_ppm) << i;
    }
    if (has_rate && options->is_trace_length_given)
        settings->thinned_events = 0;
    settings->thins_only_traces = has_rate;
    settings->budget_ppm = get_sample_budget(budget_ppm);
    settings->indirect_cost_percent = INDIRECT_COST_PERCENT;
}

struct error *switch_monitor_init(struct switch_monitor *monitor, const struct target *target)
{
    *monitor = (struct switch_monitor){.cpu_time = target_read_cpu_time(target)};
    struct event event;
    TRY(event_parse("context-switches", &event));
    TRY(perf_events_init(&monitor->counters, &event, 1, target->cgroup));
    return perf_events_enable(&monitor->counters, true);
}

void switch_monitor_deinit(struct switch_monitor *monitor)
{
    perf_events_deinit(&monitor->counters);
}

bool switch_monitor_exceeds_budget(struct switch_monitor *monitor, const struct target *target,
                                   const struct event_selection *events, uint32_t budget_ppm)
{
    uint64_t cpu_time = monitor->counters.is_cgroup_scoped ? target_read_cpu_time(target) : 0;
    if (cpu_time < monitor->cpu_time + MIN_MONITORED_TIME)
        return false;
    uint64_t switch_count = perf_events_sum_counts(&monitor->counters);
    double cost = (double)(switch_count - monitor->switch_count) * sum_interrupt_times(events) / SWITCHES_PER_INTERRUPT;
    double allowance = (double)(cpu_time - monitor->cpu_time) * budget_ppm / PPM * SWITCH_SHARE_PERCENT / 100;
    monitor->switch_count = switch_count;
    monitor->cpu_time = cpu_time;
    return cost > allowance;
}
