#include "record/files/pinned_file.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "util/file.h"
#include "util/process/system_calls.h"

enum {
    MAX_LOCAL_COUNT = 512, /* More would slow every fork. */
    LOCAL_SHARE = 8,       /* The divisor of RLIMIT_NOFILE; the rest is for queued events, workers and perf events. */
    STACK_BYTES = 256 << 10,
};

/* A thread that holds descriptors in its own table. It takes none of the process's, so it can start even when that
 * table is full. It closes one descriptor for each post of `released`, and frees this struct after the last. */
struct descriptor_holder {
    pid_t thread_id; /* 0 if the thread could not get a table. */
    sem_t *started, released;
    size_t file_count, released_count;
    int descriptors[]; /* At the start, those to preserve; then the queue of those to close. */
};

struct pinned_file {
    struct pinned_files *files;
    struct descriptor_holder *holder; /* NULL while it is local. */
    int descriptor;                   /* In the holder's table, if there is one. */
};

static void *hold_descriptors(void *argument)
{
    struct descriptor_holder *holder = argument;
    bool unshared = unshare(CLONE_FILES) == 0;
    if (unshared) {
        sys_close_all_except(0, holder->descriptors, holder->file_count);
        holder->thread_id = syscall(SYS_gettid);
    }
    sem_post(holder->started);
    if (!unshared)
        return NULL;
    for (size_t i = 0; i < holder->file_count; i++) {
        TEMP_FAILURE_RETRY(sem_wait(&holder->released));
        close(holder->descriptors[i]);
    }
    free(holder);
    return NULL;
}

/* Returns NULL on failure. */
static struct descriptor_holder *start_holder(const struct pinned_files *files)
{
    AUTO_FREE struct descriptor_holder *holder = xcalloc(1, sizeof(*holder) + files->local.count * sizeof(int));
    ARRAY_FOR_EACH (file, files->local)
        holder->descriptors[holder->file_count++] = (*file)->descriptor;
    sem_t started;
    holder->started = &started;
    sem_init(&started, false, 0);
    sem_init(&holder->released, false, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    if (pthread_create(&(pthread_t){0}, &attributes, hold_descriptors, holder) == 0)
        TEMP_FAILURE_RETRY(sem_wait(&started));
    pthread_attr_destroy(&attributes);
    holder->started = NULL;
    return holder->thread_id ? TAKE(holder) : NULL;
}

static void move_to_holder(struct pinned_files *files)
{
    struct descriptor_holder *holder = start_holder(files);
    if (!holder)
        return;
    ARRAY_FOR_EACH (file, files->local) {
        (*file)->holder = holder;
        close((*file)->descriptor);
    }
    files->local.count = 0;
}

void pinned_files_deinit(struct pinned_files *files)
{
    free(files->local.items);
}

struct pinned_file *pinned_file_create(struct pinned_files *files, int descriptor)
{
    if (descriptor < 0)
        return NULL;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
        files->local.count >= MIN(MAX_LOCAL_COUNT, limit.rlim_cur / LOCAL_SHARE))
        move_to_holder(files);
    struct pinned_file *file = xmalloc(sizeof(*file));
    *file = (struct pinned_file){.files = files, .descriptor = descriptor};
    ARRAY_PUSH(files->local, file);
    return file;
}

static void release_from_holder(const struct pinned_file *file)
{
    struct descriptor_holder *holder = file->holder;
    holder->descriptors[holder->released_count++] = file->descriptor;
    sem_post(&holder->released);
}

static void release_local(const struct pinned_file *file)
{
    struct pinned_files *files = file->files;
    size_t index = files->local.count - 1;
    while (files->local.items[index] != file)
        index--;
    files->local.items[index] = files->local.items[--files->local.count];
    close(file->descriptor);
}

void pinned_file_destroy(struct pinned_file *file)
{
    if (file && file->holder)
        release_from_holder(file);
    else if (file)
        release_local(file);
    free(file);
}

int pinned_file_duplicate(const struct pinned_file *file)
{
    errno = ENOENT;
    if (!file)
        return -1;
    if (!file->holder)
        return fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0);
    pid_t thread_id = file->holder->thread_id;
    AUTO_FREE char *link = string_format("/proc/%d/fd/%d", thread_id, file->descriptor);
    return open(link, O_PATH | O_CLOEXEC);
}

int pinned_file_open(const struct pinned_file *file)
{
    AUTO_CLOSE int pinned = pinned_file_duplicate(file);
    return pinned < 0 ? -1 : file_reopen_regular(pinned);
}
