/* Parses the responses of S3: errors, and the pages of ListObjectsV2. They are untrusted. */
#pragma once

#include "push/backend.h"

struct s3_failure {
    char code[64];   /* Letters and digits, such as SlowDown; empty if the response has none. */
    char region[64]; /* The bucket's region, if the response names a valid one. */
};

/* `response->header` is x-amz-bucket-region. */
struct s3_failure s3_response_parse_failure(const struct http_response *response);

enum upload_class s3_response_classify(const struct http_response *response, const struct s3_failure *failure);

/* The server's own message is left out, since it may repeat the request's headers. The caller frees the result. */
char *s3_response_describe_failure(const struct http_response *response, const struct s3_failure *failure);

struct s3_object {
    char *key;
    uint64_t size;
};

struct s3_page {
    ARRAY(struct s3_object) objects;
    char *next_token; /* NULL on the last page. */
};

/* Fills a zeroed `page`. Deinitialize it even after a failure. */
struct error *s3_response_parse_page(struct bytes document, struct s3_page *page);
void s3_page_deinit(struct s3_page *page);
