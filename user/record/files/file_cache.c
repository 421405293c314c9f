#include "record/files/file_cache.h"

#include <errno.h>

#include "record/files/copy_cache.h"
#include "record/files/file_probe.h"
#include "record/files/process_files.h"
#include "util/clock.h"
#include "util/file.h"

enum {
    ATTEMPT_LIMIT = 32,
    DIRECTORY_LIMIT = 64,
    WORKER_LIMIT = 2,
    /* A file that may soon be overwritten does not wait for the parsing of large libraries. */
    COPYING_WORKER_LIMIT = 4,
};

/* The delay before each retry of a worker. The end of a recording waits for them. */
static const uint64_t retry_delays[] = {0, 250 * MILLISECOND, SECOND};

_Static_assert(WORKER_POOL_SIZE <= IDENTIFY_SLOTS, "each worker has a slot");

struct preloaded_key {
    uint64_t device, inode;
};

void file_cache_init(struct file_cache *files, struct sampler *sampler, const struct sampler_settings *settings,
                     int scratch_directory, struct string_list debug_directories)
{
    *files = (struct file_cache){
        .debug_directories = debug_directories,
        .sampler = sampler,
        .scratch_directory = scratch_directory,
        .needs_tables = settings->depth > 1,
        .sampled = HASH_TABLE_OF(struct sampled_file, ring_event),
        .preloaded = HASH_TABLE_OF_KEYS(struct preloaded_key),
        .memory = {.size = settings->table_words},
    };
}

bool sampled_file_is_pending(const struct sampled_file *file)
{
    return file->state == SAMPLED_FILE_QUEUED || file->state == SAMPLED_FILE_PARSING;
}

void sampled_file_deinit(struct sampled_file *file)
{
    free(file->path);
    free(file->error_message);
    pinned_file_destroy(file->pinned);
}

void file_cache_destroy_build(struct file_cache_build *build)
{
    tracked_file_deinit(&build->file);
    free(build);
}

static void job_deinit(struct file_cache_job *job)
{
    pinned_file_destroy(job->pinned);
    descriptor_release(&job->socket);
    *job = (struct file_cache_job){.socket = -1};
}

void file_cache_cancel_jobs(struct file_cache *files)
{
    for (int slot = 0; slot < WORKER_POOL_SIZE; slot++)
        if (files->pool.used[slot])
            job_deinit(&files->jobs[slot]);
    worker_pool_deinit(&files->pool);
    ARRAY_FOR_EACH (job, files->queue)
        job_deinit(job);
    files->queue.count = files->delayed_ids.count = 0;
}

void file_cache_deinit(struct file_cache *files)
{
    file_cache_cancel_jobs(files);
    HASH_TABLE_FOR_EACH (struct sampled_file, file, files->sampled)
        sampled_file_deinit(file);
    hash_table_deinit(&files->sampled);
    ARRAY_FOR_EACH (build, files->builds)
        file_cache_destroy_build(*build);
    free(files->builds.items);
    free(files->queue.items);
    free(files->delayed_ids.items);
    string_table_deinit(&files->directories);
    hash_table_deinit(&files->preloaded);
    unwind_memory_deinit(&files->memory);
    pinned_files_deinit(&files->pinned);
}

struct sampled_file *file_cache_find(const struct file_cache *files, uint64_t id)
{
    uint32_t index = hash_table_find(&files->sampled, &id);
    return index == HASH_TABLE_NONE ? NULL : hash_table_at(&files->sampled, index);
}

static struct sampled_file *add_file(struct file_cache *files, const struct file_event *ring_event)
{
    struct sampled_file *file = file_cache_find(files, ring_event->id);
    if (!file) {
        file = hash_table_upsert(&files->sampled, &(uint64_t){ring_event->id});
        file->ring_event = *ring_event;
        file->last_used = clock_read_monotonic();
    }
    return file;
}

static struct file_cache_build *find_build(const struct file_cache *files, const struct elf_summary *elf_summary)
{
    ARRAY_FOR_EACH (build, files->builds)
        if (elf_summary_is_equal(&(*build)->elf_summary, elf_summary))
            return *build;
    return NULL;
}

