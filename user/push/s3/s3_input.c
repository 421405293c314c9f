#include "push/s3/s3_input.h"

#include "push/s3/s3_downloader.h"
#include "push/s3/s3_listing.h"
#include "recording/provenance/chunk_set.h"

/* The most that one worker reads, so that it stays well within its limit of CPU time. */
#define BATCH_BYTES (UINT64_C(2) << 30)
#define BATCH_OBJECTS 50000

struct object_batch {
    struct s3_download download;
    struct part_accumulator accumulator;
    pthread_mutex_t mutex; /* For `accumulator`. */
};

/* What a reply has for each object. */
enum object_result {
    OBJECT_FAILED,
    OBJECT_READ,
    OBJECT_HAS_SELECTED_SAMPLES,
};

static struct error *add_object(void *context, struct input_part *part, struct recording_reader reader, bool *is_fatal)
{
    struct object_batch *batch = context;
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    TRY(recording_reader_read_sum(reader, &(struct recording_sum){.recording = &recording}));
    if (recording.start_time != part->head.times.start || recording.end_time != part->head.times.end ||
        !chunk_set_are_equal(&recording.provenance, &part->head.provenance))
        return error_create("it is another recording than its key says");
    pthread_mutex_lock(&batch->mutex);
    struct error *error = part_accumulator_add(&batch->accumulator, part, &recording, NULL);
    pthread_mutex_unlock(&batch->mutex);
    *is_fatal = error;
    return error;
}

static struct error *read_in_worker(struct s3_session *session, void *argument, FILE *output)
{
    struct object_batch *batch = argument;
    TRY(s3_downloader_run(session, &batch->download));
    off_t start = ftello(output);
    ARRAY_FOR_EACH (part, batch->download.parts) {
        enum object_result result = (*part)->has_selected_samples ? OBJECT_HAS_SELECTED_SAMPLES : OBJECT_READ;
        fputc((*part)->state == PART_READ ? result : OBJECT_FAILED, output);
    }
    reply_end_field(output, start);
    part_accumulator_write_reply(&batch->accumulator, output);
    return NULL;
}

static struct error *read_batch(const char *url, struct s3_download download, struct part_accumulator *accumulator)
{
    const struct part_filter *filter = &accumulator->filter;
    struct object_batch batch = {download, .mutex = PTHREAD_MUTEX_INITIALIZER};
    batch.download.context = &batch;
    part_accumulator_init(&batch.accumulator, &(struct part_filter_options){filter->times.range, filter->half_life,
                                                                            .labels = filter->labels.pairs});
    /* Which thread IDs a growing sum drops depends on the order of its parts, so they are limited after the batch. */
    batch.accumulator.adder.limited_row_count = SIZE_MAX / 2;
    batch.accumulator.filter.newest_time = filter->newest_time;
    CLEANUP(reply_deinit) struct reply reply = {0};
    struct error *error = s3_session_run(url, read_in_worker, &batch, &reply);
    part_accumulator_deinit(&batch.accumulator);
    TRY(error);
    struct bytes results = reply_read_bytes(&reply);
    TRY(reply_check(&reply, results.size == download.parts.count));
    for (size_t i = 0; i < results.size; i++) {
        download.parts.items[i]->state = results.data[i] == OBJECT_FAILED ? PART_FAILED : PART_READ;
        download.parts.items[i]->has_selected_samples = results.data[i] == OBJECT_HAS_SELECTED_SAMPLES;
    }
    return error_context(part_accumulator_add_reply(accumulator, &reply) ?: reply_check(&reply, true), url);
}

static struct error *read_objects(const char *url, struct input_part_list parts, struct part_accumulator *accumulator)
{
    for (size_t done_count = 0; done_count < parts.count;) {
        struct input_part_list batch = {.items = parts.items + done_count};
        for (uint64_t size = 0;
             done_count + batch.count < parts.count && batch.count < BATCH_OBJECTS && size < BATCH_BYTES;)
            size = saturating_add(size, batch.items[batch.count++]->size);
        TRY(read_batch(url, (struct s3_download){batch, add_object, NULL, "downloading", done_count, parts.count},
                       accumulator));
        done_count += batch.count;
    }
    return NULL;
}

const struct object_store s3_object_store = {s3_location_is_url, s3_listing_add_parts, read_objects};
