#include "util/process/system_call_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* Calls are named by strings, since the kernel headers of the build may be older than the running kernel. */
static const char *const basic_calls[] = {
    /* Descriptors. */
    "read", "readv", "pread64", "write", "writev", "pwrite64", "lseek", "ftruncate", "close", "dup", "dup2", "dup3",
    "pipe", "pipe2", "poll", "ppoll",
    /* File metadata. */
    "stat", "lstat", "fstat", "newfstatat", "statx", "fstatfs", "access", "faccessat", "faccessat2", "readlink",
    "readlinkat", "getdents64", "getcwd",
    /* Memory. */
    "brk", "mmap", "munmap", "mremap", "mprotect", "madvise",
    /* Threads. */
    "futex", "set_robust_list", "rseq", "sched_getaffinity", "sched_yield", "exit", "exit_group",
    /* Signal handling. valgrind polls with rt_sigtimedwait. */
    "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "rt_sigtimedwait", "sigaltstack", "signalfd4", "restart_syscall",
    /* Clocks, for a host whose vDSO cannot serve them. */
    "clock_gettime", "gettimeofday", "nanosleep", "clock_nanosleep",
    /* Information. qsort() calls sysinfo before glibc 2.37. */
    "getpid", "gettid", "getuid", "geteuid", "getgid", "getegid", "getrandom", "sysinfo", "uname", NULL};

static const char *const network_calls[] = {"connect",  "getsockopt", "setsockopt", "getsockname", "getpeername",
                                            "sendto",   "sendmsg",    "sendmmsg",   "recvfrom",    "recvmsg",
                                            "shutdown", "eventfd2",   "select",     "pselect6",    NULL};

/* Landlock does not restrict fchmod(), so it is left out. libdebuginfod ignores its result. */
static const char *const create_calls[] = {"mkdir",     "mkdirat", "rename",    "renameat",
                                           "renameat2", "utime",   "utimensat", NULL};

static const char *const remove_calls[] = {"unlink", "unlinkat", "rmdir", NULL};

/* perf reads the kernel's symbols only if capget() reports CAP_SYSLOG. */
static const char *const execute_calls[] = {"execve", "arch_prctl", "set_tid_address", "capget", NULL};

static const char *const fork_calls[] = {
    "memfd_create", "vfork",  "wait4",  "waitid",  "rt_sigpending",           "clock_getres",           "getppid",
    "close_range",  "capget", "capset", "seccomp", "landlock_create_ruleset", "landlock_restrict_self", NULL};

struct filter_builder {
    scmp_filter_ctx context;
    int status; /* The first negative errno. */
};

/* Skips a call that this architecture or this release of libseccomp does not have. */
static void add_rule(struct filter_builder *builder, uint32_t action, const char *name, unsigned count,
                     const struct scmp_arg_cmp *conditions)
{
    int number = seccomp_syscall_resolve_name(name);
    if (number >= 0 && !builder->status)
        builder->status = seccomp_rule_add_array(builder->context, action, number, count, conditions);
}

static void allow_calls(struct filter_builder *builder, const char *const *names)
{
    for (; *names; names++)
        add_rule(builder, SCMP_ACT_ALLOW, *names, 0, NULL);
}

/* Allows the call if the bits of `mask` in its argument number `index` equal `value`. */
static void allow_if_masked(struct filter_builder *builder, const char *name, unsigned index, uint32_t mask,
                            uint32_t value)
{
    add_rule(builder, SCMP_ACT_ALLOW, name, 1, &SCMP_CMP(index, SCMP_CMP_MASKED_EQ, mask, value));
}

static void allow_if_equal(struct filter_builder *builder, const char *name, unsigned index, uint32_t value)
{
    allow_if_masked(builder, name, index, UINT32_MAX, value);
}

static void allow_open(struct filter_builder *builder, uint32_t mask, uint32_t flags)
{
    allow_if_masked(builder, "open", 1, mask, flags);
    allow_if_masked(builder, "openat", 2, mask, flags);
}

