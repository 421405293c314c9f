#include "push/s3/s3_session.h"

#include <signal.h>

#include "push/s3/s3_libraries.h"

struct session_call {
    const char *url;
    s3_session_job *job;
    void *argument;
};

struct error *s3_session_init(struct s3_session *session, const char *url)
{
    *session = (struct s3_session){.url = url};
    TRY(s3_libraries_check());
    TRY(s3_location_init(&session->location, url));
    TRY(aws_config_init(&session->config));
    return s3_client_init(&session->client, &session->config, &session->location);
}

void s3_session_deinit(struct s3_session *session)
{
    s3_client_deinit(&session->client);
    aws_config_deinit(&session->config);
    s3_location_deinit(&session->location);
}

char *s3_session_make_object_url(const struct s3_session *session, const char *key)
{
    return concat(S3_SCHEME, session->location.bucket, "/", session->location.prefix, key, NULL);
}

const char *s3_session_get_key(const struct s3_session *session, const char *object_url)
{
    return object_url + strlen(S3_SCHEME "/") + strlen(session->location.bucket) + strlen(session->location.prefix);
}

static struct error *run_in_worker(void *argument, FILE *output)
{
    const struct session_call *call = argument;
    signal(SIGPIPE, SIG_IGN);
    CLEANUP(s3_session_deinit) struct s3_session session;
    TRY(s3_session_init(&session, call->url));
    return call->job(&session, call->argument, output);
}

struct error *s3_session_run(const char *url, s3_session_job *job, void *argument, struct reply *reply)
{
    TRY(s3_location_check(url));
    struct session_call call = {url, job, argument};
    struct worker_job worker = {run_in_worker, &call, .descriptor = -1, .sandbox = SANDBOX_CLIENT, .may_block = true};
    return error_context(reply_run_job(reply, &worker), url);
}
