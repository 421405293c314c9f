/* Launches the profiled command. The child waits at a start barrier, in a cgroup of its own where one can be created,
 * until launch_release(). */
#pragma once

#include <signal.h>

#include "util/error.h"

#define LAUNCH_CGROUP_PREFIX "bpfsampleprof-"

struct launch {
    char *program;
    pid_t process;     /* 0 once it has been waited for. */
    int start_barrier; /* A socket: a byte releases the command, and a failure's message comes back. */
    char *cgroup_path;
    int cgroup;             /* -1 without one. */
    int termination_signal; /* The signal that ended the recording, which the command received too. */
};

/* The path that the shell would run, or NULL with errno set. The caller frees it. */
char *launch_find_program(const char *name);

/* Call before any thread starts. The command gets `signal_mask`. Deinit even after a failure. */
struct error *launch_init(struct launch *launch, char **command, const sigset_t *signal_mask);
void launch_deinit(struct launch *launch);

/* Returns once the program runs. */
struct error *launch_release(struct launch *launch);

/* Call this after the command has exited. Returns its exit status as a shell would, but 0 if `termination_signal`
 * killed it. */
int launch_reap(struct launch *launch);
