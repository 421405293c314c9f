/* Finds and walks cgroup v2 directories: by path, container ID or systemd unit. The caller frees the returned paths. */
#pragma once

#include <sys/types.h>

#include "util/error.h"

/* `given` is a full path, or one relative to the cgroup2 mount. */
struct error *cgroup_find_path(const char *given, char **path);

/* By a prefix of the id that Docker, Podman, containerd or CRI-O gave it. */
struct error *cgroup_find_container(const char *id, char **path);

/* A name without a type is a service's. */
struct error *cgroup_find_unit(const char *name, char **path);

/* The path of the profiler's own cgroup, or NULL if it is not reachable. */
char *cgroup_find_own(void);

/* The number of CPUs in the cpuset of the cgroup `directory`. Without one, or for -1, the number of online CPUs. */
size_t cgroup_count_cpus(int directory);

/* Visits the processes in the cgroup and below it. */
void cgroup_for_each_process(const char *path, void (*visit)(void *context, pid_t process), void *context);

/* Removes the cgroup and all below it, as far as they are empty. */
void cgroup_remove(const char *path);
