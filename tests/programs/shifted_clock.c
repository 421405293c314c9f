/* For LD_PRELOAD: adds $CLOCK_SHIFT_SECONDS to the wall clock. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTNEXTLINE: the parameter names of the declaration are reserved. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    long status = syscall(SYS_clock_gettime, clock, time);
    const char *shift = getenv("CLOCK_SHIFT_SECONDS");
    if (status == 0 && clock == CLOCK_REALTIME && shift)
        time->tv_sec += strtol(shift, NULL, 10);
    return (int)status;
}
