#include "push/pyroscope.h"

#include <inttypes.h>
#include <limits.h>

#include "export/pprof.h"
#include "recording/event_kind.h"
#include "util/json.h"
#include "util/text/text.h"

#define DIGITS "0123456789"
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS
#define SERVICE_KEY "service_name="
#define HOST_KEY "hostname="

/* A long recording is dated no earlier than this before its end, to leave time for retries. */
#define BACKDATING_LIMIT (600 * SECOND)

enum {
    SAMPLE_LIMIT = 16000,
    /* Locations. The server would truncate a deeper stack at its leaf end. */
    STACK_DEPTH_LIMIT = 1000,
    /* A profile may have 4 MiB, but the rate limiter never lets more than 2 MiB through at once. */
    PART_SIZE = 1 << 20,
    /* Of 30 in a series: the server adds its own, and so do the samples. */
    LABEL_LIMIT = 20,
    KEY_LIMIT = 1024,
    VALUE_LIMIT = 2048,
    TENANT_LIMIT = 150,
};

static bool has_only_characters(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static struct error *check_url(const char *url)
{
    if (strpbrk(url, "@?#"))
        return error_usage("--push takes a URL without a user, a password or a query; credentials go into "
                           "the file of --push-credentials");
    if (!http_is_valid_url(url))
        return error_usage("--push takes a URL such as https://HOST:4040, http://HOST:4040 or s3://BUCKET/PREFIX");
    return NULL;
}

static struct error *check_label(const char *label)
{
    AUTO_FREE char *key = xstrndup(label, strcspn(label, "="));
    const char *value = label + strlen(key) + 1;
    if (!has_only_characters(key, WORD_CHARACTERS) || strchr(DIGITS, *key) || strlen(key) > KEY_LIMIT)
        return error_usage("Pyroscope takes no label named '%s'; use letters, digits after the first, and _", key);
    if (has_prefix(key, "__") || strcmp(key, "pyroscope_spy") == 0 || strcmp(key, "command") == 0 ||
        strcmp(key, "cgroup") == 0)
        return error_usage("with --push, the label name %s is reserved; choose another", key);
    if (has_prefix(label, SERVICE_KEY) && !has_only_characters(value, WORD_CHARACTERS "-./"))
        return error_usage("Pyroscope takes only letters, digits and _-./ in a service_name, not '%s'", value);
    AUTO_FREE char *printable = text_make_printable(value);
    if (!*value || strlen(value) > VALUE_LIMIT || strpbrk(value, ",}") || strcmp(printable, value) != 0)
        return error_usage("label %s: Pyroscope takes a value of 1 to %d bytes of text, without , and }", key,
                           VALUE_LIMIT);
    return NULL;
}

struct error *pyroscope_check(const char *url, const char *tenant, const struct string_list *labels)
{
    TRY(check_url(url));
    if (tenant && (!has_only_characters(tenant, WORD_CHARACTERS "!-.*'()") || strlen(tenant) > TENANT_LIMIT))
        return error_usage("--push-tenant takes up to %d letters, digits and !-_.*'()", TENANT_LIMIT);
    if (labels->count > LABEL_LIMIT)
        return error_usage("with --push there can be at most %d labels", LABEL_LIMIT);
    ARRAY_FOR_EACH (label, *labels)
        TRY(check_label(*label));
    return NULL;
}

static void replace_all_but(char *text, const char *characters)
{
    while (*(text += strspn(text, characters)))
        *text = '_';
}

/* SERVICE{hostname=HOST,KEY=VALUE...}. Without the host, machines would share a series, of which the server
 * shows only one profile for each millisecond. */
char *pyroscope_make_series_name(const struct string_list *labels)
{
    char own_host[HOST_NAME_MAX + 1] = "";
    gethostname(own_host, sizeof(own_host));
    replace_all_but(own_host, WORD_CHARACTERS "-.");
    const char *service = "bpfsampleprof", *host = own_host;
    AUTO_FREE char *others = xstrdup("");
    ARRAY_FOR_EACH (label, *labels) {
        if (has_prefix(*label, SERVICE_KEY))
            service = *label + strlen(SERVICE_KEY);
        else if (has_prefix(*label, HOST_KEY))
            host = *label + strlen(HOST_KEY);
        else
            others = reconcat(others, others, ",", *label, NULL);
    }
    AUTO_FREE char *name = string_format("%s{" HOST_KEY "%s%s}", service, host, others);
    return http_percent_encode(name, "");
}

static char *make_ingest_url(const char *url, const char *query)
{
    static const char endpoint[] = "/ingest";
    int length = strlen(url), endpoint_length = strlen(endpoint);
    while (url[length - 1] == '/')
        length--;
    const char *path = strchr(strchr(url, '/') + 2, '/');
    if (path && path <= url + length - endpoint_length && has_prefix(url + length - endpoint_length, endpoint))
        length -= endpoint_length;
    return string_format("%.*s%s?%s", length, url, endpoint, query);
}

struct destination {
    int spool;
    const char *series_name;
    uint64_t end_time, spool_time;
    uint32_t upload_count;
};

static struct error *add_part(void *context, uint64_t start_time, struct bytes profile)
{
    struct destination *destination = context;
    AUTO_FREE char *query =
        string_format("name=%s&from=%" PRIu64 "&until=%" PRIu64 "&format=pprof&spyName=bpfsampleprof",
                      destination->series_name, start_time / SECOND, destination->end_time / SECOND + 1);
    struct spool_upload upload = {destination->spool_time, destination->upload_count++, query, profile};
    return spool_add(destination->spool, &upload);
}

struct error *pyroscope_spool_recording(const struct recording *recording, const char *series_name, int spool,
                                        uint64_t spool_time)
{
    uint64_t end_time = recording->start_time + recording->duration;
    uint64_t time = recording->duration > BACKDATING_LIMIT ? end_time - BACKDATING_LIMIT : recording->start_time;
    struct destination destination = {spool, series_name, end_time, spool_time, .upload_count = 0};
    for (uint32_t event = 0; event < recording->events.count; event++) {
        if (event_kind_is_auxiliary(recording, event))
            continue;
        /* A hyphen is refused, and a colon would split the id of the profile type. */
        AUTO_FREE char *name = xstrdup(recording_get_event_name(recording, event));
        replace_all_but(name, WORD_CHARACTERS);
        struct pprof_parts parts = {SAMPLE_LIMIT, PART_SIZE, VALUE_LIMIT, STACK_DEPTH_LIMIT,
                                    name,         time,      add_part,    &destination};
        TRY(pprof_write_parts(recording, event, &parts));
    }
    return NULL;
}

/* Many releases respond with 422 to every failure after parsing, including the rate limit and an unavailable ingester.
 * Only `body` distinguishes those from an invalid profile. */
static bool is_transient_failure(const char *body)
{
    return (strstr(body, "pushing IngestInput") || strstr(body, "resource_exhausted")) &&
           !strstr(body, "invalid_argument");
}

/* The server stores an upload's series until it meets one too many, so another try would repeat those. */
static bool has_too_many_series(const struct http_response *response)
{
    return strstr(response->body, "series limit exceeded");
}

static enum upload_class classify_response(const struct http_response *response)
{
    if (has_too_many_series(response))
        return UPLOAD_REJECTED;
    switch (response->status) {
    case 0:
        return response->untrusted ? UPLOAD_MISCONFIGURED : UPLOAD_RETRY;
    case 200 ... 299: /* Pyroscope sends no body, but a sign-in page in front of it does. */
        return response->body[strspn(response->body, " \t\r\n")] == '<' ? UPLOAD_MISCONFIGURED : UPLOAD_ACCEPTED;
    case 400: /* Bad Request */
    case 413: /* Content Too Large */
    case 414: /* URI Too Long */
        return UPLOAD_REJECTED;
    case 422: /* Unprocessable Content */
        return is_transient_failure(response->body) ? UPLOAD_RETRY : UPLOAD_REJECTED;
    case 408: /* Request Timeout */
    case 429: /* Too Many Requests */
    case 499 ... 599:
        return UPLOAD_RETRY;
    default:
        return UPLOAD_MISCONFIGURED;
    }
}

static const char *get_status_hint(long status)
{
    if (status == 401 || status == 403)
        return "; check --push-credentials and --push-tenant";
    if (status / 100 == 2)
        return " with a web page, which is not Pyroscope's response; check the URL and the credentials";
    return status / 100 == 3 ? "; redirects are not followed, so give --push the final URL" : "; check the URL";
}

/* Only Pyroscope's own kind of message is shown: the error page of a proxy may repeat the request's headers.
 */
static char *describe_failure(const struct http_response *response, const char *credentials)
{
    if (!response->status)
        return string_format("%s%s", response->body, response->untrusted ? "; --push-ca names a CA bundle" : "");
    if (classify_response(response) == UPLOAD_MISCONFIGURED)
        return string_format("HTTP status %ld%s", response->status, get_status_hint(response->status));
    AUTO_JSON json_object *body = json_tokener_parse(response->body);
    const char *message = json_get_string(body, "message");
    const char *colon = credentials ? strchr(credentials, ':') : NULL;
    if (credentials && (strstr(message, colon ? colon + 1 : credentials) || strstr(message, "Basic ")))
        message = "";
    return string_format("HTTP status %ld%s%s%s", response->status, *message ? ": " : "", message,
                         has_too_many_series(response) ? "; raise max_global_series_per_tenant" : "");
}

struct pyroscope_client {
    const struct push_options *options;
    const char *credentials;
    struct http_client *http;
};

static struct error *create_client(const struct push_options *options, const struct push_secrets *secrets,
                                   void **created)
{
    bool must_stay_on_host = secrets->credentials && !options->allow_http && !http_is_encrypted(options->url);
    if (must_stay_on_host && !http_is_loopback(options->url))
        return error_create("the credentials for --push would travel unencrypted; use an https URL, or pass "
                            "--push-allow-http on a trusted network");
    struct pyroscope_client *client = *created = xmalloc(sizeof(*client));
    *client = (struct pyroscope_client){options, .credentials = secrets->credentials};
    return http_create(&(struct http_options){secrets->credentials, secrets->ca_bundle, must_stay_on_host},
                       &client->http);
}

static void destroy_client(void *client)
{
    http_destroy(((struct pyroscope_client *)client)->http);
    free(client);
}

static struct upload_result post_profile(void *context, const struct spool_upload *upload)
{
    const struct pyroscope_client *client = context;
    const char *tenant = client->options->tenant;
    AUTO_FREE char *url = make_ingest_url(client->options->url, upload->address);
    AUTO_FREE char *header = concat("X-Scope-OrgID: ", tenant, NULL);
    struct string_list headers = {(const char *[]){header}, .count = tenant != NULL};
    struct http_response response;
    http_send(client->http, &(struct http_request){"POST", url, headers, .content = upload->content}, &response);
    return (struct upload_result){describe_failure(&response, client->credentials), classify_response(&response),
                                  response.status, response.retry_seconds};
}

const struct push_backend pyroscope_backend = {
    .spool_directory = ".outbox",
    .age_limit = 3600 * SECOND, /* The server refuses older profiles. */
    .age_limit_name = "an hour",
    .secret_variables = (const char *const[]){PUSH_CREDENTIALS_VARIABLE, NULL},
    .load_secrets = push_secrets_load,
    .create_client = create_client,
    .destroy_client = destroy_client,
    .send = post_profile,
};
