/* The tightest limits on a process's cgroup and its ancestors, in cgroup v1 or v2. */
#pragma once

#include <stdint.h>

/* Each is UINT64_MAX where there is no limit. */
struct cgroup_limits {
    uint64_t cpu_count; /* The CPU quota, rounded up. */
    uint64_t memory_bytes;
};

/* `membership_file` is a /proc/PID/cgroup, and the hierarchies are mounted at or directly below `root`. */
struct cgroup_limits cgroup_limits_read(const char *membership_file, const char *root);
