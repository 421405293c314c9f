/* AWS Signature Version 4 for S3. CURLOPT_AWS_SIGV4 is not used: in libcurl 7.88 it neither sorts nor encodes the
 * query, and it sends no x-amz-content-sha256. */
#pragma once

#include <time.h>

#include "push/s3/aws_config.h"
#include "util/file.h"

struct s3_signed_request {
    const char *method, *host;
    const char *path;  /* Percent-encoded. */
    const char *query; /* Percent-encoded, and sorted by name. */
    struct bytes content;
    const char *region;
    time_t time;
};

/* Returns the header lines that authenticate `request`, among them Host. */
struct file_names s3_signature_make_headers(const struct s3_signed_request *request,
                                            const struct aws_credentials *credentials);
