#include "push/s3/s3_downloader.h"

#include <inttypes.h>
#include <malloc.h>
#include <semaphore.h>
#include <sys/param.h>

#include "util/log.h"
#include "util/process/worker_pool.h"

enum {
    THREAD_LIMIT = 16,
    CONSUMER_LIMIT = 4,            /* More would only wait for their turn to add to the sum. */
    IN_FLIGHT_BYTES = 64 << 20,    /* Fewer threads download larger objects. */
    MIN_EXPANDED_LIMIT = 32 << 20, /* An object may decompress to this, or to EXPANSION_LIMIT times its size. */
    EXPANSION_LIMIT = 100,         /* Recordings expand a few times. */
};

struct downloader {
    const struct s3_session *session;
    const struct s3_download *download;
    sem_t consumers;
    pthread_mutex_t mutex; /* For the members below, and for the log. */
    size_t next_index, done_count;
    uint64_t done_bytes;
    struct error *error;
};

struct download_thread {
    struct downloader *downloader;
    struct s3_client client;
    pthread_t thread;
};

static struct error *open_object(struct bytes content, struct recording_reader *reader)
{
    TRY(recording_reader_init_in_memory(reader, content));
    uint64_t expanded_size, limit = MAX(MIN_EXPANDED_LIMIT, (uint64_t)EXPANSION_LIMIT * content.size);
    TRY(recording_reader_measure_bodies(*reader, &expanded_size));
    if (expanded_size > limit)
        return error_create("its %zu bytes would decompress to %" PRIu64 ", and the limit is %" PRIu64, content.size,
                            expanded_size, limit);
    return NULL;
}

static struct error *process_object(struct download_thread *thread, struct input_part *part, bool *is_fatal)
{
    struct downloader *downloader = thread->downloader;
    if (part->size > S3_OBJECT_SIZE_LIMIT)
        return error_create("it has %" PRIu64 " bytes, and the limit is 1 GiB", part->size);
    AUTO_FREE struct bytes content = {0};
    const char *key = s3_session_get_key(downloader->session, part->name);
    AUTO_FREE struct upload_result result = s3_client_send_with_retries(
        &thread->client, &(struct s3_request){key, .download = &content, .download_limit = part->size});
    if (result.upload_class == UPLOAD_REJECTED)
        return error_create("%s", result.reason);
    if (result.upload_class != UPLOAD_ACCEPTED) {
        *is_fatal = true;
        return error_create("cannot download %s: %s", key, result.reason);
    }
    struct recording_reader reader;
    TRY(open_object(content, &reader));
    TEMP_FAILURE_RETRY(sem_wait(&downloader->consumers));
    struct error *error = downloader->download->consume(downloader->download->context, part, reader, is_fatal);
    sem_post(&downloader->consumers);
    return error;
}

static void *run_thread(void *argument)
{
    struct download_thread *thread = argument;
    struct downloader *downloader = thread->downloader;
    const struct s3_download *download = downloader->download;
    pthread_mutex_lock(&downloader->mutex);
    while (!downloader->error && downloader->next_index < download->parts.count) {
        struct input_part *part = download->parts.items[downloader->next_index++];
        pthread_mutex_unlock(&downloader->mutex);
        bool is_fatal = false;
        struct error *error = process_object(thread, part, &is_fatal);
        pthread_mutex_lock(&downloader->mutex);
        error_keep_first(&downloader->error, error && !is_fatal ? input_part_handle_failure(part, error) : error);
        downloader->done_bytes += part->size;
        log_progress(NULL, "%s: %zu of %zu objects, %" PRIu64 " MB", download->activity,
                     download->done_count + ++downloader->done_count, download->total_count,
                     downloader->done_bytes / 1000000);
    }
    pthread_mutex_unlock(&downloader->mutex);
    return NULL;
}

static size_t choose_thread_count(struct input_part_list parts)
{
    uint64_t max_size = 1;
    ARRAY_FOR_EACH (part, parts)
        if ((*part)->size <= S3_OBJECT_SIZE_LIMIT)
            max_size = MAX(max_size, (*part)->size);
    return MAX(1, MIN(MIN(parts.count, THREAD_LIMIT), IN_FLIGHT_BYTES / max_size));
}

struct error *s3_downloader_run(struct s3_session *session, const struct s3_download *download)
{
    struct downloader downloader = {session, download, .mutex = PTHREAD_MUTEX_INITIALIZER};
    size_t consumer_count = MIN(worker_pool_get_limit(), CONSUMER_LIMIT);
    sem_init(&downloader.consumers, 0, consumer_count);
#ifdef M_ARENA_MAX
    /* Otherwise each thread's arena would keep the memory of a decoded recording. */
    mallopt(M_ARENA_MAX, 1);
#endif
    /* libcurl's initialization is not thread-safe in every release, so all clients are created first. */
    struct download_thread threads[THREAD_LIMIT] = {{.downloader = &downloader}};
    size_t count = choose_thread_count(download->parts), started_count = 1;
    for (size_t i = 0; i < count; i++) {
        threads[i].downloader = &downloader;
        error_keep_first(&downloader.error, s3_client_init(&threads[i].client, &session->config, &session->location));
    }
    while (started_count < count &&
           pthread_create(&threads[started_count].thread, NULL, run_thread, &threads[started_count]) == 0)
        started_count++;
    run_thread(&threads[0]);
    for (size_t i = 0; i < count; i++) {
        if (i && i < started_count)
            pthread_join(threads[i].thread, NULL);
        s3_client_deinit(&threads[i].client);
    }
    sem_destroy(&downloader.consumers);
    return downloader.error;
}
