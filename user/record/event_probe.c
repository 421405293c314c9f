#include "record/event_probe.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "util/clock.h"
#include "util/container/array.h"

#define COUNTING_TIME MILLISECOND
#define OVERFLOW_INTERVAL (MILLISECOND / 2)
#define OVERFLOW_TIMEOUT (20 * MILLISECOND) /* Of CPU time. */
#define UNREACHABLE_PERIOD (1 << 30)

enum {
    RING_PAGES = 2, /* The control page and one of data. */
    OVERFLOW_COUNT = 7,
    MIN_PERIOD = 16,
    ROUNDS_PER_STEP = 64,
    STEPS_PER_TIMEOUT_CHECK = 256,
};

/* Takes under a microsecond. One instruction in five is a branch, and a few are mispredicted, as in typical code. */
static void run_step(volatile uint32_t *state)
{
    for (int round = 0; round < ROUNDS_PER_STEP; round++) {
        uint32_t value = *state;
        if (value >> 28 == 0)
            *state = value + 1;
        *state = value * 5 + 1;
    }
}

static uint64_t measure_event_rate(int descriptor)
{
    uint32_t state = 0;
    uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID), elapsed = 0, count = 0;
    ioctl(descriptor, PERF_EVENT_IOC_ENABLE, 0);
    for (; elapsed < COUNTING_TIME; elapsed = clock_read(CLOCK_THREAD_CPUTIME_ID) - start)
        for (int step = 0; step < STEPS_PER_TIMEOUT_CHECK; step++)
            run_step(&state);
    return read(descriptor, &count, sizeof(count)) == sizeof(count) ? (double)count * SECOND / elapsed : 0;
}

struct overflow {
    uint64_t duration; /* Of the two steps around it. */
};

DEFINE_COMPARATOR(compare_overflows, struct overflow, duration)

/* Each overflow appends a record to the ring buffer of `page`, which advances its head. */
static void time_overflows(const volatile struct perf_event_mmap_page *page, struct event_probe *probe)
{
    AUTO_ARRAY(struct overflow, overflows);
    uint32_t state = 0;
    uint64_t deadline = clock_read(CLOCK_THREAD_CPUTIME_ID) + OVERFLOW_TIMEOUT, min_duration = UINT64_MAX;
    while (overflows.count < OVERFLOW_COUNT && clock_read(CLOCK_THREAD_CPUTIME_ID) < deadline) {
        uint64_t earlier = clock_read_monotonic(), previous = earlier, head = page->data_head;
        for (int step = 0; step < STEPS_PER_TIMEOUT_CHECK; step++) {
            run_step(&state);
            uint64_t new_head = page->data_head, now = clock_read_monotonic();
            if (new_head != head)
                ARRAY_PUSH(overflows, (struct overflow){now - earlier});
            if (step)
                min_duration = MIN(min_duration, now - earlier);
            head = new_head;
            earlier = previous;
            previous = now;
        }
    }
    probe->has_overflowed = overflows.count;
    ARRAY_SORT(overflows, compare_overflows);
    if (overflows.count)
        probe->interrupt_ns = MAX(overflows.items[overflows.count / 2].duration, min_duration) - min_duration;
}

static struct event_probe probe_on_cpu(const struct event *event, int cpu)
{
    struct perf_event_attr attributes = event->attributes;
    attributes.freq = 0;
    attributes.sample_period = UNREACHABLE_PERIOD;
    AUTO_CLOSE int descriptor = syscall(SYS_perf_event_open, &attributes, 0, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    void *page = mmap(NULL, RING_PAGES * getpagesize(), PROT_READ, MAP_SHARED, descriptor, 0);
    if (page == MAP_FAILED)
        return (struct event_probe){0};
    struct event_probe probe = {.has_opened = true, .event_rate = measure_event_rate(descriptor)};
    uint64_t period = MAX(probe.event_rate / (SECOND / OVERFLOW_INTERVAL), MIN_PERIOD);
    if (ioctl(descriptor, PERF_EVENT_IOC_PERIOD, &period) == 0)
        time_overflows(page, &probe);
    ioctl(descriptor, PERF_EVENT_IOC_DISABLE, 0);
    munmap(page, RING_PAGES * getpagesize());
    return probe;
}

/* The thread stays on one CPU, since on a hybrid processor an event belongs to the PMU of one kind of core. */
struct event_probe event_probe_run(const struct event *event)
{
    int cpu = sched_getcpu();
    cpu_set_t allowed, current = {0};
    CPU_SET(cpu, &current);
    bool is_pinned =
        sched_getaffinity(0, sizeof(allowed), &allowed) == 0 && sched_setaffinity(0, sizeof(current), &current) == 0;
    struct event_probe probe = probe_on_cpu(event, is_pinned ? cpu : -1);
    if (is_pinned)
        sched_setaffinity(0, sizeof(allowed), &allowed);
    return probe;
}
