/* System calls that glibc 2.28 or musl has no wrapper for, or whose declarations are missing from the kernel
 * headers of such systems. Every kernel that can record has them. Each returns -1 and sets errno on failure.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <unistd.h>

#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                                                                       \
    ({                                                                                                                 \
        long call_result;                                                                                              \
        do                                                                                                             \
            call_result = (call);                                                                                      \
        while (call_result == -1 && errno == EINTR);                                                                   \
        call_result;                                                                                                   \
    })
#endif

/* BPF_PERF_EVENT of enum bpf_attach_type, which <linux/bpf.h> has since Linux 5.15. */
#define SYS_BPF_PERF_EVENT 41

int sys_pidfd_open(pid_t process);

/* Closes all descriptors from `first` on, except the `count` in `preserved`, which it sorts. */
int sys_close_all_except(int first, int *preserved, size_t count);

/* The effective or the permitted capabilities as a bit mask; 0 on failure. */
uint64_t sys_get_capabilities(bool effective);

/* openat2() with RESOLVE_IN_ROOT and RESOLVE_NO_MAGICLINKS: `path` and its symbolic links cannot leave the
 * directory `root`. */
int sys_open_in_root(int root, const char *path, int flags);

/* clone3() with CLONE_INTO_CGROUP. Returns as fork() does, but runs no fork handlers. */
pid_t sys_fork_into_cgroup(int cgroup);
