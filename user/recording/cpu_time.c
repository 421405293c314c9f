#include "recording/cpu_time.h"

#include <math.h>

#include "recording/selection.h"
#include "util/clock.h"

/* In a shorter recording, process start-up and the sampling period dominate the ratio of the two times. */
#define MIN_IDLE_DURATION (250 * MILLISECOND)

/* A busy program that shares a CPU with one or two others stays above this. */
#define MAX_IDLE_UTILIZATION 0.25

/* A modifier such as ":u" restricts an event to one privilege level. */
static bool measures_all_cpu_time(const struct recording *recording, uint32_t event)
{
    const char *modifiers = strchr(recording_get_event_name(recording, event), ':');
    return recording_get_event(recording, event)->kind == EVENT_TIME && !(modifiers && strpbrk(modifiers, "uk"));
}

static struct cpu_time sum_time_event(const struct recording *recording)
{
    for (uint32_t event = 0; event < recording->events.count; event++) {
        if (!measures_all_cpu_time(recording, event))
            continue;
        struct weight total = selection_sum_weights(&(struct sample_selection){recording, .event = event});
        /* Samples that were imported without a rate have a period of 1. */
        if (!total.count || total.period > total.count)
            return (struct cpu_time){.is_known = true, .nanoseconds = total.period};
    }
    return (struct cpu_time){0};
}

/* Lost samples were CPU time too. */
static double estimate_loss_factor(const struct recording *recording)
{
    double counted = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        counted += sample->weight.count;
    return 1 + recording_sum_counters(recording, "lost.") / fmax(counted, 1);
}

struct cpu_time cpu_time_measure(const struct recording *recording)
{
    struct cpu_time cpu_time = sum_time_event(recording);
    uint64_t counter = recording_get_counter(recording, "target.cpu_nanoseconds");
    double upper_bound = fmax(counter, cpu_time.nanoseconds * estimate_loss_factor(recording));
    if (!cpu_time.nanoseconds && counter)
        cpu_time = (struct cpu_time){.is_known = true, .nanoseconds = counter};
    cpu_time.is_mostly_idle = cpu_time.is_known && recording->duration >= MIN_IDLE_DURATION &&
                              upper_bound < MAX_IDLE_UTILIZATION * recording->duration;
    return cpu_time;
}

char *cpu_time_format(const struct recording *recording, struct cpu_time cpu_time)
{
    AUTO_FREE char *wall_time =
        recording->duration ? string_format(" in %.1f s", (double)recording->duration / SECOND) : xstrdup("");
    if (!cpu_time.is_known)
        return TAKE(wall_time);
    return string_format("%s (CPU time %.2f s%s)", wall_time, (double)cpu_time.nanoseconds / SECOND,
                         cpu_time.is_mostly_idle ? ", mostly sleeping or waiting" : "");
}

bool cpu_time_compute_overhead_percent(const struct recording *recording, double *percent)
{
    double cost = recording_get_counter(recording, "sampling.cost_nanoseconds");
    double target_time = recording_get_counter(recording, "sampling.target_nanoseconds");
    *percent = target_time > cost ? 100 * cost / (target_time - cost) : 0;
    return target_time > cost;
}
