/* Uses up CPU time, nearly all of it in the function that this is inlined into. */
#pragma once

#include <time.h>

static inline __attribute__((always_inline)) long thread_microseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

/* The clock runs on while a host holds back a virtual CPU, which takes no samples then. So a long gap between
 * two readings counts as a short one. */
static inline __attribute__((always_inline)) long microseconds_run_since(long *reading)
{
    long before = *reading;
    *reading = thread_microseconds();
    return *reading - before < 10000 ? *reading - before : 10000;
}

#define REPEAT_FOR(milliseconds)                                                                                       \
    for (long left = (long)(1000 * (milliseconds)), reading = thread_microseconds(); left > 0;                         \
         left -= microseconds_run_since(&reading))

static inline __attribute__((always_inline)) void burn(double milliseconds)
{
    REPEAT_FOR (milliseconds)
        for (volatile int i = 0; i < 50000; i++)
            continue;
}
