/* A library for LD_PRELOAD. It counts the calls that change files under $FAULT_DIRECTORY, over all processes,
 * in the file $FAULT_COUNTER. At call number $FAULT_INDEX, $FAULT_KIND happens: kill_all   SIGKILL for the
 * process group     fail_once   that call fails with EIO kill_one   SIGKILL for the caller fail_all    that
 * call and all later ones fail with ENOSPC A write that meets the fault stores half of its bytes first. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static long *counter;

__attribute__((constructor)) static void map_counter(void)
{
    int descriptor = open(getenv("FAULT_COUNTER") ?: "", O_RDWR);
    void *memory = mmap(NULL, sizeof(*counter), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    counter = memory == MAP_FAILED ? NULL : memory;
    close(descriptor);
    unsetenv("LD_PRELOAD");
}

static bool is_kind(const char *kind)
{
    return strcmp(getenv("FAULT_KIND") ?: "", kind) == 0;
}

static bool is_due(int descriptor)
{
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof(link), "/proc/self/fd/%d", descriptor);
    const char *directory = getenv("FAULT_DIRECTORY") ?: "";
    if (!counter || readlink(link, path, sizeof(path) - 1) < 0 || strncmp(path, directory, strlen(directory)) != 0)
        return false;
    long index = __atomic_fetch_add(counter, 1, __ATOMIC_SEQ_CST);
    long fault_index = strtol(getenv("FAULT_INDEX") ?: "", NULL, 10);
    return index == fault_index || (index > fault_index && is_kind("fail_all"));
}

static int inject_fault(void)
{
    if (is_kind("kill_all") || is_kind("kill_one"))
        kill(is_kind("kill_all") ? 0 : getpid(), SIGKILL);
    errno = is_kind("fail_all") ? ENOSPC : EIO;
    return -1;
}

/* The first argument of each call is the descriptor that tells where it acts. */
#define CALL(name, descriptor, ...)                                                                                    \
    (is_due(descriptor) ? inject_fault() : syscall(SYS_##name, descriptor, ##__VA_ARGS__))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved. */

ssize_t write(int descriptor, const void *data, size_t size)
{
    if (!is_due(descriptor))
        return syscall(SYS_write, descriptor, data, size);
    /* A write within one sector, such as that of a file's header, is never torn. */
    if (size > 512)
        syscall(SYS_write, descriptor, data, size / 2);
    return inject_fault();
}

ssize_t sendfile(int descriptor, int source, off_t *offset, size_t size)
{
    return CALL(sendfile, descriptor, source, offset, size);
}

int fsync(int descriptor)
{
    return CALL(fsync, descriptor);
}

int fdatasync(int descriptor)
{
    return CALL(fdatasync, descriptor);
}

int ftruncate(int descriptor, off_t size)
{
    return CALL(ftruncate, descriptor, size);
}

int mkdirat(int directory, const char *name, mode_t mode)
{
    return CALL(mkdirat, directory, name, mode);
}

int unlinkat(int directory, const char *name, int flags)
{
    return CALL(unlinkat, directory, name, flags);
}

int linkat(int directory, const char *name, int new_directory, const char *new_name, int flags)
{
    return CALL(linkat, directory, name, new_directory, new_name, flags);
}

int renameat(int directory, const char *name, int new_directory, const char *new_name)
{
    return CALL(renameat2, directory, name, new_directory, new_name, 0);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