static bool needs_table(const void *context, const struct elf_summary *elf_summary)
{
    const struct file_cache *files = context;
    const struct file_cache_build *build = find_build(files, elf_summary);
    return files->needs_tables && (!build || build->table < UNWIND_TABLE_FIRST_POSITION);
}

static void set_error(struct sampled_file *file, struct error *error)
{
    free(file->error_message);
    file->error_message = error ? TAKE(error->message) : NULL;
    error_destroy(error);
}

/* Sets the unwind table of `file`. If the file may need a copy, its next sample still sends an event. */
static void mark_resolved(struct file_cache *files, struct sampled_file *file, uint32_t table)
{
    file->state = SAMPLED_FILE_RESOLVED;
    /* Tables cover the first 4 GiB of a file. */
    bool covered = !file->ring_event.inode_key.window || table < UNWIND_TABLE_FIRST_POSITION;
    const struct file_cache_build *build = file->build;
    bool awaits_sample = build && !build->sampled && copy_cache_is_candidate(&build->file.status);
    sampler_resolve_file(files->sampler, file->id, &file->ring_event.inode_key,
                         covered ? table : UNWIND_TABLE_NOT_LOADED,
                         build ? build->elf_summary.layout : (struct code_layout){0}, awaits_sample);
}

static void enqueue_job(struct file_cache *files, struct sampled_file *file)
{
    file->state = SAMPLED_FILE_QUEUED;
    ARRAY_PUSH(files->queue, (struct file_cache_job){file->id, .pinned = TAKE(file->pinned), .socket = -1});
}

static void mark_failed(struct file_cache *files, struct sampled_file *file)
{
    pinned_file_destroy(TAKE(file->pinned));
    file->failed_at = clock_read_monotonic();
    mark_resolved(files, file, UNWIND_TABLE_NOT_LOADED);
}

/* Records that `file` could not be opened. A later event may come from a process that still maps it. */
static void fail_attempt(struct file_cache *files, struct sampled_file *file, struct error *error)
{
    set_error(file, error);
    file->state = SAMPLED_FILE_UNOPENED;
    if (++file->attempts >= ATTEMPT_LIMIT)
        mark_failed(files, file);
    else if (file->pinned)
        enqueue_job(files, file);
}

/* Records that the worker for `file` failed for a cause that may be transient, such as a lack of memory. The retry
 * takes `pinned`, so it does not depend on the sampled process. */
static void schedule_retry(struct file_cache *files, struct sampled_file *file, struct pinned_file *pinned,
                           struct error *error)
{
    set_error(file, error);
    if (pinned) {
        pinned_file_destroy(file->pinned);
        file->pinned = pinned;
    }
    if (file->retry_count == ARRAY_SIZE(retry_delays)) {
        mark_failed(files, file);
        return;
    }
    file->state = SAMPLED_FILE_QUEUED;
    file->retry_time = clock_read_monotonic() + retry_delays[file->retry_count++];
    ARRAY_PUSH(files->delayed_ids, file->id);
}

static void enqueue_due_retries(struct file_cache *files)
{
    for (size_t i = files->delayed_ids.count; i-- > 0;) {
        struct sampled_file *file = file_cache_find(files, files->delayed_ids.items[i]);
        if (file->retry_time <= clock_read_monotonic()) {
            files->delayed_ids.items[i] = files->delayed_ids.items[--files->delayed_ids.count];
            enqueue_job(files, file);
        }
    }
}

static struct error *upload_table(struct file_cache *files, struct file_cache_build *build, struct bytes table)
{
    build->table_words = (table.size + sizeof(uint32_t) - 1) / sizeof(uint32_t);
    build->table = unwind_memory_allocate(&files->memory, build->table_words);
    if (build->table == UNWIND_TABLE_NO_SPACE)
        return NULL;
    struct error *error = sampler_write_unwind_table(files->sampler, build->table, table.data, table.size);
    if (error) {
        unwind_memory_free(&files->memory, build->table);
        build->table = UNWIND_TABLE_NOT_LOADED;
    }
    return error;
}

