#include "pipeline/record_writer.h"

#include "record/files/file_index.h"
#include "recording/labels.h"
#include "recording/merge.h"
#include "store/intervals.h"
#include "store/manifest.h"
#include "util/log.h"

void record_writer_output_drop_chunks(struct record_writer_output *output, size_t count)
{
    for (size_t i = 0; i < output->chunks.count; i++) {
        if (i < count)
            aggregator_chunk_deinit(&output->chunks.items[i]);
        else
            output->chunks.items[i - count] = output->chunks.items[i];
    }
    output->chunks.count -= count;
    output->written_count += count;
}

void record_writer_output_deinit(struct record_writer_output *output)
{
    record_writer_output_drop_chunks(output, output->chunks.count);
    free(output->chunks.items);
    *output = (struct record_writer_output){0};
}

struct error *record_writer_create_no_samples_error(void)
{
    return error_create("no samples: the target did not run, or not for long enough; record for longer or at "
                        "a higher --frequency");
}

/* The writer's request, extended by the session's file cache. Self-referential. */
struct session_request {
    struct file_index index;
    struct archive_source source;
    struct analyzer_request request;
};

static void session_request_init(struct session_request *session, const struct record_writer *writer)
{
    file_index_init(&session->index, writer->files);
    session->source = (struct archive_source){file_index_open, file_index_pin_unreachable, &session->index};
    session->request = *writer->request;
    session->request.locator.source = &session->source;
    session->request.relay = writer->relay;
}

static void session_request_deinit(struct session_request *session)
{
    file_index_deinit(&session->index);
}

static void apply_labels(struct recording *recording, const struct string_list *labels)
{
    ARRAY_FOR_EACH (label, *labels) {
        AUTO_FREE char *key = xstrndup(*label, strcspn(*label, "="));
        labels_add(recording, key, *label + strlen(key) + 1);
    }
    labels_apply(recording);
}

struct error *record_writer_store_chunks(const struct record_writer *writer, const struct record_writer_output *output,
                                         bool is_checkpoint)
{
    CLEANUP(session_request_deinit) struct session_request session;
    session_request_init(&session, writer);
    CLEANUP(recording_deinit) struct recording binaries;
    recording_init(&binaries);
    for (uint32_t i = 0; i < output->chunks.count; i++) {
        CLEANUP(recording_deinit) struct recording recording;
        recording_init(&recording);
        recording_builder_build(&output->chunks.items[i], writer->files, &recording);
        apply_labels(&recording, &writer->config->labels);
        uint64_t number = output->chunks.items[i].number;
        provenance_assign(&recording, writer->run_id, number, number + 1);
        if (is_checkpoint)
            error_destroy(analyzer_symbolize(&recording, &(struct binary_locator){.source = &session.source},
                                             ANALYZER_SCOPE_JIT, NULL));
        TRY(incremental_output_add_chunk(&output->target, output->written_count + i, &recording));
        for (uint32_t binary = 0; binary < recording.binaries.count; binary++)
            recording_copy_binary(&binaries, &recording, binary);
    }
    /* incremental_output_finish() retries this, and logs a failure. */
    if (is_checkpoint)
        error_destroy(incremental_output_archive(&output->target, &binaries, &session.source));
    return NULL;
}

/* Pushes only the samples of this run, and with complete stacks. */
static struct error *push_samples(const struct record_writer *writer, struct incremental_output_result *result)
{
    uint32_t first_chunk = writer->directory->previous_chunk_count;
    if (!first_chunk && !result->is_truncated)
        return writer->callbacks.push(writer->callbacks.context, &result->recording);
    struct recording symbols = incremental_output_view_symbols(&result->recording);
    AUTO_ERROR struct error *push_error = NULL;
    while (result->chunks.next_chunk < result->chunks.chunk_count) {
        CLEANUP(recording_deinit) struct recording chunk;
        recording_init(&chunk);
        TRY(recording_reader_read_chunk(&result->chunks, &chunk));
        if (result->chunks.next_chunk <= first_chunk)
            continue;
        recording_merge(&chunk, &symbols, NULL);
        error_keep_first(&push_error, writer->callbacks.push(writer->callbacks.context, &chunk));
    }
    return TAKE(push_error);
}

