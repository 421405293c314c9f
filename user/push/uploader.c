#include "push/uploader.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "util/clock.h"
#include "util/log.h"
#include "util/process/sandbox.h"
#include "util/termination.h"

#define FIRST_BACKOFF (500 * MILLISECOND)
#define BACKOFF_LIMIT (60 * SECOND)
#define RETRY_AFTER_SECONDS_LIMIT 900

struct uploader {
    const struct push_backend *backend;
    const char *url;
    int spool, control, status, stop;
    struct push_secrets secrets;
    void *client;
    uint64_t backoff;
    uint64_t not_before; /* From the Retry-After header. */
    enum upload_class last_class;
    long last_status;
    bool is_ending, dropped_upload;
};

static void uploader_deinit(struct uploader *uploader)
{
    if (uploader->client)
        uploader->backend->destroy_client(uploader->client);
    push_secrets_deinit(&uploader->secrets);
}

static void send_status(const struct uploader *uploader, enum uploader_status_kind kind, const char *message)
{
    struct uploader_status status = {.kind = kind};
    snprintf(status.message, sizeof(status.message), "%s", message);
    send(uploader->status, &status, sizeof(status), MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* The files are read before the sandbox is entered, so they may be private to root. */
static struct error *init_uploader(struct uploader *uploader, const struct push_options *options, int secrets_store)
{
    TRY(uploader->backend->load_secrets(options, secrets_store, &uploader->secrets));
    int preserved[] = {uploader->spool, uploader->control, uploader->status};
    TRY(sandbox_enter(SANDBOX_UPLOADER, preserved, ARRAY_SIZE(preserved)));
    AUTO_CLOSE int listable = openat(uploader->spool, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (listable < 0)
        return error_system("cannot use %s in the output directory", uploader->backend->spool_directory);
    /* Ctrl-C reaches the entire process group, and the last interval comes after it. */
    termination_ignore();
    signal(SIGPIPE, SIG_IGN);
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, UPLOADER_STOP_SIGNAL);
    if (sigprocmask(SIG_BLOCK, &stop, NULL) || (uploader->stop = signalfd(-1, &stop, 0)) < 0)
        return error_system("cannot prepare the uploader");
    return uploader->backend->create_client(options, &uploader->secrets, &uploader->client);
}

static bool needs_retry(enum upload_class response_class)
{
    return response_class == UPLOAD_RETRY || response_class == UPLOAD_MISCONFIGURED;
}

/* Logs one message for an outage, and another only if the response class or status changes. */
static void log_response(struct uploader *uploader, const struct upload_result *response)
{
    enum upload_class response_class = response->upload_class;
    if (response_class == UPLOAD_REJECTED)
        log_message("%s permanently rejected an upload: %s", uploader->url, response->reason);
    else if (needs_retry(response_class) &&
             (response_class != uploader->last_class || response->status != uploader->last_status))
        log_message("cannot push to %s for now: %s", uploader->url, response->reason);
    else if (!needs_retry(response_class) && needs_retry(uploader->last_class))
        log_message("%s takes uploads again", uploader->url);
    uploader->last_class = response_class;
    uploader->last_status = response->status;
}

static enum upload_class send_upload(struct uploader *uploader, const char *name)
{
    AUTO_FREE struct bytes content = {0};
    struct spool_upload upload;
    AUTO_ERROR struct error *error = spool_read(uploader->spool, name, &content, &upload);
    if (error) {
        log_message("an upload in %s is dropped: %s", uploader->backend->spool_directory, error->message);
        return UPLOAD_REJECTED;
    }
    AUTO_FREE struct upload_result response = uploader->backend->send(uploader->client, &upload);
    uploader->not_before = clock_read_monotonic() + MIN(response.retry_seconds, RETRY_AFTER_SECONDS_LIMIT) * SECOND;
    log_response(uploader, &response);
    return response.upload_class;
}

static bool is_stopped(const struct uploader *uploader)
{
    return poll(&(struct pollfd){.fd = uploader->stop, .events = POLLIN}, 1, 0) > 0;
}

/* Stops at the first upload that needs a retry. `result` becomes the class of its response. */
static struct error *send_pending_uploads(struct uploader *uploader, enum upload_class *result)
{
    CLEANUP(file_names_deinit) struct file_names names = spool_list(uploader->spool);
    ARRAY_FOR_EACH (name, names) {
        *result = is_stopped(uploader) ? UPLOAD_RETRY : send_upload(uploader, *name);
        if (needs_retry(*result))
            return NULL;
        if (*result == UPLOAD_REJECTED && !uploader->dropped_upload) {
            send_status(uploader, UPLOADER_DROPPED_UPLOAD, "");
            uploader->dropped_upload = true;
        }
        uploader->backoff = FIRST_BACKOFF;
        /* Continuing would send the upload again in every iteration. */
        if (unlinkat(uploader->spool, *name, 0) && errno != ENOENT)
            return error_system("cannot remove %s/%s", uploader->backend->spool_directory, *name);
    }
    *result = UPLOAD_ACCEPTED;
    return NULL;
}

/* `timeout` is in milliseconds; -1 waits indefinitely. */
static void wait_for_wakeup(struct uploader *uploader, int timeout)
{
    struct pollfd request = {.fd = uploader->is_ending ? uploader->stop : uploader->control, .events = POLLIN};
    if (poll(&request, 1, timeout) > 0 && !uploader->is_ending)
        uploader->is_ending = read(uploader->control, &(char){0}, 1) <= 0;
}

/* The end of the run shortens the delay, but never below Retry-After.
 * Returns false if the run will not wait that long. */
static bool back_off(struct uploader *uploader)
{
    uint64_t until = clock_read_monotonic() + add_jitter(uploader->backoff);
    uploader->backoff = MIN(2 * uploader->backoff, BACKOFF_LIMIT);
    for (uint64_t now; (now = clock_read_monotonic()) < MAX(until, uploader->not_before);) {
        bool was_ending = uploader->is_ending;
        if (is_stopped(uploader) ||
            (was_ending && uploader->not_before > now + UPLOADER_IDLE_TIMEOUT_MILLISECONDS * MILLISECOND))
            return false;
        wait_for_wakeup(uploader, (MAX(until, uploader->not_before) - now) / MILLISECOND + 1);
        if (uploader->is_ending && !was_ending) {
            until = 0;
            uploader->backoff = FIRST_BACKOFF;
        }
    }
    return true;
}

static struct error *run_upload_loop(struct uploader *uploader)
{
    for (;;) {
        enum upload_class result;
        TRY(send_pending_uploads(uploader, &result));
        if (uploader->is_ending && result != UPLOAD_RETRY)
            return NULL;
        if (result == UPLOAD_ACCEPTED)
            wait_for_wakeup(uploader, -1);
        else if (!back_off(uploader))
            return NULL;
    }
}

int uploader_main(const struct uploader_target *target, const struct uploader_descriptors *descriptors)
{
    CLEANUP(uploader_deinit)
    struct uploader uploader = {target->backend,      target->url,         descriptors->spool,
                                descriptors->control, descriptors->status, .backoff = FIRST_BACKOFF};
    AUTO_ERROR struct error *error = init_uploader(&uploader, &target->options, descriptors->secrets);
    if (error) {
        send_status(&uploader, UPLOADER_START_FAILED, error->message);
        return EXIT_FAILURE;
    }
    send_status(&uploader, UPLOADER_READY, "");
    error = run_upload_loop(&uploader);
    if (error)
        log_message("%s", error->message);
    return error ? UPLOADER_EXIT_FATAL : EXIT_SUCCESS;
}