/* Of two files of one build, prefers an intact one, and then the larger, since the other is stripped. */
static void offer_file(struct file_cache_build *build, struct tracked_file *file)
{
    if (!tracked_file_is_intact(&build->file) || file->status.size > build->file.status.size) {
        tracked_file_deinit(&build->file);
        build->file = *file;
        *file = (struct tracked_file){0};
    }
}

static void mark_sampled(struct file_cache *files, struct sampled_file *file)
{
    struct file_cache_build *build = file->build;
    if (build->sampled)
        return;
    build->sampled = true;
    if (!build->file.copy && copy_cache_is_candidate(&build->file.status)) {
        struct pinned_file *original = pinned_file_create(&files->pinned, pinned_file_duplicate(build->file.original));
        if (original)
            ARRAY_PUSH(files->queue, (struct file_cache_job){file->id, true, original, .socket = -1});
    }
}

static struct error *add_to_build(struct file_cache *files, struct sampled_file *file, struct tracked_file *tracked,
                                  const struct elf_summary *elf_summary, struct bytes table)
{
    if (!tracked_file_is_intact(tracked))
        return error_create("the file was overwritten before it could be read");
    struct file_cache_build *build = find_build(files, elf_summary);
    if (!build) {
        build = xmalloc(sizeof(*build));
        *build = (struct file_cache_build){.elf_summary = *elf_summary, .table = UNWIND_TABLE_NOT_LOADED};
        ARRAY_PUSH(files->builds, build);
    }
    if (table.size && build->table < UNWIND_TABLE_FIRST_POSITION)
        TRY(upload_table(files, build, table));
    offer_file(build, tracked);
    file->build = build;
    if (file->has_repeated_event || file->last_chunk)
        mark_sampled(files, file);
    return NULL;
}

static void set_path(struct file_cache *files, struct sampled_file *file, int descriptor)
{
    free(file->path);
    file->path = file->ring_event.inode_key.kind == FILE_VDSO ? xstrdup("[vdso]") : file_get_path(descriptor);
    if (*file->path == '/' && files->directories.count < DIRECTORY_LIMIT) {
        AUTO_FREE char *directory = xstrndup(file->path, lbasename(file->path) - file->path);
        string_table_intern(&files->directories, directory);
    }
}

/* Returns NULL if the BPF map is full, or if a ring buffer event for the file was handled first. */
static struct sampled_file *add_preloaded(struct file_cache *files, struct file_event ring_event)
{
    ring_event.id = sampler_add_file(files->sampler, &ring_event.inode_key);
    struct sampled_file *file = ring_event.id ? add_file(files, &ring_event) : NULL;
    return file && file->state == SAMPLED_FILE_UNOPENED ? file : NULL;
}

static struct tracked_file track_probed_file(struct file_cache *files, const struct file_probe_result *probed)
{
    struct tracked_file tracked = {.original = pinned_file_create(&files->pinned, probed->original),
                                   .status = probed->status};
    tracked.copy = pinned_file_create(&files->pinned, probed->copy);
    return tracked;
}

static void finish_parsing(struct file_cache *files, struct file_cache_job *job, struct worker *worker)
{
    struct elf_summary elf_summary;
    AUTO_FREE struct bytes table = {0};
    bool is_rejected;
    AUTO_ERROR struct error *error = elf_summary_finish(worker, &elf_summary, &table, &is_rejected);
    struct sampled_file *file = job->id ? file_cache_find(files, job->id) : NULL;
    struct file_probe_result probed;
    bool opened = file_probe_receive(job->socket, &probed);
    if (opened && !job->id)
        file = add_preloaded(files, probed.ring_event);
    if (opened && file)
        set_path(files, file, probed.original);
    CLEANUP(tracked_file_deinit)
    struct tracked_file tracked = opened ? track_probed_file(files, &probed) : (struct tracked_file){0};
    if (!file)
        return;
    if (worker->was_aborted || (opened && error && !is_rejected && !worker->timed_out)) {
        schedule_retry(files, file, opened ? TAKE(tracked.original) : TAKE(job->pinned), TAKE(error));
        return;
    }
    if (opened || worker->timed_out)
        pinned_file_destroy(TAKE(file->pinned));
    if (!opened || worker->timed_out) {
        fail_attempt(files, file, TAKE(error) ?: error_create("the profiler has too many open files"));
        return;
    }
    /* The worker leaves out the table of a build that has one, which may have been evicted since. */
    if (!error && !table.size && job->freed_table_count != files->freed_table_count &&
        needs_table(files, &elf_summary)) {
        file->pinned = TAKE(tracked.original);
        enqueue_job(files, file);
        return;
    }
    uint32_t fallback = is_rejected ? UNWIND_TABLE_NOT_ELF : UNWIND_TABLE_NOT_LOADED;
    set_error(file, TAKE(error) ?: add_to_build(files, file, &tracked, &elf_summary, table));
    mark_resolved(files, file, file->build ? file->build->table : fallback);
}

