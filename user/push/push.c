#include "push/push.h"

#include "push/pyroscope.h"
#include "push/s3/s3_backend.h"
#include "push/s3/s3_location.h"
#include "push/uploader_process.h"
#include "util/log.h"

enum {
    QUEUE_PYROSCOPE,
    QUEUE_S3,
    QUEUE_COUNT,
};

/* The spool directory and the uploader of one server. */
struct push_queue {
    const struct push_backend *backend;
    const char *url; /* NULL if the queue is not used. */
    int spool;
    struct spool_clock clock;
    struct uploader_process uploader; /* Initialized if `spool` is open. */
};

struct push {
    const struct output_directory *directory;
    char *series_name;
    struct push_queue queues[QUEUE_COUNT];
};

#define FOR_EACH_OPEN_QUEUE(queue, push)                                                                               \
    for (struct push_queue * (queue) = (push)->queues; (queue) < (push)->queues + QUEUE_COUNT; (queue)++)              \
        if ((queue)->spool >= 0)

void push_set_url(struct push_options *options, const char *url)
{
    *(s3_location_is_url(url) ? &options->s3_url : &options->url) = url;
}

struct error *push_check_options(const struct push_options *options, const struct string_list *labels)
{
    if (options->s3_url)
        TRY(s3_location_check(options->s3_url));
    if (options->url)
        return pyroscope_check(options->url, options->tenant, labels);
    if (options->tenant || options->credentials_file || options->ca_file || options->allow_http)
        return error_usage("--push-tenant, --push-credentials, --push-ca and --push-allow-http need --push with the "
                           "URL of Pyroscope");
    return NULL;
}

static struct error *open_queue(struct push_queue *queue, const struct push_options *options,
                                const struct output_directory *directory)
{
    queue->spool = output_directory_open_subdirectory(directory->descriptor, queue->backend->spool_directory);
    if (queue->spool < 0)
        return error_system("cannot create %s/%s", directory->path, queue->backend->spool_directory);
    queue->clock = spool_clock_resume(queue->spool);
    size_t leftover_count = spool_count(queue->spool);
    TRY(uploader_process_init(&queue->uploader, &(struct uploader_target){queue->backend, queue->url, *options},
                              queue->spool));
    if (leftover_count)
        log_message("uploads that an earlier run left, which go to %s too: %zu", queue->url, leftover_count);
    return NULL;
}

/* Overwrites the values, since /proc/PID/environ still shows them after unsetenv(). */
static void wipe_variables(const char *const *names)
{
    for (; *names; names++) {
        char *value = getenv(*names);
        if (value)
            explicit_bzero(value, strlen(value));
        unsetenv(*names);
    }
}

struct error *push_create(const struct push_options *options, const struct string_list *labels, bool has_command,
                          const struct output_directory *directory, struct push **created)
{
    struct push initial = {directory, .queues = {
                                          [QUEUE_PYROSCOPE] = {&pyroscope_backend, options->url, .spool = -1},
                                          [QUEUE_S3] = {&s3_backend, options->s3_url, .spool = -1},
                                      }};
    struct error *error = NULL;
    for (struct push_queue *queue = initial.queues; queue < initial.queues + QUEUE_COUNT; queue++) {
        if (queue->url && !error)
            error = open_queue(queue, options, directory);
        if (!(has_command && queue->backend->shares_variables))
            wipe_variables(queue->backend->secret_variables);
    }
    if (options->url || options->s3_url) {
        initial.series_name = pyroscope_make_series_name(labels);
        *created = xmemdup(&initial, sizeof(initial), sizeof(initial));
    }
    return error;
}

void push_destroy(struct push *push)
{
    if (!push)
        return;
    FOR_EACH_OPEN_QUEUE (queue, push) {
        uploader_process_deinit(&queue->uploader);
        descriptor_release(&queue->spool);
        unlinkat(push->directory->descriptor, queue->backend->spool_directory, AT_REMOVEDIR);
    }
    free(push->series_name);
    free(push);
}

/* Takes `error`, the result of spooling at `spool_time`. */
static struct error *finish_spooling(const struct push_queue *queue, uint64_t spool_time, struct error *error)
{
    size_t expired = spool_expire(queue->spool, spool_time, queue->backend->age_limit / MILLISECOND);
    uploader_process_notify(&queue->uploader);
    TRY(error_context(error, "cannot push"));
    return expired
               ? error_create("uploads dropped, as they are over %s old: %zu", queue->backend->age_limit_name, expired)
               : NULL;
}

struct error *push_add_profile(void *context, const struct recording *recording)
{
    const struct push *push = context;
    const struct push_queue *queue = &push->queues[QUEUE_PYROSCOPE];
    uint64_t spool_time = spool_clock_read(&queue->clock, queue->spool);
    return finish_spooling(queue, spool_time,
                           pyroscope_spool_recording(recording, push->series_name, queue->spool, spool_time));
}

struct error *push_add_object(void *context, const struct recording_excerpt *excerpt)
{
    const struct push *push = context;
    const struct push_queue *queue = &push->queues[QUEUE_S3];
    uint64_t spool_time = spool_clock_read(&queue->clock, queue->spool);
    return finish_spooling(queue, spool_time, s3_spool_recording(excerpt, queue->spool, spool_time));
}

void push_supervise(void *context)
{
    struct push *push = context;
    if (!push)
        return;
    FOR_EACH_OPEN_QUEUE (queue, push)
        uploader_process_supervise(&queue->uploader);
}

static struct error *finish_queue(struct push_queue *queue, const char *path, int interruption)
{
    uploader_process_finish(&queue->uploader, interruption);
    size_t pending_count = spool_count(queue->spool);
    if (pending_count)
        return error_create("uploads not sent: %zu; within %s, the same command with --append -o %s sends them to %s",
                            pending_count, queue->backend->age_limit_name, path, queue->url);
    if (queue->uploader.dropped_upload)
        return error_create("not every upload was accepted; the local output is complete");
    return NULL;
}

struct error *push_finish(struct push *push, int interruption)
{
    struct error *first_error = NULL;
    FOR_EACH_OPEN_QUEUE (queue, push) {
        struct error *error = finish_queue(queue, push->directory->path, interruption);
        if (error && first_error)
            log_message("%s", error->message);
        error_keep_first(&first_error, error);
    }
    return first_error;
}
