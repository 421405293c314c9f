/* What differs between the kinds of server that --push sends to. */
#pragma once

#include <sys/random.h>

#include "push/http.h"
#include "push/secrets.h"
#include "push/spool.h"

enum upload_class {
    UPLOAD_ACCEPTED,
    UPLOAD_REJECTED, /* This request will never succeed. */
    UPLOAD_RETRY,
    UPLOAD_MISCONFIGURED, /* No request will succeed until an address, a certificate or a password changes. */
};

/* `AUTO_FREE struct upload_result` frees it. */
struct upload_result {
    char *reason; /* Why the request was not accepted. It has no secret. */
    enum upload_class upload_class;
    long status;            /* As in struct http_response. */
    uint64_t retry_seconds; /* The same. */
};

struct push_backend {
    const char *spool_directory; /* In the output directory. */
    uint64_t age_limit;          /* An upload is dropped after this many nanoseconds of spool time. */
    const char *age_limit_name;
    const char *const *secret_variables; /* Ends with NULL. They are wiped from the main process's environment. */
    bool shares_variables;               /* They are not wiped if there is a COMMAND, which may need them too. */

    /* The uploader calls these. Only the first runs with privileges. `store` is as in push_secrets_load(). */
    struct error *(*load_secrets)(const struct push_options *options, int store, struct push_secrets *secrets);
    /* The client borrows the arguments. If `client` is set, destroy it even after a failure. */
    struct error *(*create_client)(const struct push_options *options, const struct push_secrets *secrets,
                                   void **client);
    void (*destroy_client)(void *client);
    struct upload_result (*send)(void *client, const struct spool_upload *upload);
};

/* A random delay from half of `backoff` to all of it, which keeps a fleet from retrying in lockstep. */
static inline uint64_t add_jitter(uint64_t backoff)
{
    uint64_t half = backoff / 2, random = 0;
    (void)!getrandom(&random, sizeof(random), GRND_NONBLOCK);
    return half + random % (half + 1);
}
