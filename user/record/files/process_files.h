/* Opens the files of other processes through /proc, in any mount namespace and even after deletion. Each function
 * returns a descriptor, or -1 with errno set. Pinning returns an O_PATH descriptor, which needs no file system
 * request. */
#pragma once

#include <sys/types.h>

#include "sampler_types.h"
#include "util/memory.h"

/* The file that is mapped at exactly this range. The caller must check that it is the one it meant. */
int process_pin_mapping(pid_t process, uint64_t start, uint64_t end);

/* The file of a ring buffer event. For JIT code, the process's /tmp, which may hold its perf map. */
int process_pin_event_file(const struct file_event *ring_event);

/* The perf map, perf-PID.map, unless it is older than the process. */
int process_open_perf_map(int temporary_directory, const struct file_event *ring_event);

/* A copy of the profiler's own vDSO, which all 64-bit processes share. */
int process_open_vdso(void);
