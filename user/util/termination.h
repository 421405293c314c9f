/* Requests to end the process, while their signals are blocked. */
#pragma once

#include <signal.h>
#include <stdbool.h>

static inline bool termination_is_pending(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) || sigismember(&pending, SIGHUP));
}

/* For a forked process that leaves those signals to its parent. They are unblocked, or they would stay
 * pending. */
static inline void termination_ignore(void)
{
    sigset_t ignored;
    sigemptyset(&ignored);
    for (const int *number = (const int[]){SIGINT, SIGTERM, SIGHUP, 0}; *number; number++) {
        signal(*number, SIG_IGN);
        sigaddset(&ignored, *number);
    }
    sigprocmask(SIG_UNBLOCK, &ignored, NULL);
}
