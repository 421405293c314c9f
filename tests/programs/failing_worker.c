/* A library for LD_PRELOAD that makes the profiler's workers fail $FAULT_COUNT times, in the way $FAULT_KIND:
 *   kill   SIGKILL while a file of $FAULT_FILE_SIZE bytes is parsed
 *   read   reading such a file fails with EIO
 *   fork   fork() fails with EAGAIN, once the file $FAULT_TRIGGER exists
 * Each byte in the file $CLOCK_SHIFT_FILE advances the monotonic clock by an hour. */
#include <dlfcn.h>
#include <errno.h>
#include <libelf.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long *fault_count;

__attribute__((constructor)) static void map_counter(void)
{
    fault_count = mmap(NULL, sizeof(*fault_count), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    unsetenv("LD_PRELOAD");
}

static long read_number(const char *variable)
{
    return strtol(getenv(variable) ?: "", NULL, 10);
}

static bool is_due(const char *kind)
{
    return strcmp(getenv("FAULT_KIND") ?: "", kind) == 0 &&
           __atomic_fetch_add(fault_count, 1, __ATOMIC_SEQ_CST) < read_number("FAULT_COUNT");
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the libraries' names are reserved. */

Elf *elf_begin(int descriptor, Elf_Cmd command, Elf *reference)
{
    struct stat status;
    bool is_target = fstat(descriptor, &status) == 0 && status.st_size == read_number("FAULT_FILE_SIZE");
    if (is_target && is_due("kill"))
        raise(SIGKILL);
    if (is_target && is_due("read")) {
        errno = EIO;
        return NULL;
    }
    return ((typeof(elf_begin) *)dlsym(RTLD_NEXT, "elf_begin"))(descriptor, command, reference);
}

pid_t fork(void)
{
    if (access(getenv("FAULT_TRIGGER") ?: "", F_OK) == 0 && is_due("fork")) {
        errno = EAGAIN;
        return -1;
    }
    return ((typeof(fork) *)dlsym(RTLD_NEXT, "fork"))();
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    struct stat shift = {0};
    if (clock == CLOCK_MONOTONIC && getenv("CLOCK_SHIFT_FILE"))
        stat(getenv("CLOCK_SHIFT_FILE") ?: "", &shift);
    long status = syscall(SYS_clock_gettime, clock, time);
    time->tv_sec += 3600 * shift.st_size;
    return (int)status;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
