#include "util/process/worker_pool.h"

#include <sys/param.h>

#include "util/process/cgroup_limits.h"
#include "util/process/parallel.h"

#define BYTES_PER_WORKER (512 << 20) /* What analyzing a binary with about 150 MB of debug info takes. */

size_t worker_pool_get_limit(void)
{
    struct cgroup_limits limits = cgroup_limits_read("/proc/self/cgroup", "/sys/fs/cgroup");
    uint64_t cpu_count = MIN(parallel_get_cpu_count(), limits.cpu_count);
    return MAX(MIN(cpu_count, limits.memory_bytes / BYTES_PER_WORKER), 1);
}

void worker_pool_deinit(struct worker_pool *pool)
{
    for (int slot = 0; slot < WORKER_POOL_SIZE; slot++)
        if (pool->used[slot])
            worker_cancel(&pool->workers[slot]);
    *pool = (struct worker_pool){0};
}

int worker_pool_find_slot(const struct worker_pool *pool, size_t limit)
{
    size_t busy_count = 0;
    int free_slot = -1;
    for (int slot = WORKER_POOL_SIZE; slot-- > 0;) {
        if (pool->used[slot])
            busy_count += !pool->workers[slot].idle_seconds;
        else
            free_slot = slot;
    }
    return busy_count < limit ? free_slot : -1;
}

struct error *worker_pool_start(struct worker_pool *pool, int slot, const struct worker_job *job)
{
    TRY(worker_start(&pool->workers[slot], job));
    pool->used[slot] = true;
    pool->count++;
    return NULL;
}

int worker_pool_take_done(struct worker_pool *pool)
{
    for (int slot = 0; slot < WORKER_POOL_SIZE; slot++) {
        if (pool->used[slot] && worker_is_done(&pool->workers[slot])) {
            pool->used[slot] = false;
            pool->count--;
            return slot;
        }
    }
    return -1;
}

size_t worker_pool_get_descriptors(const struct worker_pool *pool, struct pollfd descriptors[WORKER_POOL_SIZE])
{
    size_t count = 0;
    for (int slot = 0; slot < WORKER_POOL_SIZE; slot++)
        if (pool->used[slot])
            descriptors[count++] = (struct pollfd){.fd = pool->workers[slot].exit_pipe, .events = POLLIN};
    return count;
}

void worker_pool_wait(const struct worker_pool *pool)
{
    struct pollfd descriptors[WORKER_POOL_SIZE];
    poll(descriptors, worker_pool_get_descriptors(pool, descriptors), WORKER_POLL_MILLISECONDS);
}
