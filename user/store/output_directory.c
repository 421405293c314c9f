#include "store/output_directory.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "recording/binary_stats.h"
#include "recording/storage.h"
#include "store/intervals.h"
#include "store/manifest.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/process/account.h"

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static struct error *create_with_timestamp(struct output_directory *directory)
{
    for (;;) {
        char name[64];
        time_t now = time(NULL);
        strftime(name, sizeof(name), "profile-%Y%m%d-%H%M%S", localtime(&now));
        if (mkdir(name, 0700) == 0) {
            directory->path = xstrdup(name);
            directory->created = true;
            return NULL;
        }
        if (errno != EEXIST)
            return error_system("cannot create the output directory %s", name);
        nanosleep(&(struct timespec){.tv_nsec = 100 * MILLISECOND}, NULL);
    }
}

static struct error *create_at_path(struct output_directory *directory, const char *path)
{
    directory->path = xstrdup(path);
    /* A trailing slash would make open() follow a symbolic link. */
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        directory->path[length - 1] = '\0';
    directory->created = mkdir(directory->path, 0700) == 0;
    return directory->created || errno == EEXIST ? NULL : error_system("cannot create the output directory %s", path);
}

static struct error *open_and_lock(struct output_directory *directory)
{
    directory->descriptor = open(directory->path, DIRECTORY_FLAGS);
    struct stat status;
    if (directory->descriptor < 0 && lstat(directory->path, &status) == 0 && S_ISLNK(status.st_mode))
        return error_create("the output directory %s is a symbolic link; give the directory that it points to",
                            directory->path);
    if (directory->descriptor < 0)
        return error_system("cannot open the output directory %s", directory->path);
    if (directory->created) {
        account_chown_to_invoking(directory->descriptor);
        TRY(file_sync_parent(AT_FDCWD, directory->path));
    }
    if (flock(directory->descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return error_create("another bpfsampleprof is writing to %s", directory->path);
    return NULL;
}

static struct error *check_writable(const struct output_directory *directory)
{
    static const char probe[] = ".bpfsampleprof-probe";
    AUTO_ERROR struct error *error =
        file_stage(directory->descriptor, probe, FILE_OWNER_PROCESS, file_fill_with_bytes, &(struct bytes){"", 1});
    if (error)
        return error_create("cannot write to the output directory %s%s", directory->path, strrchr(error->message, ':'));
    file_discard(directory->descriptor, probe);
    return NULL;
}

static void add_chunk_metadata(struct recording *previous, const struct recording *chunk)
{
    provenance_append(&previous->provenance, &chunk->provenance);
    HASH_TABLE_FOR_EACH (struct recording_event, event, chunk->events)
        recording_add_event(previous, recording_get_string(chunk, event->name), event->kind, event->precise);
    AUTO_FREE struct binary_stats *binary_stats = binary_stats_compute(chunk, recording_get_counting_event(chunk));
    for (uint32_t binary = 0; binary < chunk->binaries.count; binary++)
        if (binary_stats[binary].countable)
            recording_copy_binary(previous, chunk, binary);
}

/* Reads one chunk at a time, since their sum may not fit in memory. */
static struct error *read_previous(struct output_directory *directory, bool *has_samples)
{
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    TRY(recording_reader_init(&reader, directory->descriptor));
    while (reader.next_chunk < reader.chunk_count && !(*has_samples && directory->policy == OUTPUT_REFUSE)) {
        CLEANUP(recording_deinit) struct recording chunk;
        recording_init(&chunk);
        TRY(recording_reader_read_chunk(&reader, &chunk));
        *has_samples |= chunk.samples.count != 0;
        if (directory->policy == OUTPUT_APPEND)
            add_chunk_metadata(&directory->previous, &chunk);
    }
    directory->previous_chunk_count = directory->policy == OUTPUT_APPEND ? reader.chunk_count : 0;
    directory->previous_sequence = reader.sequence;
    return NULL;
}

struct error *output_directory_init(struct output_directory *directory, const char *path, enum output_policy policy)
{
    *directory = (struct output_directory){.descriptor = -1, .policy = policy};
    recording_init(&directory->previous);
    TRY(path ? create_at_path(directory, path) : create_with_timestamp(directory));
    TRY(open_and_lock(directory));
    bool has_recording = recording_exists(directory->descriptor), has_samples = false;
    AUTO_ERROR struct error *read_error =
        has_recording && policy != OUTPUT_OVERWRITE ? read_previous(directory, &has_samples) : NULL;
    if (policy == OUTPUT_APPEND && read_error)
        return error_context(TAKE(read_error), directory->path);
    bool has_intervals = intervals_exist(directory->descriptor);
    if (policy == OUTPUT_REFUSE && (read_error || has_samples || has_intervals))
        return error_create(
            "%s already contains a recording; pass --append or --overwrite, or choose another directory",
            directory->path);
    /* An empty recording from an earlier run must not block a retry. */
    if (policy == OUTPUT_REFUSE && has_recording) {
        manifest_remove_files(directory->descriptor);
        unlinkat(directory->descriptor, RECORDING_FILE, 0);
    }
    directory->has_previous_output = policy != OUTPUT_REFUSE && (has_recording || has_intervals);
    if (policy == OUTPUT_OVERWRITE && !directory->has_previous_output)
        directory->policy = OUTPUT_REFUSE;
    return check_writable(directory);
}

struct error *output_directory_check_events(const struct output_directory *directory, const struct recording *added)
{
    const struct recording *previous = &directory->previous;
    TRY(error_context(recording_sum_check_units(previous, added), directory->path));
    uint32_t previous_event = recording_get_counting_event(previous), added_event = recording_get_counting_event(added);
    if (previous_event == RECORDING_NONE || added_event == RECORDING_NONE)
        return NULL;
    const char *previous_name = recording_get_event_name(previous, previous_event);
    const char *added_name = recording_get_event_name(added, added_event);
    if (strcmp(previous_name, added_name) != 0)
        log_message("the profiles still come from %s; export --event %s uses the new samples", previous_name,
                    added_name);
    return NULL;
}

void output_directory_deinit(struct output_directory *directory)
{
    if (directory->created)
        rmdir(directory->path);
    descriptor_release(&directory->descriptor);
    recording_deinit(&directory->previous);
    free(directory->path);
}

int output_directory_open_subdirectory(int parent, const char *name)
{
    bool created = mkdirat(parent, name, 0700) == 0;
    int descriptor = created || errno == EEXIST ? openat(parent, name, DIRECTORY_FLAGS) : -1;
    if (created && descriptor >= 0) {
        account_chown_to_invoking(descriptor);
        fsync(parent);
    }
    return descriptor;
}
