/* Reads POSIX clocks. All times are in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

static inline uint64_t clock_to_nanoseconds(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return clock_to_nanoseconds(time);
}

static inline uint64_t clock_read_monotonic(void)
{
    return clock_read(CLOCK_MONOTONIC);
}
