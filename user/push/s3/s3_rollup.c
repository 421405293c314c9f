#include "push/s3/s3_rollup.h"

#include "push/s3/s3_session.h"
#include "recording/storage.h"
#include "util/log.h"

static struct error *upload_in_worker(struct s3_session *session, void *sum, FILE *output)
{
    (void)output;
    AUTO_FREE struct bytes content = {0};
    TRY(recording_serialize(&(struct recording_excerpt){.last_chunk = sum}, &content));
    AUTO_FREE char *key = NULL;
    TRY(s3_key_make(content, true, &key));
    AUTO_FREE struct upload_result result =
        s3_client_send_with_retries(&session->client, &(struct s3_request){key, .content = content});
    if (result.upload_class != UPLOAD_ACCEPTED)
        return error_create("cannot upload the roll-up: %s", result.reason);
    AUTO_FREE char *url = s3_session_make_object_url(session, key);
    log_line("%s: a roll-up of %zu bytes", url, content.size);
    return NULL;
}

struct error *s3_rollup_write(const char *url, const struct recording *sum)
{
    CLEANUP(reply_deinit) struct reply reply = {0};
    return s3_session_run(url, upload_in_worker, (void *)sum, &reply);
}
