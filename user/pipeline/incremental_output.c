#include "pipeline/incremental_output.h"

#include <stdio.h>

#include "store/manifest.h"
#include "util/file.h"
#include "util/log.h"

enum {
    MAX_STACK_ROWS = 1 << 19 /* The sum then takes about 30 MB while it is written. */
};

struct incremental_output incremental_output_create(const struct output_directory *directory, bool is_interval)
{
    enum interval_state state = directory->policy == OUTPUT_OVERWRITE ? INTERVAL_REPLACEMENT : INTERVAL_PARTIAL;
    struct incremental_output output = {directory, is_interval, .state = state};
    if (is_interval || directory->policy == OUTPUT_OVERWRITE) {
        CLEANUP(interval_list_deinit) struct interval_list list = intervals_list(directory->descriptor);
        output.sequence = output.first_sequence = list.count ? list.items[list.count - 1].sequence + 1 : 1;
    }
    return output;
}

/* Opens the directory that `output` is written to, and creates it if necessary. */
static struct error *open_directory(const struct incremental_output *output, int *directory)
{
    AUTO_FREE char *name =
        output->sequence ? interval_make_staging_name(output->state, output->sequence) : xstrdup(".");
    *directory = output_directory_open_subdirectory(output->directory->descriptor, name);
    return *directory < 0 ? error_system("cannot create %s", name) : NULL;
}

struct error *incremental_output_add_chunk(const struct incremental_output *output, uint32_t index,
                                           const struct recording *chunk)
{
    AUTO_CLOSE int directory = -1;
    TRY(open_directory(output, &directory));
    if (!recording_exists(directory))
        return recording_write(chunk, directory, output->sequence);
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    TRY(recording_reader_init(&reader, directory));
    bool is_stored = reader.chunk_count > output->directory->previous_chunk_count + index;
    return is_stored ? NULL : recording_append(chunk, directory);
}

struct error *incremental_output_archive(const struct incremental_output *output, const struct recording *recording,
                                         const struct archive_source *source)
{
    AUTO_CLOSE int directory = -1;
    TRY(open_directory(output, &directory));
    struct archive archive = {directory, .shared_directory = output->sequence ? output->directory->descriptor : -1};
    return archive_add_unreachable(archive, recording, source);
}

void incremental_output_result_init(struct incremental_output_result *result, const struct analyzer_request *request)
{
    *result = (struct incremental_output_result){.request = *request, .chunks.descriptor = -1};
    recording_init(&result->recording);
}

void incremental_output_result_deinit(struct incremental_output_result *result)
{
    recording_reader_deinit(&result->chunks);
    error_destroy(result->push_error);
    free(result->path);
    profile_results_deinit(&result->profiles);
    recording_deinit(&result->recording);
}

struct recording incremental_output_view_symbols(const struct recording *recording)
{
    struct recording view = *recording;
    view.start_time = view.end_time = view.duration = 0;
    view.provenance.count = view.counters.count = view.stacks.count = view.samples.count = view.ranges.count = 0;
    return view;
}

static struct error *read_chunks(const struct incremental_output *output, struct incremental_output_result *result)
{
    AUTO_CLOSE int directory = -1;
    TRY(open_directory(output, &directory));
    TRY(recording_reader_init(&result->chunks, directory));
    struct recording_sum sum = {&result->recording, .stack_limit = MAX_STACK_ROWS};
    TRY(recording_read_sum(&sum, directory));
    result->is_truncated = sum.depth || sum.omits_thread_ids;
    return NULL;
}

static struct error *replace_recording(const struct incremental_output *output, const struct recording *recording)
{
    AUTO_CLOSE int staging = -1;
    TRY(open_directory(output, &staging));
    int directory = output->directory->descriptor;
    if (renameat(staging, RECORDING_FILE, directory, RECORDING_FILE))
        return error_system("cannot replace " RECORDING_FILE);
    TRY(file_sync_parent(directory, RECORDING_FILE));
    output_job_remove_replaced(directory, recording);
    return NULL;
}

/* Symbolizes and builds the profiles, with the binaries that are archived in the directory at `path`. */
static struct error *analyze_sum(struct incremental_output_result *result, const char *path)
{
    struct analyzer_request request = result->request;
    request.locator.directory = path;
    return analyzer_symbolize_and_build_profiles(&result->recording, &request, &result->profiles);
}

/* Pushes the checkpoints of this run, and those of each killed run that it continues, as one upload for each run. */
static struct error *push_runs(const struct incremental_output *output, const struct incremental_output_result *result)
{
    if (!output->push || (!output->is_interval && !result->recording.samples.count))
        return NULL;
    if (!output->directory->previous_chunk_count && !result->is_truncated)
        return output->push(output->push_context, &(struct recording_excerpt){.last_chunk = &result->recording});
    struct recording symbols = incremental_output_view_symbols(&result->recording);
    symbols.labels.count = 0; /* They may be those of earlier runs, and each chunk has its own. */
    AUTO_ERROR struct error *error = NULL;
    for (struct recording_reader reader = result->chunks; reader.next_chunk < reader.chunk_count;) {
        struct recording_reader first = reader;
        bool is_interrupted;
        TRY(recording_reader_skip_run(&reader, &is_interrupted));
        if (is_interrupted || output->is_interval)
            error_keep_first(
                &error, output->push(output->push_context, &(struct recording_excerpt){&symbols, &first, &reader}));
    }
    return TAKE(error);
}

