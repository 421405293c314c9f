#include "record/perf_events.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "util/log.h"

enum {
    RING_PAGES = 2,              /* The control page and one of data. */
    THROTTLE_PAIR_SIZE = 2 * 32, /* PERF_RECORD_THROTTLE, then PERF_RECORD_UNTHROTTLE. */
};

static int open_event(const struct event *event, int target, int cpu, unsigned long flags)
{
    struct perf_event_attr attributes = event->attributes;
    attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    return syscall(SYS_perf_event_open, &attributes, target, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
}

static bool is_permission_error(int number)
{
    return number == EACCES || number == EPERM;
}

bool perf_event_exists(const struct event *event)
{
    /* Where cores are of several kinds, only some may have it. Closing the last hardware event releases the
     * PMU, which is slow, so the first stays open meanwhile. */
    AUTO_CLOSE int first = open_event(event, -1, sched_getcpu(), 0);
    if (first < 0)
        return is_permission_error(errno);
    for (int cpu = 0, cpus = libbpf_num_possible_cpus(); cpu < cpus; cpu++) {
        AUTO_CLOSE int descriptor = open_event(event, -1, cpu, 0);
        if (descriptor < 0 && errno == ENOENT)
            return false;
    }
    return true;
}

static struct error *explain_failure(const struct event *event)
{
    if (is_permission_error(errno))
        return error_create("not permitted to open event %s: run with sudo, or with CAP_PERFMON, and with "
                            "CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2",
                            event->name);
    if (event->attributes.type == PERF_TYPE_BREAKPOINT)
        return error_system("cannot set the breakpoint %s (a processor has only a few, and data must be aligned)",
                            event->name);
    if (errno == ENOENT || errno == EOPNOTSUPP || errno == EINVAL || errno == ENODEV)
        return error_create("event %s is not supported on this machine%s; cpu-clock works everywhere", event->name,
                            event->attributes.precise_ip ? ", or not with that precision" : "");
    return error_system("cannot open event %s", event->name);
}

static struct error *open_on_each_cpu(struct perf_events *opened, const struct event *event, uint32_t index, int cgroup)
{
    size_t before = opened->counters.count, unsupported_count = 0;
    for (int cpu = 0, cpus = libbpf_num_possible_cpus(); cpu < cpus; cpu++) {
        int descriptor = open_event(event, cgroup, cpu, cgroup >= 0 ? PERF_FLAG_PID_CGROUP : 0);
        if (descriptor < 0 && errno == ENODEV)
            continue; /* The CPU is offline. */
        if (descriptor < 0 && errno == ENOENT && event->attributes.type == PERF_TYPE_RAW) {
            unsupported_count++; /* On a processor with two kinds of core, a raw code is for one of them. */
            continue;
        }
        if (descriptor < 0)
            return explain_failure(event);
        /* Mapped read-only, the ring overwrites itself, so its head just counts. */
        void *page = !event->attributes.sample_period
                         ? MAP_FAILED
                         : mmap(NULL, RING_PAGES * getpagesize(), PROT_READ, MAP_SHARED, descriptor, 0);
        ARRAY_PUSH(opened->counters, (struct perf_counter){.descriptor = descriptor,
                                                           .link = -1,
                                                           .cpu = cpu,
                                                           .event = index,
                                                           .period = event->attributes.sample_period,
                                                           .page = page == MAP_FAILED ? NULL : page});
    }
    if (opened->counters.count == before)
        return explain_failure(event);
    if (unsupported_count)
        log_message("%zu CPUs do not have event %s, and are not sampled", unsupported_count, event->name);
    return NULL;
}

static struct error *open_all(struct perf_events *opened, const struct event *events, size_t count, int cgroup)
{
    *opened = (struct perf_events){.is_cgroup_scoped = cgroup >= 0};
    for (uint32_t index = 0; index < count; index++)
        TRY(open_on_each_cpu(opened, &events[index], index, cgroup));
    return NULL;
}

struct error *perf_events_init(struct perf_events *opened, const struct event *events, size_t count, int cgroup)
{
    if (cgroup >= 0) {
        /* This fails where the perf_event controller is on cgroup v1. The BPF program filters either way. */
        AUTO_ERROR struct error *error = open_all(opened, events, count, cgroup);
        if (!error)
            return NULL;
        perf_events_deinit(opened);
    }
    return open_all(opened, events, count, -1);
}

void perf_events_deinit(struct perf_events *opened)
{
    ARRAY_FOR_EACH (counter, opened->counters) {
        /* Closing is not enough while a forked process holds a copy of the descriptor. */
        ioctl(counter->descriptor, PERF_EVENT_IOC_DISABLE, 0);
        if (counter->page)
            munmap((void *)counter->page, RING_PAGES * getpagesize());
        descriptor_release(&counter->link);
        close(counter->descriptor);
    }
    free(opened->counters.items);
    *opened = (struct perf_events){0};
}

struct error *perf_events_attach(struct perf_events *opened, int program)
{
    ARRAY_FOR_EACH (counter, opened->counters) {
        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = counter->event);
        counter->link = bpf_link_create(program, counter->descriptor, SYS_BPF_PERF_EVENT, &options);
        if (counter->link < 0)
            return error_system("cannot attach the BPF program to a perf event");
    }
    return NULL;
}

struct error *perf_events_enable(const struct perf_events *opened, bool enable)
{
    ARRAY_FOR_EACH (counter, opened->counters)
        if (ioctl(counter->descriptor, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0))
            return error_system("cannot %s a perf event", enable ? "enable" : "disable");
    return NULL;
}

/* The layout that open_event() requests. */
struct counter_values {
    uint64_t count, enabled, running;
};

uint64_t perf_events_sum_counts(const struct perf_events *opened)
{
    uint64_t sum = 0;
    struct counter_values values;
    ARRAY_FOR_EACH (counter, opened->counters)
        sum += read(counter->descriptor, &values, sizeof(values)) == sizeof(values) ? values.count : 0;
    return sum;
}

static void add_counter_increase(struct recording *recording, const char *name, uint64_t *reported, uint64_t total)
{
    recording_add_counter(recording, name, total - *reported);
    *reported = total;
}

void perf_events_add_counters(struct perf_events *opened, struct recording *recording)
{
    ARRAY_FOR_EACH (counter, opened->counters) {
        if (counter->page) {
            uint64_t head = __atomic_load_n(&counter->page->data_head, __ATOMIC_ACQUIRE);
            add_counter_increase(recording, "sampling.throttled", &counter->throttles,
                                 (head + THROTTLE_PAIR_SIZE - 1) / THROTTLE_PAIR_SIZE);
        }
        struct counter_values times;
        if (read(counter->descriptor, &times, sizeof(times)) == sizeof(times)) {
            add_counter_increase(recording, "sampling.nanoseconds_enabled", &counter->enabled, times.enabled);
            add_counter_increase(recording, "sampling.nanoseconds_running", &counter->running, times.running);
        }
    }
}