struct error *record_writer_finish_single(const struct record_writer *writer, const struct record_writer_output *output)
{
    const struct output_directory *directory = writer->directory;
    AUTO_ERROR struct error *store_error =
        error_context(record_writer_store_chunks(writer, output, false), directory->path);
    /* Stored checkpoints still get profiles, but must not replace a complete recording. */
    if (store_error && (!output->written_count || output->target.sequence))
        return TAKE(store_error);
    if (store_error)
        log_message("the samples since the last checkpoint are lost: %s", store_error->message);
    CLEANUP(session_request_deinit) struct session_request session;
    session_request_init(&session, writer);
    CLEANUP(incremental_output_result_deinit) struct incremental_output_result result;
    incremental_output_result_init(&result, &session.request);
    TRY(error_context(incremental_output_finish(&output->target, &result), directory->path));
    writer->callbacks.print_summary(result.path, &result.recording, &result.profiles);
    if (!output->has_samples)
        return record_writer_create_no_samples_error();
    if (writer->callbacks.push)
        TRY(push_samples(writer, &result));
    TRY(TAKE(result.push_error));
    TRY(TAKE(store_error));
    return analyzer_check_globs(&result.recording, &writer->request->binaries, &result.profiles);
}

static void print_run_summary(const struct record_writer *writer, const struct incremental_output_result *last)
{
    const struct output_directory *directory = writer->directory;
    CLEANUP(interval_list_deinit) struct interval_list intervals = intervals_list(directory->descriptor);
    /* The results of an earlier run describe intervals that may have been pruned since. */
    if (intervals.count == 1) {
        manifest_remove_results(directory->descriptor);
        writer->callbacks.print_summary(last->path, &last->recording, &last->profiles);
        return;
    }
    writer->callbacks.print_summary(last->path, &last->recording, NULL);
    CLEANUP(incremental_output_result_deinit) struct incremental_output_result sum;
    incremental_output_result_init(&sum, &last->request);
    AUTO_ERROR struct error *error = incremental_output_summarize(directory, &sum);
    if (error)
        log_message("%s: cannot write the profiles of all intervals: %s", directory->path, error->message);
    else
        writer->callbacks.print_summary(sum.path, &sum.recording, &sum.profiles);
}

unsigned record_writer_finish_interval(const struct record_writer *writer, const struct record_writer_output *output,
                                       bool is_last)
{
    const struct output_directory *directory = writer->directory;
    size_t retained_count = writer->config->retained_interval_count ?: SIZE_MAX;
    AUTO_ERROR struct error *store_error = record_writer_store_chunks(writer, output, false);
    if (store_error)
        log_message("%s: %s is lost: %s", directory->path,
                    output->written_count ? "the end of an interval" : "an interval", store_error->message);
    if (store_error && !output->written_count) {
        intervals_remove(directory->descriptor, 0, output->target.sequence, SIZE_MAX);
        return INTERVAL_RESULT_FAILED;
    }
    CLEANUP(session_request_deinit) struct session_request session;
    session_request_init(&session, writer);
    CLEANUP(incremental_output_result_deinit) struct incremental_output_result result;
    incremental_output_result_init(&result, &session.request);
    AUTO_ERROR struct error *error = incremental_output_finish(&output->target, &result);
    if (error) {
        log_message("%s: an interval has its samples but is not finished, which the next one retries: %s",
                    directory->path, error->message);
        return INTERVAL_RESULT_FAILED;
    }
    /* Under OUTPUT_OVERWRITE, the old output remains until there are new samples. */
    bool preserves_old_output = directory->policy == OUTPUT_OVERWRITE && !output->has_samples;
    if (preserves_old_output)
        intervals_remove(directory->descriptor, output->target.first_sequence, output->target.sequence, retained_count);
    else
        incremental_output_prune_and_recover(&output->target, retained_count, writer->request);
    AUTO_ERROR struct error *push_error = writer->callbacks.push ? push_samples(writer, &result) : NULL;
    error_keep_first(&push_error, TAKE(result.push_error));
    if (is_last && !preserves_old_output)
        print_run_summary(writer, &result);
    else
        writer->callbacks.print_summary(result.path, &result.recording, NULL);
    if (push_error)
        log_message("%s", push_error->message);
    error = analyzer_check_globs(&result.recording, &writer->request->binaries, &result.profiles);
    return (output->has_samples ? INTERVAL_RESULT_SAMPLED : 0) | (error ? 0 : INTERVAL_RESULT_SELECTED) |
           (store_error ? INTERVAL_RESULT_FAILED : 0) | (push_error ? INTERVAL_RESULT_NOT_PUSHED : 0);
}
