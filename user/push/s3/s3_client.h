/* Signed requests to one bucket. A client serves one thread, in a sandboxed process. */
#pragma once

#include "push/backend.h"
#include "push/s3/aws_config.h"
#include "push/s3/s3_location.h"

struct s3_client {
    const struct aws_config *config;
    const struct s3_location *location;
    struct http_client *http;
    char *region;         /* As configured, until the server names another. */
    int64_t clock_offset; /* The server's clock less ours, in seconds, once it has refused our time. */
};

/* Borrows `config` and `location`. Deinitialize `client` even after a failure. */
struct error *s3_client_init(struct s3_client *client, const struct aws_config *config,
                             const struct s3_location *location);
void s3_client_deinit(struct s3_client *client);

struct s3_request {
    const char *key;      /* Relative to the prefix. NULL for the bucket itself. */
    const char *query;    /* Percent-encoded and sorted by name, or NULL. */
    struct bytes content; /* To PUT, if `download` is NULL. */
    struct bytes *download;
    size_t download_limit;
};

/* Where a request goes: `scheme`, `host` and `path` make its URL. */
struct s3_address {
    const char *scheme;
    char *host, *path;
};

struct s3_address s3_client_make_address(const struct s3_client *client, const char *key);
void s3_address_deinit(struct s3_address *address);

/* Sends `request` once, and again if the server corrects the region or the time. */
struct upload_result s3_client_send(struct s3_client *client, const struct s3_request *request);

/* The same, with retries and backoff after transient failures, up to the `max_attempts` of the configuration. */
struct upload_result s3_client_send_with_retries(struct s3_client *client, const struct s3_request *request);
