/* Limits how many workers run at once. An idle worker, as on a stalled file system, does not count against
 * the limit, so that it cannot hold up the others. */
#pragma once

#include <poll.h>

#include "util/process/worker.h"

#define WORKER_POOL_SIZE 64

/* A zeroed pool is empty. */
struct worker_pool {
    struct worker workers[WORKER_POOL_SIZE];
    bool used[WORKER_POOL_SIZE];
    size_t count;
};

/* How many CPU-bound workers to run at once: by the affinity mask, the CPU quota and the memory limit. */
size_t worker_pool_get_limit(void);

/* Cancels the workers that still run. */
void worker_pool_deinit(struct worker_pool *pool);
/* The index of a free slot if fewer than `limit` workers are busy; otherwise -1. */
int worker_pool_find_slot(const struct worker_pool *pool, size_t limit);
struct error *worker_pool_start(struct worker_pool *pool, int slot, const struct worker_job *job);
/* Frees the slot of a worker that is done and returns its index, or returns -1. The caller finishes that
 * worker. */
int worker_pool_take_done(struct worker_pool *pool);
/* Fills `descriptors` with what to poll, for at most WORKER_POLL_MILLISECONDS. Returns their number. */
size_t worker_pool_get_descriptors(const struct worker_pool *pool, struct pollfd descriptors[WORKER_POOL_SIZE]);
/* Returns when a worker may be done. */
void worker_pool_wait(const struct worker_pool *pool);