static void finish_copy(struct file_cache *files, const struct file_cache_job *job, struct worker *worker)
{
    AUTO_FREE struct bytes output = {0};
    error_destroy(worker_finish(worker, &output));
    struct file_probe_result probed;
    if (!file_probe_receive(job->socket, &probed))
        return;
    CLEANUP(tracked_file_deinit) struct tracked_file tracked = track_probed_file(files, &probed);
    const struct sampled_file *file = file_cache_find(files, job->id);
    if (file && !file->build->file.copy && file_status_has_same_content(&file->build->file.status, &tracked.status))
        file->build->file.copy = TAKE(tracked.copy);
}

struct worker_input {
    struct file_probe probe;
    struct elf_summary_request request;
    bool copy_only;
    char *path; /* Set in the worker. */
};

static struct error *open_in_worker(void *argument, int *descriptor)
{
    struct worker_input *input = argument;
    struct error *error = file_probe_run(&input->probe, descriptor, &input->path);
    input->request.descriptor = *descriptor;
    return error;
}

static struct error *parse_in_worker(void *argument, FILE *output)
{
    struct worker_input *input = argument;
    AUTO_FREE char *path = input->path;
    input->request.path = path;
    return input->copy_only ? NULL : elf_summary_run(&input->request, output);
}

static struct error *start_job(struct file_cache *files, int slot, struct sampled_file *file)
{
    struct file_cache_job *job = &files->jobs[slot];
    bool must_match_event = file && !job->copy_only && file->ring_event.inode_key.kind == FILE_REGULAR;
    struct worker_input input = {
        .probe = {files->sampler, slot, job->pinned, must_match_event ? &file->ring_event : NULL, &files->directories,
                  .copy_directory = job->copy_size ? files->scratch_directory : -1},
        .request = {.needs_table = needs_table,
                    .context = files,
                    .code_offset = file ? file->ring_event.offset : 0,
                    .debug_directories = files->debug_directories},
        .copy_only = job->copy_only,
    };
    TRY(file_probe_create_sockets(&input.probe));
    job->freed_table_count = files->freed_table_count;
    job->socket = input.probe.sockets[0];
    AUTO_CLOSE int worker_socket = input.probe.sockets[1];
    TRY(worker_pool_start(&files->pool, slot, &(struct worker_job){parse_in_worker, &input, .open = open_in_worker}));
    if (file && !job->copy_only)
        file->state = SAMPLED_FILE_PARSING;
    return NULL;
}

/* The size of the job's file if it should have a copy; otherwise 0. */
static uint64_t get_copy_size(const struct file_cache_job *job)
{
    AUTO_CLOSE int pinned = pinned_file_duplicate(job->pinned);
    struct file_status status;
    return pinned >= 0 && file_status_get_cached(pinned, &status) && copy_cache_is_candidate(&status) ? status.size : 0;
}

/* The newest first, since its process is the likeliest to be running. But no job starves, since
 * a checkpoint waits for the files that have samples. */
static size_t choose_job(const struct file_cache *files)
{
    const struct sampled_file *oldest = file_cache_find(files, files->queue.items[0].id);
    return oldest && oldest->last_used + SECOND < clock_read_monotonic() ? 0 : files->queue.count - 1;
}

