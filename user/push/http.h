/* HTTP and HTTPS through libcurl, which is loaded on first use: it brings some thirty libraries, and linking
 * them would slow the start of every command. Certificates are verified, and no redirect is followed. */
#pragma once

#include "util/container/array.h"
#include "util/error.h"

struct http_client;

struct http_options {
    const char *credentials; /* USER:PASSWORD, a bearer token, or NULL. */
    const char *ca_bundle;   /* Certificates in PEM to trust in place of the system's, or NULL. */
    bool bypass_proxy;       /* Ignores http_proxy and the like. */
};

enum {
    HTTP_BODY_LIMIT = 4096
};

struct http_request {
    const char *method, *url;
    struct string_list headers;
    struct bytes content;
    /* If not NULL, the request has no content, and this gets the body of a 2xx response. The caller frees it. */
    struct bytes *download;
    size_t download_limit;
    const char *captured_header; /* A name, or NULL. */
};

struct http_response {
    long status;                /* 0 if there was no response. */
    bool untrusted;             /* The server's certificate could not be verified. */
    bool is_incomplete;         /* The download failed after the status had arrived. */
    bool is_too_large;          /* The reason was `download_limit`. */
    int64_t date;               /* The server's clock, in seconds since 1970; not positive if it is unknown. */
    char header[64];            /* The value of `captured_header`, truncated. */
    uint64_t retry_seconds;     /* From Retry-After; 0 without it. */
    char body[HTTP_BODY_LIMIT]; /* Truncated. Without a status, the transport error. */
};

/* Whether `url` is http:// or https://, a host, and an optional port and path. */
bool http_is_valid_url(const char *url);

/* Encodes all but RFC 3986's unreserved characters and `preserved`. The caller frees the result. */
char *http_percent_encode(const char *text, const char *preserved);

/* `url` begins with http:// or https://, and has no user name. */
bool http_is_encrypted(const char *url);
bool http_is_loopback(const char *url);

/* Copies the options. Destroy the client even after a failure. */
struct error *http_create(const struct http_options *options, struct http_client **created);
void http_destroy(struct http_client *client);

void http_send(struct http_client *client, const struct http_request *request, struct http_response *response);
