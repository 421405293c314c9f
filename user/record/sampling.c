#include "record/sampling.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "record/period_control.h"
#include "record/target/cgroup.h"
#include "util/clock.h"

enum {
    MIN_NODES = 1 << 14,
    MIN_THREAD_NODES = 1 << 13,
    MIN_RANGES = 1 << 15,
    CAPACITY_UNIT = 1024,
    MAX_ENTRIES = 1 << 19,
    MAX_NEW_STACK_CHUNKS = 16, /* Deep stacks share most of their stack chunks. */
    MIN_TRACERS = 8,
    SAMPLES_PER_TRACER = 2500, /* Per second. Such a load keeps a tracer busy for a quarter of the time at most. */
};

#define PROBE_PERIOD (60 * SECOND)
#define MAX_DRAIN_PERIOD (120 * SECOND)
#define MAX_RATE_EXCESS 16      /* A fixed period may give this many times the intended frequency. */
#define MAX_SAMPLE_RATE 1000000 /* Samples a second that one CPU could take. */

/* A drain is asked for at half full, which leaves an eighth of a second if every entry is new. Under a budget half that
 * suffices: the rate is that of cheap samples, and those with many new entries are costly and get thinned. */
static uint32_t compute_map_capacity(const struct sampling *sampling, uint64_t entries_per_second,
                                     uint32_t min_capacity)
{
    uint64_t capacity = entries_per_second / (sampling->budget_ppm ? 8 : 4);
    return MIN(roundup(MAX(capacity, min_capacity), CAPACITY_UNIT), MAX_ENTRIES);
}

static struct sampler_settings choose_settings(const struct sampling *sampling, const struct session_options *options,
                                               const struct target *target)
{
    uint64_t cpu_count = cgroup_count_cpus(target->cgroup), traced_rate = 0, auxiliary_rate = 0;
    for (const struct event *event = sampling->events.items; event < sampling->events.items + sampling->events.count;
         event++)
        *(event->is_auxiliary ? &auxiliary_rate : &traced_rate) += event_get_expected_rate(event) * cpu_count;
    uint32_t stack_chunks = MIN(options->depth / NODE_FRAMES + 1, MAX_NEW_STACK_CHUNKS);
    struct sampler_settings settings = {
        .target = target->kind,
        .depth = options->depth,
        .trace_length = options->trace_length,
        .table_words = (options->depth > 1 ? options->table_memory : (uint32_t)getpagesize()) / sizeof(uint32_t),
        .node_capacity = options->map_entries
                             ?: compute_map_capacity(sampling, traced_rate * stack_chunks + auxiliary_rate, MIN_NODES),
        .range_capacity = 1,
        .tracer_count = MIN(MAX(traced_rate / SAMPLES_PER_TRACER, MIN_TRACERS), MAX(cpu_count, 2)),
        .page_size = getpagesize(),
    };
#ifdef __aarch64__
    __asm__("mrs %x0, dczid_el0" : "=r"(settings.zero_block_id));
#endif
    if (options->keeps_thread_ids)
        settings.thread_capacity =
            options->map_entries ?: compute_map_capacity(sampling, traced_rate, MIN_THREAD_NODES);
    if (options->trace_length)
        settings.range_capacity =
            options->map_entries ?: compute_map_capacity(sampling, traced_rate * options->trace_length, MIN_RANGES);
    for (size_t i = 0; i < sampling->events.count; i++) {
        settings.nmi_events |= event_is_hardware(&sampling->events.items[i]) << i;
        settings.auxiliary_events |= sampling->events.items[i].is_auxiliary << i;
    }
    budget_fill_settings(&sampling->events, options, sampling->budget_ppm, &settings);
    return settings;
}

/* The kernel removes a CPU's topology directory when the CPU goes offline, and creates one with a new inode
 * number when it returns. So this changes even if the CPU is back before the next call. */
static uint64_t sum_topology_inodes(void)
{
    AUTO_CLOSE int cpus = open("/sys/devices/system/cpu", O_PATH | O_DIRECTORY | O_CLOEXEC);
    uint64_t sum = 0;
    for (int cpu = 0, count = libbpf_num_possible_cpus(); cpu < count; cpu++) {
        AUTO_FREE char *path = string_format("cpu%d/topology", cpu);
        struct stat status;
        sum += fstatat(cpus, path, &status, 0) ? 0 : status.st_ino;
    }
    return sum;
}

static struct error *attach_program(struct sampling *sampling, struct perf_events *opened)
{
    if (!opened->is_cgroup_scoped)
        sampling->cgroup = -1;
    else if (budget_allows_unscoped_events(&sampling->events, sampling->budget_ppm))
        TRY(switch_monitor_init(&sampling->switch_monitor, sampling->target));
    period_control_update(opened, sampling->events.items, &sampling->settings, sampling->sampler);
    sampler_set_cgroup_scoped(sampling->sampler, opened->is_cgroup_scoped);
    return perf_events_attach(opened, sampler_get_program_fd(sampling->sampler));
}

