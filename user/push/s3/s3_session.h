/* What a sandboxed process needs to use one s3:// URL. */
#pragma once

#include "push/s3/s3_client.h"
#include "util/process/reply.h"

/* Self-referential. */
struct s3_session {
    const char *url;
    struct s3_location location;
    struct aws_config config;
    struct s3_client client;
};

/* Borrows `url`. Deinitialize `session` even after a failure. */
struct error *s3_session_init(struct s3_session *session, const char *url);
void s3_session_deinit(struct s3_session *session);

/* The URL of the object with `key`. The caller frees it. */
char *s3_session_make_object_url(const struct s3_session *session, const char *key);
/* The key in such a URL. */
const char *s3_session_get_key(const struct s3_session *session, const char *object_url);

typedef struct error *s3_session_job(struct s3_session *session, void *argument, FILE *output);

/* Runs `job` in a worker that may use the network, and fills a zeroed `reply` with its output. */
struct error *s3_session_run(const char *url, s3_session_job *job, void *argument, struct reply *reply);
