#include "util/process/system_calls.h"

#include <linux/capability.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "util/container/array.h"

/* Since Linux 5.1, a new system call has the same number on x86-64 and arm64. */
enum {
    NUMBER_PIDFD_OPEN = 434,
    NUMBER_CLONE3 = 435,
    NUMBER_CLOSE_RANGE = 436,
    NUMBER_OPENAT2 = 437,
};

int sys_pidfd_open(pid_t process)
{
    return syscall(NUMBER_PIDFD_OPEN, process, 0);
}

static int compare_descriptors(const void *left, const void *right)
{
    return COMPARE(*(const int *)left, *(const int *)right);
}

int sys_close_all_except(int first, int *preserved, size_t count)
{
    qsort(preserved, count, sizeof(*preserved), compare_descriptors);
    for (size_t i = 0; i < count; i++) {
        if (preserved[i] > first && syscall(NUMBER_CLOSE_RANGE, first, preserved[i] - 1, 0))
            return -1;
        first = MAX(first, preserved[i] + 1);
    }
    return syscall(NUMBER_CLOSE_RANGE, first, ~0U, 0);
}

uint64_t sys_get_capabilities(bool effective)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    return effective ? (uint64_t)sets[1].effective << 32 | sets[0].effective
                     : (uint64_t)sets[1].permitted << 32 | sets[0].permitted;
}

int sys_open_in_root(int root, const char *path, int flags)
{
    const uint64_t resolve_no_magiclinks = 0x02, resolve_in_root = 0x10;
    /* struct open_how of <linux/openat2.h>. */
    struct {
        uint64_t flags, mode, resolve;
    } how = {.flags = flags, .resolve = resolve_in_root | resolve_no_magiclinks};
    return syscall(NUMBER_OPENAT2, root, path, &how, sizeof(how));
}

pid_t sys_fork_into_cgroup(int cgroup)
{
    const uint64_t clone_into_cgroup = 1ULL << 33;
    /* struct clone_args of <linux/sched.h>. */
    struct {
        uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid, set_tid_size,
            cgroup;
    } arguments = {.flags = clone_into_cgroup, .exit_signal = SIGCHLD, .cgroup = cgroup};
    return syscall(NUMBER_CLONE3, &arguments, sizeof(arguments));
}
