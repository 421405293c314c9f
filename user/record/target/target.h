/* The profiling target: a launched command, processes, a cgroup or the machine; and the detection of its exit. */
#pragma once

#include "record/files/file_cache.h"
#include "record/target/launch.h"

/* At most one is set. With none, the target is every visible process. */
struct target_options {
    char **command;
    ARRAY(pid_t) processes;
    const char *cgroup, *container, *unit;
};

struct target {
    enum target_kind kind;
    const struct target_options *options;
    char *cgroup_path;
    int cgroup; /* The cgroup that contains the entire target, or -1. */
    struct launch launch;
    /* An epoll descriptor that becomes readable when one of the target's processes ends. */
    int exit_epoll;
    ARRAY(int) pidfds;
    size_t running;
};

/* Call before any thread starts. Deinit even after a failure. */
struct error *target_init(struct target *target, const struct target_options *options, const sigset_t *signal_mask);
void target_deinit(struct target *target);

/* Registers the target with the BPF program, and queues the jobs that load its unwind tables. */
struct error *target_prepare(const struct target *target, struct file_cache *files);

/* Lets a launched command pass its start barrier. */
struct error *target_start(struct target *target);

bool target_has_ended(struct target *target);

/* Ends a command with the recording. `delivered` says that the terminal has sent the signal to the profiler's
 * process group. */
void target_interrupt(struct target *target, int signal, bool delivered);

/* The CPU time that the target's cgroup has used, in nanoseconds; 0 if it has no cgroup. */
uint64_t target_read_cpu_time(const struct target *target);

/* Hides the cgroup that was made for a command from the path of a sample's cgroup. */
void target_hide_own_cgroup(const struct target *target, char *path);