/* A failure to archive a binary loses no sample, so it is only logged. */
static struct error *write_files(const struct incremental_output *output, struct incremental_output_result *result,
                                 const char *path)
{
    const struct archive_source *source = result->request.locator.source;
    AUTO_ERROR struct error *archive_error =
        source ? incremental_output_archive(output, &result->recording, source) : NULL;
    if (archive_error)
        log_message("%s: %s", output->directory->path, archive_error->message);
    TRY(analyze_sum(result, path));
    /* Once the checkpoints are summed, a later run can no longer tell that they were not pushed. */
    result->push_error = push_runs(output, result);
    AUTO_CLOSE int directory = -1;
    TRY(open_directory(output, &directory));
    struct recording symbols = incremental_output_view_symbols(&result->recording);
    uint64_t sequence = output->sequence ?: output->directory->previous_sequence;
    struct error *error = result->is_truncated ? recording_append(&symbols, directory)
                                               : recording_write(&result->recording, directory, sequence);
    error_keep_first(&error, output_job_write_results(directory, &result->recording, result->request.format,
                                                      &result->profiles, &output->directory->previous));
    return error;
}

static struct error *finish_single(struct incremental_output output, struct incremental_output_result *result)
{
    if (output.sequence)
        TRY(replace_recording(&output, &result->recording));
    output.sequence = 0;
    TRY(write_files(&output, result, output.directory->path));
    result->path = xstrdup(output.directory->path);
    return NULL;
}

static struct error *finish_interval(const struct incremental_output *output, struct incremental_output_result *result)
{
    const struct output_directory *directory = output->directory;
    AUTO_FREE char *staging = interval_make_staging_name(output->state, output->sequence), *name = NULL;
    AUTO_FREE char *path = concat(directory->path, "/", staging, NULL);
    TRY(write_files(output, result, path));
    TRY(interval_publish(directory->descriptor, staging, result->recording.start_time, &name));
    result->path = concat(directory->path, "/", name, NULL);
    if (directory->policy == OUTPUT_OVERWRITE && result->recording.samples.count) {
        manifest_remove_files(directory->descriptor);
        unlinkat(directory->descriptor, RECORDING_FILE, 0);
        intervals_remove(directory->descriptor, 0, output->first_sequence - 1, 0);
    }
    return NULL;
}

struct error *incremental_output_finish(const struct incremental_output *output,
                                        struct incremental_output_result *result)
{
    TRY(read_chunks(output, result));
    return output->is_interval ? finish_interval(output, result) : finish_single(*output, result);
}

static void prune_intervals(const struct incremental_output *output, size_t retained_count)
{
    intervals_remove(output->directory->descriptor, 0, output->sequence, retained_count);
    archive_prune_unlinked(output->directory->descriptor);
}

void incremental_output_prune_and_recover(const struct incremental_output *output, size_t retained_count,
                                          const struct analyzer_request *request)
{
    const struct output_directory *directory = output->directory;
    /* An interrupted interval must be pushed before it is pruned. */
    prune_intervals(output, output->push ? SIZE_MAX : retained_count);
    CLEANUP(interval_list_deinit) struct interval_list list = intervals_list(directory->descriptor);
    ARRAY_FOR_EACH (interval, list) {
        if (interval->state != INTERVAL_PARTIAL || interval->sequence >= output->sequence)
            continue;
        CLEANUP(incremental_output_result_deinit) struct incremental_output_result result;
        incremental_output_result_init(&result, request);
        struct incremental_output interrupted = *output;
        interrupted.sequence = interval->sequence;
        interrupted.state = INTERVAL_PARTIAL;
        AUTO_ERROR struct error *error = incremental_output_finish(&interrupted, &result);
        if (result.push_error)
            log_message("%s/%s: %s", directory->path, interval->name, result.push_error->message);
        if (error)
            log_message("%s/%s stays unfinished: %s", directory->path, interval->name, error->message);
        else
            log_message("%s: finished from the checkpoints of an interrupted interval", result.path);
    }
    if (output->push)
        prune_intervals(output, retained_count);
}

struct error *incremental_output_summarize(const struct output_directory *directory,
                                           struct incremental_output_result *result)
{
    struct recording_sum sum = {&result->recording, .stack_limit = MAX_STACK_ROWS};
    TRY(intervals_read(&sum, directory->descriptor, directory->path));
    TRY(analyze_sum(result, directory->path));
    manifest_remove_results(directory->descriptor);
    AUTO_FREE struct profile_files files = profile_results_list_files(&result->profiles);
    ARRAY_FOR_EACH (file, files) {
        if (faccessat(directory->descriptor, (*file)->file_name, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
            (*file)->error_message =
                string_format("%s exists and is left as it is; `export` replaces it", (*file)->file_name);
            free(TAKE((*file)->file_name));
        }
    }
    TRY(output_job_write_results(directory->descriptor, &result->recording, result->request.format, &result->profiles,
                                 NULL));
    result->path = xstrdup(directory->path);
    return NULL;
}
