#include "record/files/process_files.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/process/account.h"

static char *read_link(const char *link)
{
    char target[PATH_MAX];
    ssize_t size = readlink(link, target, sizeof(target));
    return size < 0 ? NULL : xstrndup(target, size);
}

/* Symbolic links cannot lead out of `root`. Gives an O_PATH descriptor. */
static int pin_within(int root, const char *path)
{
    return sys_open_in_root(root, path, O_PATH | O_CLOEXEC);
}

static int pin_for_process(pid_t process, const char *path)
{
    AUTO_FREE char *link = string_format("/proc/%d/root", process);
    AUTO_CLOSE int root = open(link, O_PATH | O_CLOEXEC);
    return root < 0 ? -1 : pin_within(root, path);
}

int process_pin_mapping(pid_t process, uint64_t start, uint64_t end)
{
    AUTO_FREE char *link = string_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, process, start, end);
    int pinned = open(link, O_PATH | O_CLOEXEC);
    if (pinned >= 0 || errno != EPERM)
        return pinned;
    /* Without CAP_CHECKPOINT_RESTORE the link can be read but not followed. */
    AUTO_FREE char *path = read_link(link);
    pinned = path ? pin_for_process(process, path) : -1;
    errno = EPERM;
    return pinned;
}

static int pin_through(pid_t process, const struct file_event *ring_event)
{
    if (ring_event->inode_key.kind == FILE_ANONYMOUS)
        return pin_for_process(process, "/tmp");
    return process_pin_mapping(process, ring_event->start, ring_event->end);
}

int process_pin_event_file(const struct file_event *ring_event)
{
    if (ring_event->inode_key.kind == FILE_VDSO)
        return process_open_vdso();
    /* The main thread may have exited, and so may the sampled one. */
    int descriptor = pin_through(ring_event->thread, ring_event);
    return descriptor < 0 && ring_event->process != ring_event->thread ? pin_through(ring_event->process, ring_event)
                                                                       : descriptor;
}

int process_open_perf_map(int temporary_directory, const struct file_event *ring_event)
{
    AUTO_FREE char *name = string_format("perf-%u.map", ring_event->namespace_pid);
    AUTO_CLOSE int pinned = pin_within(temporary_directory, name);
    struct stat status;
    if (pinned < 0 || fstat(pinned, &status))
        return -1;
    /* File times come from the coarse clock, which lags by up to a tick. */
    uint64_t started =
        ring_event->inode_key.change_time + clock_read(CLOCK_REALTIME) - clock_read_monotonic() - 20 * MILLISECOND;
    errno = ESTALE;
    return clock_to_nanoseconds(status.st_mtim) < started ? -1 : file_reopen_regular(pinned);
}

int process_open_vdso(void)
{
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return -1;
    ssize_t size = header->e_shoff + header->e_shnum * header->e_shentsize;
    AUTO_CLOSE int copy = memfd_create("vdso", MFD_CLOEXEC);
    account_chown_to_invoking(copy); /* Every user can read it, so its archived copy is the invoking user's too. */
    return copy >= 0 && write(copy, header, size) == size ? TAKE_DESCRIPTOR(copy) : -1;
}
