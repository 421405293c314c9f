#include "util/process/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    THREAD_LIMIT = 4, /* Other workers run beside this one, and the profiled programs too. */
};

struct parallel_work {
    atomic_size_t next;
    size_t count;
    void (*run)(void *context, size_t index);
    void *context;
};

size_t parallel_get_cpu_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof(allowed), &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
}

static void *process_items(void *argument)
{
    struct parallel_work *work = argument;
    for (size_t index; (index = atomic_fetch_add(&work->next, 1)) < work->count;)
        work->run(work->context, index);
    return NULL;
}

/* If pthread_create() fails, the remaining threads process all items. */
void parallel_for(size_t count, size_t min_items_per_thread, void (*run)(void *context, size_t index), void *context)
{
    struct parallel_work work = {.count = count, .run = run, .context = context};
    pthread_t helpers[THREAD_LIMIT - 1];
    size_t threads = MIN(MIN(parallel_get_cpu_count(), THREAD_LIMIT), count / min_items_per_thread), started = 0;
    while (started + 1 < threads && pthread_create(&helpers[started], NULL, process_items, &work) == 0)
        started++;
    process_items(&work);
    while (started)
        pthread_join(helpers[--started], NULL);
}
