#include "push/s3/s3_client.h"

#include <sys/param.h>

#include "push/s3/s3_response.h"
#include "push/s3/s3_signature.h"

#define FIRST_BACKOFF (100 * MILLISECOND)
#define BACKOFF_LIMIT (20 * SECOND)

enum {
    CORRECTION_LIMIT = 2, /* One for the region, and one for the time. */
    HOST_LABEL_LIMIT = 63,
};

struct error *s3_client_init(struct s3_client *client, const struct aws_config *config,
                             const struct s3_location *location)
{
    *client = (struct s3_client){config, location, .region = xstrdup(config->region)};
    return http_create(&(struct http_options){.ca_bundle = config->ca_bundle}, &client->http);
}

void s3_client_deinit(struct s3_client *client)
{
    http_destroy(client->http);
    free(client->region);
}

/* A dot in the bucket's name would not match the server's wildcard certificate. */
static bool uses_virtual_host(const struct s3_client *client)
{
    const char *bucket = client->location->bucket, *style = client->config->addressing_style;
    size_t length = strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return !bucket[length] && length <= HOST_LABEL_LIMIT &&
           (strcmp(style, "virtual") == 0 || (!client->config->endpoint && strcmp(style, "path") != 0));
}

struct s3_address s3_client_make_address(const struct s3_client *client, const char *key)
{
    const char *region = client->region, *bucket = client->location->bucket;
    AUTO_FREE char *regional =
        concat("https://s3.", region, ".amazonaws.com", strncmp(region, "cn-", 3) ? "" : ".cn", NULL);
    const char *endpoint = client->config->endpoint ?: regional;
    const char *authority = strchr(endpoint, '/') + 2, *base_path = strchrnul(authority, '/');
    AUTO_FREE char *host = xstrndup(authority, base_path - authority);
    AUTO_FREE char *full_key = key ? concat("/", client->location->prefix, key, NULL) : xstrdup("");
    AUTO_FREE char *key_path = http_percent_encode(full_key, "/");
    const char *scheme = http_is_encrypted(endpoint) ? "https://" : "http://";
    if (uses_virtual_host(client))
        return (struct s3_address){scheme, concat(bucket, ".", host, NULL),
                                   concat(base_path, key ? key_path : "/", NULL)};
    return (struct s3_address){scheme, TAKE(host), concat(base_path, "/", bucket, key_path, NULL)};
}

void s3_address_deinit(struct s3_address *address)
{
    free(address->host);
    free(address->path);
}

static int64_t read_clock_seconds(void)
{
    return (int64_t)(clock_read(CLOCK_REALTIME) / SECOND);
}

static void send_once(const struct s3_client *client, const struct s3_request *request, struct http_response *response)
{
    CLEANUP(s3_address_deinit) struct s3_address address = s3_client_make_address(client, request->key);
    struct s3_signed_request signed_request = {.method = request->download ? "GET" : "PUT",
                                               .host = address.host,
                                               .path = address.path,
                                               .query = request->query ?: "",
                                               .content = request->content,
                                               .region = client->region,
                                               .time = read_clock_seconds() + client->clock_offset};
    CLEANUP(file_names_deinit)
    struct file_names headers = s3_signature_make_headers(&signed_request, &client->config->credentials);
    AUTO_FREE char *url =
        concat(address.scheme, address.host, address.path, request->query ? "?" : "", signed_request.query, NULL);
    struct http_request http = {.method = signed_request.method,
                                .url = url,
                                .headers = {(const char **)headers.items, .count = headers.count},
                                .content = request->content,
                                .download = request->download,
                                .download_limit = request->download_limit,
                                .captured_header = "x-amz-bucket-region"};
    http_send(client->http, &http, response);
}

/* As the AWS command line does, a redirect changes only the region, and never sends the request to a host that the
 * response names. Returns whether anything was corrected. */
static bool correct_client(struct s3_client *client, const struct http_response *response,
                           const struct s3_failure *failure)
{
    if (strcmp(failure->code, "RequestTimeTooSkewed") == 0 && response->date > 0) {
        client->clock_offset = response->date - read_clock_seconds();
        return true;
    }
    if (!*failure->region || strcmp(failure->region, client->region) == 0 ||
        (response->status / 100 != 3 && response->status != 400))
        return false;
    free(client->region);
    client->region = xstrdup(failure->region);
    return true;
}

struct upload_result s3_client_send(struct s3_client *client, const struct s3_request *request)
{
    for (unsigned correction_count = 0;; correction_count++) {
        struct http_response response;
        send_once(client, request, &response);
        struct s3_failure failure = s3_response_parse_failure(&response);
        if (correction_count == CORRECTION_LIMIT || !correct_client(client, &response, &failure))
            return (struct upload_result){s3_response_describe_failure(&response, &failure),
                                          s3_response_classify(&response, &failure), response.status,
                                          response.retry_seconds};
    }
}

struct upload_result s3_client_send_with_retries(struct s3_client *client, const struct s3_request *request)
{
    uint64_t backoff = FIRST_BACKOFF;
    for (unsigned long attempt = 1;; attempt++, backoff = MIN(2 * backoff, BACKOFF_LIMIT)) {
        struct upload_result result = s3_client_send(client, request);
        if (result.upload_class != UPLOAD_RETRY || attempt >= client->config->max_attempts)
            return result;
        free(result.reason);
        uint64_t requested = MIN(result.retry_seconds, BACKOFF_LIMIT / SECOND) * SECOND, jittered = add_jitter(backoff);
        uint64_t delay = MAX(requested, jittered);
        nanosleep(&(struct timespec){delay / SECOND, delay % SECOND}, NULL);
    }
}