struct error *sampling_init(struct sampling *sampling, const struct session_options *options,
                            const struct target *target, const struct btf *kernel_btf)
{
    *sampling = (struct sampling){.target = target,
                                  .cgroup = target->cgroup,
                                  .next_probe_time = clock_read_monotonic() + PROBE_PERIOD,
                                  .cpu_fingerprint = sum_topology_inodes(),
                                  .rate_limit = event_read_rate_limit()};
    TRY(event_selection_init(&sampling->events, options));
    sampling->budget_ppm = budget_choose_limit(&sampling->events, options);
    TRY(perf_events_init(&sampling->opened, sampling->events.items, sampling->events.count, sampling->cgroup));
    sampling->settings = choose_settings(sampling, options, target);
    struct sampler_options sampler_options = {sampling->settings, kernel_btf, target->cgroup, options->leaf_only,
                                              options->verbose};
    TRY(sampler_create(&sampler_options, &sampling->sampler));
    for (size_t i = 0; i < sampling->events.count; i++)
        sampler_set_interrupt_time(sampling->sampler, i, sampling->events.probes[i].interrupt_ns);
    return attach_program(sampling, &sampling->opened);
}

void sampling_close_events(struct sampling *sampling)
{
    perf_events_deinit(&sampling->opened);
    switch_monitor_deinit(&sampling->switch_monitor);
}

void sampling_deinit(struct sampling *sampling)
{
    sampling_close_events(sampling);
    sampler_destroy(sampling->sampler);
}

uint64_t sampling_get_drain_period(const struct sampling *sampling)
{
    /* No entry's 32-bit count may wrap. A trace can repeat one range at each of its branches. */
    uint64_t rate = 1;
    for (const struct event *event = sampling->events.items; event < sampling->events.items + sampling->events.count;
         event++)
        rate = MAX(rate, event->frequency ? MIN(event->frequency * MAX_RATE_EXCESS, MAX_SAMPLE_RATE) : MAX_SAMPLE_RATE);
    uint64_t per_second = rate * get_nprocs() * (sampling->settings.trace_length + 1);
    return MIN(MAX_DRAIN_PERIOD, INT32_MAX * SECOND / per_second);
}

void sampling_add_counters(struct sampling *sampling, struct recording *recording)
{
    perf_events_add_counters(&sampling->opened, recording);
    uint64_t rate_limit = event_read_rate_limit();
    if (rate_limit < sampling->rate_limit)
        recording_add_counter(recording, "sampling.rate_limit_decrease", sampling->rate_limit - rate_limit);
    sampling->rate_limit = rate_limit;
}

static struct error *reopen_if_changed(struct sampling *sampling, bool widen_scope, struct recording *recording)
{
    /* Suspending takes every CPU but one offline too. */
    uint64_t fingerprint = sum_topology_inodes();
    bool cpus_changed = fingerprint != sampling->cpu_fingerprint;
    sampling->cpu_fingerprint = fingerprint;
    if (!cpus_changed && !(widen_scope && sampling->cgroup >= 0))
        return NULL;
    recording_add_counter(recording, "sampling.cpu_changes", cpus_changed);
    recording_add_counter(recording, "sampling.scope_widened", widen_scope && sampling->cgroup >= 0);
    /* The old events are closed first: two sets would count samples twice, and might not fit in the PMU. */
    perf_events_add_counters(&sampling->opened, recording);
    sampling_close_events(sampling);
    /* The kernel may have lowered its limit meanwhile. Only software events other than the timer have a frequency. */
    for (struct event *event = sampling->events.items; event < sampling->events.items + sampling->events.count; event++)
        if (event->attributes.freq)
            event_set_rate(event, (struct sampling_rate){.frequency = event->attributes.sample_freq}, 0);
    TRY(perf_events_init(&sampling->opened, sampling->events.items, sampling->events.count,
                         widen_scope ? -1 : sampling->cgroup));
    TRY(attach_program(sampling, &sampling->opened));
    return perf_events_enable(&sampling->opened, true);
}

/* The cost of an interrupt changes with the host's load, and when a virtual machine migrates. */
static void repeat_timer_probe(struct sampling *sampling)
{
    sampling->next_probe_time = clock_read_monotonic() + PROBE_PERIOD;
    for (size_t i = 0; i < sampling->events.count; i++) {
        if (sampling->events.items[i].kind != EVENT_TIME)
            continue;
        struct event_probe probe = event_probe_run(&sampling->events.items[i]);
        if (probe.has_overflowed)
            sampling->events.probes[i] = probe;
        sampler_set_interrupt_time(sampling->sampler, i, sampling->events.probes[i].interrupt_ns);
    }
}

struct error *sampling_update(struct sampling *sampling, bool widen_scope, struct recording *recording)
{
    if (clock_read_monotonic() >= sampling->next_probe_time)
        repeat_timer_probe(sampling);
    period_control_update(&sampling->opened, sampling->events.items, &sampling->settings, sampling->sampler);
    widen_scope |= switch_monitor_exceeds_budget(&sampling->switch_monitor, sampling->target, &sampling->events,
                                                 sampling->budget_ppm);
    return reopen_if_changed(sampling, widen_scope, recording);
}
