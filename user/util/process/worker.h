/* Worker processes. A worker is a fork that runs one job, usually the parsing of untrusted files in a sandbox. Only the
 * job's output returns to the parent; reply.h has the protocol. A crash or a stall becomes an error. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "util/container/array.h"
#include "util/error.h"
#include "util/process/sandbox.h"

/* A worker that uses no CPU time for this long, as on a stalled file system, is killed. */
#define WORKER_STALL_TIMEOUT_SECONDS 10
/* How often to call worker_is_done() while waiting for `exit_pipe`. */
#define WORKER_POLL_MILLISECONDS 250

struct worker_job {
    struct error *(*run)(void *argument, FILE *output);
    void *argument;
    int descriptor; /* The only one that stays open beside standard error; -1 for none. */
    enum sandbox_profile sandbox;
    /* Optional. Runs in the worker with the caller's privileges, before `run`, and sets `descriptor`. Files
     * are opened here, so that a file system that stalls holds up only the worker. */
    struct error *(*open)(void *argument, int *descriptor);
    /* Further descriptors that stay open. `open` may set them. */
    const int *extra_descriptors;
    size_t extra_descriptor_count;
    bool privileged; /* The job parses no untrusted file: it gets no sandbox and no resource limits. */
    bool may_block;  /* The job waits for other processes: it has no stall timeout. */
};

struct worker {
    pid_t process;
    int exit_pipe; /* Becomes readable when the worker exits. */
    int output;
    bool may_block, timed_out;
    bool was_aborted;              /* By a signal or for lack of memory. worker_finish() sets it. */
    uint64_t checked_at, cpu_time; /* As of the last progress check. */
    unsigned idle_seconds;         /* Consecutive seconds with under 1 ms of CPU time, as in a download. */
    unsigned stalled_seconds;      /* Consecutive seconds without any CPU time. */
};

struct error *worker_start(struct worker *worker, const struct worker_job *job);

/* Whether worker_finish() would return at once. Does not block. While SIGINT, SIGTERM or SIGHUP is pending in
 * the caller, an idle worker times out after a second. */
bool worker_is_done(struct worker *worker);

/* Waits for the job and releases the worker. `output` is as untrusted as the files that the job read. */
struct error *worker_finish(struct worker *worker, struct bytes *output);

/* Ends the job at once and releases the worker. */
void worker_cancel(struct worker *worker);
