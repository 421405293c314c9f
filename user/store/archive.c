#include "store/archive.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "binary/elf/elf_summary.h"
#include "store/output_directory.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/file_access.h"
#include "util/process/reply.h"
#include "util/process/worker_pool.h"

/* Returns NULL if the build ID or the code hash is invalid, and so unsafe as a file name. */
static char *make_name(const struct recording *recording, uint32_t index, bool with_code_hash)
{
    const struct recording_binary *binary = recording_get_binary(recording, index);
    const char *build_id = recording_get_string(recording, binary->build_id);
    const char *code_hash = recording_get_string(recording, binary->code_hash);
    if (!build_id_is_valid(build_id) || (with_code_hash && !build_id_is_valid(code_hash)))
        return NULL;
    return with_code_hash ? concat(build_id, ".", code_hash, NULL) : xstrdup(build_id);
}

static int open_copy(int binaries, const char *name)
{
    errno = ENOENT;
    AUTO_CLOSE int pinned = name ? openat(binaries, name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
    return pinned < 0 ? -1 : file_reopen_regular(pinned);
}

int archive_open(const char *path, const struct recording *recording, uint32_t binary)
{
    AUTO_FREE char *binaries_path = concat(path, "/" ARCHIVE_DIRECTORY, NULL);
    AUTO_FREE char *long_name = make_name(recording, binary, true), *name = make_name(recording, binary, false);
    AUTO_CLOSE int binaries = open(binaries_path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int descriptor = binaries < 0 ? -1 : open_copy(binaries, long_name);
    return binaries >= 0 && descriptor < 0 && errno == ENOENT ? open_copy(binaries, name) : descriptor;
}

/* A copy's modification time is set to its source's change time. A checkpoint can then tell that the
 * source is archived without reading it. */
static bool is_copy_of(const struct stat *copy, const struct stat *source)
{
    return copy->st_size == source->st_size &&
           clock_to_nanoseconds(copy->st_mtim) == clock_to_nanoseconds(source->st_ctim);
}

static bool has_different_code(int binaries, const char *name, const struct stat *source, const char *code_hash)
{
    AUTO_CLOSE int copy = open_copy(binaries, name);
    struct stat status;
    if (copy < 0 || fstat(copy, &status) || is_copy_of(&status, source))
        return false;
    struct elf_summary elf_summary;
    AUTO_ERROR struct error *error = elf_summary_read(copy, &elf_summary);
    return !error && strcmp(elf_summary.code_hash, code_hash) != 0;
}

static char *choose_name(int binaries, const struct recording *recording, uint32_t binary, const struct stat *source)
{
    AUTO_FREE char *long_name = make_name(recording, binary, true), *name = make_name(recording, binary, false);
    const char *code_hash = recording_get_string(recording, recording_get_binary(recording, binary)->code_hash);
    if (long_name && (recording_has_build_id_collision(recording, binary) ||
                      faccessat(binaries, long_name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
                      has_different_code(binaries, name, source, code_hash)))
        return TAKE(long_name);
    return TAKE(name);
}

/* Copies of one build differ only in how far they were stripped, so the largest is retained. */
static bool has_copy(int binaries, const char *name, const struct stat *source)
{
    struct stat status;
    return fstatat(binaries, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
           status.st_size >= source->st_size;
}

static struct error *fill_with_copy(const void *source, int descriptor, const char *name)
{
    return file_copy(descriptor, *(const int *)source) ? NULL : error_system("cannot write %s", name);
}

static struct error *write_copy(int binaries, const char *name, int source, int original, atomic_uint *sync_count)
{
    if (!file_has_space_for_copy(binaries, source))
        return error_create("the copy would leave too little space on the output's file system");
    enum file_owner owner = file_access_is_permitted(original) ? FILE_OWNER_INVOKING_USER : FILE_OWNER_PROCESS;
    TRY(file_stage(binaries, name, owner, fill_with_copy, &source));
    if (sync_count)
        ++*sync_count;
    struct error *error = file_commit(binaries, name) ?: file_sync_parent(binaries, name);
    if (sync_count)
        --*sync_count;
    return error;
}

static bool replace_with_link(int from, int to, const char *name)
{
    unlinkat(to, name, 0);
    return linkat(from, name, to, name, 0) == 0 && fsync(to) == 0;
}

/* The interval gets its copy first: a shared copy with one link may be pruned at any time. */
struct error *archive_add(struct archive archive, const struct recording *recording, uint32_t binary, int descriptor,
                          int original)
{
    bool is_shared = archive.shared_directory >= 0;
    AUTO_CLOSE int local = output_directory_open_subdirectory(archive.directory, ARCHIVE_DIRECTORY);
    AUTO_CLOSE int shared =
        is_shared ? output_directory_open_subdirectory(archive.shared_directory, ARCHIVE_DIRECTORY) : -1;
    struct stat source;
    if (local < 0 || (is_shared && shared < 0) || fstat(descriptor, &source))
        return error_system("cannot create the directory " ARCHIVE_DIRECTORY);
    AUTO_FREE char *name = choose_name(is_shared ? shared : local, recording, binary, &source);
    if (!has_copy(local, name, &source) &&
        !(is_shared && has_copy(shared, name, &source) && replace_with_link(shared, local, name)))
        TRY(write_copy(local, name, descriptor, original, archive.sync_count));
    utimensat(local, name, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, source.st_ctim}, AT_SYMLINK_NOFOLLOW);
    if (!is_shared || has_copy(shared, name, &source) || replace_with_link(local, shared, name))
        return NULL;
    return write_copy(shared, name, descriptor, original, archive.sync_count);
}

struct archive_job {
    struct archive archive;
    const struct recording *recording;
    const struct archive_source *source;
    atomic_uint *next_binary; /* Shared by all workers. */
};

static struct error *add_if_unreachable(const struct archive_job *job, uint32_t binary)
{
    const struct archive_source *source = job->source;
    AUTO_CLOSE int original = source->pin_unreachable(source->context, job->recording, binary);
    AUTO_CLOSE int descriptor = original < 0 ? -1 : source->open(source->context, job->recording, binary);
    if (descriptor < 0)
        return NULL;
    AUTO_FREE char *context = string_format("cannot archive %s", recording_get_binary_name(job->recording, binary));
    return error_context(archive_add(job->archive, job->recording, binary, descriptor, original), context);
}

static struct error *add_in_worker(void *argument, FILE *output)
{
    (void)output;
    const struct archive_job *job = argument;
    struct error *first_error = NULL;
    for (uint32_t binary; (binary = atomic_fetch_add(job->next_binary, 1)) < job->recording->binaries.count;)
        error_keep_first(&first_error, add_if_unreachable(job, binary));
    return first_error;
}

/* One worker archives all binaries, and another is started only if it stalls on a file. */
struct error *archive_add_unreachable(struct archive archive, const struct recording *recording,
                                      const struct archive_source *source)
{
    atomic_uint *next = mmap(NULL, 2 * sizeof(*next), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (next == MAP_FAILED)
        return error_system("cannot map memory for the workers");
    archive.sync_count = next + 1;
    struct worker_job job = {add_in_worker, &(struct archive_job){archive, recording, source, next},
                             .privileged = true};
    struct worker_pool pool = {0};
    struct error *error = NULL;
    for (size_t started_count = 0;;) {
        int slot = worker_pool_find_slot(&pool, 1);
        if (slot >= 0 && *next < recording->binaries.count && started_count++ < recording->binaries.count)
            error_keep_first(&error, worker_pool_start(&pool, slot, &job));
        if (!pool.count)
            break;
        worker_pool_wait(&pool);
        /* A slow fsync() of the output must not trigger the stall timeout. */
        for (slot = 0; slot < WORKER_POOL_SIZE; slot++)
            pool.workers[slot].may_block = *archive.sync_count;
        while ((slot = worker_pool_take_done(&pool)) >= 0) {
            CLEANUP(reply_deinit) struct reply reply = {0};
            error_keep_first(&error, reply_receive(&reply, &pool.workers[slot]));
        }
    }
    munmap(next, 2 * sizeof(*next));
    return error;
}

/* Whether `name` is that of a copy, complete or staged. Sets `build_id`, which the caller frees. */
static bool parse_name(const char *name, char **build_id, bool *is_staged)
{
    const char *suffix = strstr(name, FILE_PARTIAL_SUFFIX);
    *is_staged = suffix && strcmp(suffix, FILE_PARTIAL_SUFFIX) == 0;
    *build_id = xstrndup(name, *is_staged ? (size_t)(suffix - name) : strlen(name));
    char *code_hash = strchr(*build_id, '.');
    if (code_hash)
        *code_hash++ = '\0';
    return build_id_is_valid(*build_id) &&
           (!code_hash || (build_id_is_valid(code_hash) && strlen(code_hash) >= 2 * sizeof(uint64_t)));
}

/* `recorded` has the build IDs to retain. If it is NULL, copies with a second hard link are retained. */
static void prune_copies(int directory, const struct string_table *recorded)
{
    AUTO_CLOSE int binaries = openat(directory, ARCHIVE_DIRECTORY, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    CLEANUP(file_names_deinit) struct file_names names = file_list(binaries);
    ARRAY_FOR_EACH (name, names) {
        AUTO_FREE char *build_id = NULL;
        bool is_staged;
        struct stat status;
        if (!parse_name(*name, &build_id, &is_staged) || fstatat(binaries, *name, &status, AT_SYMLINK_NOFOLLOW))
            continue;
        if (is_staged || (recorded ? string_table_find(recorded, build_id) == HASH_TABLE_NONE : status.st_nlink == 1))
            unlinkat(binaries, *name, 0);
    }
}

void archive_prune_unrecorded(int directory, const struct recording *recording)
{
    CLEANUP(string_table_deinit) struct string_table recorded = {0};
    HASH_TABLE_FOR_EACH (struct recording_binary, binary, recording->binaries)
        string_table_intern(&recorded, recording_get_string(recording, binary->build_id));
    prune_copies(directory, &recorded);
    unlinkat(directory, ARCHIVE_DIRECTORY, AT_REMOVEDIR);
}

void archive_prune_unlinked(int directory)
{
    prune_copies(directory, NULL);
}