static void allow_basic_calls(struct filter_builder *builder)
{
    allow_calls(builder, basic_calls);
    allow_open(builder, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY);
    allow_if_equal(builder, "ioctl", 1, TCGETS);
    const int commands[] = {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL};
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        allow_if_equal(builder, "fcntl", 1, commands[i]);
    add_rule(builder, SCMP_ACT_ALLOW, "prlimit64", 2,
             (struct scmp_arg_cmp[]){SCMP_A0(SCMP_CMP_EQ, 0, 0), SCMP_A2(SCMP_CMP_EQ, 0, 0)});
    allow_if_equal(builder, "tgkill", 0, getpid());
    allow_if_equal(builder, "kill", 0, getpid());
    allow_if_masked(builder, "clone", 0, CLONE_THREAD, CLONE_THREAD);
    /* Its flags are in memory, which a filter cannot read. On ENOSYS, glibc falls back to clone(). */
    add_rule(builder, SCMP_ACT_ERRNO(ENOSYS), "clone3", 0, NULL);
}

/* Without AF_UNIX, name service modules that need a local daemon fail, and DNS is used. */
static void allow_network_calls(struct filter_builder *builder)
{
    allow_calls(builder, network_calls);
    allow_if_equal(builder, "socket", 0, AF_INET);
    allow_if_equal(builder, "socket", 0, AF_INET6);
    /* A datagram pair could send to any local socket. */
    allow_if_masked(builder, "socketpair", 1, ~(uint32_t)(SOCK_CLOEXEC | SOCK_NONBLOCK), SOCK_STREAM);
    allow_if_equal(builder, "ioctl", 1, FIONREAD);
    allow_if_equal(builder, "ioctl", 1, FIONBIO);
    /* O_ASYNC on a terminal would send SIGIO to its foreground process group. */
    add_rule(builder, SCMP_ACT_ALLOW, "fcntl", 2,
             (struct scmp_arg_cmp[]){SCMP_A1(SCMP_CMP_MASKED_EQ, UINT32_MAX, F_SETFL),
                                     SCMP_A2(SCMP_CMP_MASKED_EQ, O_ASYNC, 0)});
}

/* O_RDONLY with O_TRUNC stays denied: before Linux 6.2, Landlock does not take it for a write. */
static void allow_create_calls(struct filter_builder *builder)
{
    allow_calls(builder, create_calls);
    allow_open(builder, O_ACCMODE | O_TRUNC, O_RDONLY);
    allow_open(builder, O_ACCMODE, O_WRONLY);
    allow_open(builder, O_ACCMODE, O_RDWR);
}

static void allow_fork_calls(struct filter_builder *builder)
{
    allow_calls(builder, fork_calls);
    /* Without capabilities, every other namespace needs a new user namespace. */
    allow_if_masked(builder, "clone", 0, CLONE_NEWUSER | CLONE_PARENT, 0);
    allow_if_equal(builder, "prlimit64", 0, 0);
    const int options[] = {PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS, PR_SET_PDEATHSIG, PR_GET_SECCOMP, PR_SET_SECCOMP};
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        allow_if_equal(builder, "prctl", 0, options[i]);
}

/* The kernel emulates a new filter for each system call number, so a binary tree loads faster than a list.
 * Before 2.5.4, libseccomp can generate a wrong tree. */
static void request_binary_tree(scmp_filter_ctx context)
{
    const struct scmp_version *version = seccomp_version();
    if (version->major * 10000 + version->minor * 100 + version->micro >= 20504)
        seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
}

struct error *system_call_filter_load(unsigned groups)
{
    if (prctl(PR_GET_SECCOMP, 0, 0, 0, 0) < 0 && errno == EINVAL)
        return NULL;
    struct filter_builder builder = {.context = seccomp_init(SCMP_ACT_ERRNO(EPERM))};
    if (!builder.context)
        return error_create("cannot create a seccomp filter");
    builder.status = seccomp_attr_set(builder.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    request_binary_tree(builder.context);
    allow_basic_calls(&builder);
    if (groups & SYSTEM_CALLS_NETWORK)
        allow_network_calls(&builder);
    if (groups & SYSTEM_CALLS_CREATE)
        allow_create_calls(&builder);
    if (groups & SYSTEM_CALLS_REMOVE)
        allow_calls(&builder, remove_calls);
    if (groups & SYSTEM_CALLS_EXECUTE)
        allow_calls(&builder, execute_calls);
    if (groups & SYSTEM_CALLS_FORK)
        allow_fork_calls(&builder);
    int status = builder.status ? builder.status : seccomp_load(builder.context);
    seccomp_release(builder.context);
    return status ? error_create("cannot load the seccomp filter: %s", strerror(-status)) : NULL;
}