static void start_jobs(struct file_cache *files)
{
    for (int slot; files->queue.count && (slot = worker_pool_find_slot(&files->pool, COPYING_WORKER_LIMIT)) >= 0;) {
        struct file_cache_job *next = &files->queue.items[choose_job(files)], *job = &files->jobs[slot];
        uint64_t copy_size = get_copy_size(next);
        if (!copy_size && worker_pool_find_slot(&files->pool, WORKER_LIMIT) < 0)
            return;
        *job = *next;
        memmove(next, next + 1, (files->queue.items + --files->queue.count - next) * sizeof(*next));
        struct sampled_file *file = file_cache_find(files, job->id);
        if (copy_size && copy_cache_reserve(files, copy_size, job->copy_only || (file && file->has_repeated_event)))
            job->copy_size = copy_size;
        AUTO_ERROR struct error *error = start_job(files, slot, file);
        if (error && file && !job->copy_only)
            schedule_retry(files, file, TAKE(job->pinned), error_create("%s", error->message));
        if (error)
            job_deinit(job);
    }
}

void file_cache_run_jobs(struct file_cache *files)
{
    for (int slot; (slot = worker_pool_take_done(&files->pool)) >= 0; job_deinit(&files->jobs[slot])) {
        if (files->jobs[slot].copy_only)
            finish_copy(files, &files->jobs[slot], &files->pool.workers[slot]);
        else
            finish_parsing(files, &files->jobs[slot], &files->pool.workers[slot]);
    }
    enqueue_due_retries(files);
    start_jobs(files);
}

/* Returns NULL if the process had ended, in which case the file can still be searched for. */
static struct error *explain_open_failure(const struct ring_event *ring_event)
{
    if (!ring_event->file.process)
        return error_create(
            "the sampled process is outside the profiler's PID namespace; run the profiler in the host's");
    if (ring_event->open_error == ENOENT || ring_event->open_error == ESRCH)
        return NULL;
    if (ring_event->open_error == EACCES || ring_event->open_error == EPERM)
        return error_create("not permitted to open the file; that takes CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH and "
                            "CAP_CHECKPOINT_RESTORE");
    errno = ring_event->open_error;
    return error_system("cannot open the file");
}

void file_cache_handle_event(struct file_cache *files, const struct ring_event *ring_event)
{
    AUTO_CLOSE int descriptor = ring_event->descriptor;
    bool is_new = !file_cache_find(files, ring_event->file.id);
    struct sampled_file *file = add_file(files, &ring_event->file);
    file->has_repeated_event = !is_new;
    if (file->build) {
        mark_sampled(files, file);
        mark_resolved(files, file, file->build->table);
    }
    if (file->state == SAMPLED_FILE_RESOLVED)
        return;
    if (!file->path && descriptor >= 0 && ring_event->file.inode_key.kind != FILE_ANONYMOUS)
        set_path(files, file, descriptor);
    if (!file->pinned)
        file->pinned = pinned_file_create(&files->pinned, TAKE_DESCRIPTOR(descriptor));
    if (ring_event->file.inode_key.kind == FILE_ANONYMOUS)
        mark_resolved(files, file, UNWIND_TABLE_JIT);
    if (file->state != SAMPLED_FILE_UNOPENED)
        return;
    struct error *error = file->pinned ? NULL : explain_open_failure(ring_event);
    if (error)
        fail_attempt(files, file, error);
    else
        enqueue_job(files, file);
}

void file_cache_preload(struct file_cache *files, int descriptor)
{
    AUTO_CLOSE int pinned = descriptor;
    struct file_status status;
    size_t count = files->preloaded.count;
    if (!file_status_get_cached(pinned, &status) ||
        hash_table_intern(&files->preloaded, &(struct preloaded_key){status.device, status.inode}) != count)
        return;
    struct file_cache_job job = {.pinned = pinned_file_create(&files->pinned, TAKE_DESCRIPTOR(pinned)), .socket = -1};
    ARRAY_PUSH(files->queue, job);
    start_jobs(files);
}

void file_cache_preload_vdso(struct file_cache *files)
{
    struct ring_event ring_event = {.file.inode_key.kind = FILE_VDSO};
    ring_event.file.id = sampler_add_file(files->sampler, &ring_event.file.inode_key);
    ring_event.descriptor = process_open_vdso();
    file_cache_handle_event(files, &ring_event);
}
