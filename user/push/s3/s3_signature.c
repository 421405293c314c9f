#include "push/s3/s3_signature.h"

#include <stdio.h>

#include "push/s3/s3_libraries.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DATE_LENGTH 8 /* YYYYMMDD */

static char *format_digest(struct sha256_hash digest)
{
    char *text = xmalloc(2 * sizeof(digest.bytes) + 1);
    for (size_t i = 0; i < sizeof(digest.bytes); i++)
        sprintf(text + 2 * i, "%02x", digest.bytes[i]);
    return text;
}

/* Each component of `scope` keys the next HMAC, and the last one signs `text`. */
static char *compute_signature(const char *secret_key, const char *scope, const char *text)
{
    AUTO_FREE char *first_key = concat("AWS4", secret_key, NULL), *components = xstrdup(scope);
    char *rest = components;
    struct sha256_hash key = sha256_compute_hmac(first_key, strlen(first_key), strsep(&rest, "/"));
    while (rest)
        key = sha256_compute_hmac(key.bytes, sizeof(key.bytes), strsep(&rest, "/"));
    return format_digest(sha256_compute_hmac(key.bytes, sizeof(key.bytes), text));
}

struct file_names s3_signature_make_headers(const struct s3_signed_request *request,
                                            const struct aws_credentials *credentials)
{
    char timestamp[32];
    struct tm date = {0};
    gmtime_r(&request->time, &date);
    strftime(timestamp, sizeof(timestamp), "%Y%m%dT%H%M%SZ", &date);
    AUTO_FREE char *content_hash = format_digest(sha256_compute(request->content.data ?: "", request->content.size));

    /* In their canonical form and order. */
    struct file_names headers = {0};
    ARRAY_PUSH(headers, concat("host:", request->host, NULL));
    ARRAY_PUSH(headers, concat("x-amz-content-sha256:", content_hash, NULL));
    ARRAY_PUSH(headers, concat("x-amz-date:", timestamp, NULL));
    if (credentials->session_token)
        ARRAY_PUSH(headers, concat("x-amz-security-token:", credentials->session_token, NULL));
    AUTO_FREE char *names =
        concat("host;x-amz-content-sha256;x-amz-date", credentials->session_token ? ";x-amz-security-token" : "", NULL);

    AUTO_FREE char *canonical = string_format("%s\n%s\n%s\n", request->method, request->path, request->query);
    ARRAY_FOR_EACH (header, headers)
        canonical = reconcat(canonical, canonical, *header, "\n", NULL);
    canonical = reconcat(canonical, canonical, "\n", names, "\n", content_hash, NULL);
    AUTO_FREE char *canonical_hash = format_digest(sha256_compute(canonical, strlen(canonical)));

    AUTO_FREE char *scope = string_format("%.*s/%s/s3/aws4_request", DATE_LENGTH, timestamp, request->region);
    AUTO_FREE char *text = string_format(ALGORITHM "\n%s\n%s\n%s", timestamp, scope, canonical_hash);
    AUTO_FREE char *signature = compute_signature(credentials->secret_key, scope, text);
    ARRAY_PUSH(headers, string_format("Authorization: " ALGORITHM " Credential=%s/%s,SignedHeaders=%s,Signature=%s",
                                      credentials->access_key_id, scope, names, signature));
    return headers;
}
