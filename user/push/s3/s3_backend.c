#include "push/s3/s3_backend.h"

#include "push/s3/s3_session.h"

struct error *s3_spool_recording(const struct recording_excerpt *excerpt, int spool, uint64_t spool_time)
{
    AUTO_FREE struct bytes content = {0};
    TRY(recording_serialize(excerpt, &content));
    AUTO_FREE char *key = NULL;
    TRY(s3_key_make(content, false, &key));
    return spool_add(spool, &(struct spool_upload){spool_time, 0, key, content});
}

static struct error *load_secrets(const struct push_options *options, int store, struct push_secrets *secrets)
{
    (void)options, (void)secrets;
    return push_secrets_restore_variables(store, s3_backend.secret_variables);
}

static struct error *create_session(const struct push_options *options, const struct push_secrets *secrets,
                                    void **session)
{
    (void)secrets;
    *session = xmalloc(sizeof(struct s3_session));
    return s3_session_init(*session, options->s3_url);
}

static void destroy_session(void *session)
{
    s3_session_deinit(session);
    free(session);
}

/* Another program may have renewed the credentials in their file. */
static void reload_credentials(struct aws_config *config)
{
    CLEANUP(aws_config_deinit) struct aws_config current;
    AUTO_ERROR struct error *error = aws_config_init(&current);
    if (error)
        return;
    struct aws_credentials previous = config->credentials;
    config->credentials = current.credentials;
    current.credentials = previous;
}

static struct upload_result put_object(void *client, const struct spool_upload *upload)
{
    struct s3_session *session = client;
    reload_credentials(&session->config);
    return s3_client_send(&session->client, &(struct s3_request){upload->address, .content = upload->content});
}

const struct push_backend s3_backend = {
    .spool_directory = ".outbox-s3",
    .age_limit = SECOND * 7 * 86400,
    .age_limit_name = "a week",
    .secret_variables = (const char *const[]){AWS_SECRET_KEY_VARIABLE, AWS_SESSION_TOKEN_VARIABLE, NULL},
    .shares_variables = true,
    .load_secrets = load_secrets,
    .create_client = create_session,
    .destroy_client = destroy_session,
    .send = put_object,
};
