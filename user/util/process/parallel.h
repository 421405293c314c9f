/* A parallel for loop over independent work items, on POSIX threads. */
#pragma once

#include <stddef.h>

/* The number of CPUs in this process's affinity mask. */
size_t parallel_get_cpu_count(void);

/* Calls `run` once for each index below `count`, in any order and on several threads, and returns when all
 * are done. A thread is started only for at least `min_items_per_thread` items. */
void parallel_for(size_t count, size_t min_items_per_thread, void (*run)(void *context, size_t index), void *context);
