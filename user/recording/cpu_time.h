/* The CPU time of a recording's target, to show beside its wall time. */
#pragma once

#include "recording/recording.h"

struct cpu_time {
    bool is_known;
    uint64_t nanoseconds; /* Over all threads, so it can exceed the wall time. */
    bool is_mostly_idle;  /* It is less than a quarter of the wall time. */
};

/* From the summed period of a time event, or else from the counter "target.cpu_nanoseconds". */
struct cpu_time cpu_time_measure(const struct recording *recording);

/* Formats " in 3.1 s (CPU time 2.63 s)", without the parts that are unknown. The caller frees the result. */
char *cpu_time_format(const struct recording *recording, struct cpu_time cpu_time);

/* The slowdown that sampling caused, from the counters that the BPF program keeps. Returns false if `recording` has no
 * such measurement. The target's time includes the cost. */
bool cpu_time_compute_overhead_percent(const struct recording *recording, double *percent);
