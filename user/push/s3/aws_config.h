/* The endpoint, region and credentials of S3, from the variables and files of the AWS command line, in its order of
 * precedence. Only static keys are supported: no program is run, and no token or metadata service is contacted. */
#pragma once

#include "util/error.h"

#define AWS_SECRET_KEY_VARIABLE "AWS_SECRET_ACCESS_KEY"
#define AWS_SESSION_TOKEN_VARIABLE "AWS_SESSION_TOKEN"

struct aws_credentials {
    char *access_key_id, *secret_key;
    char *session_token; /* May be NULL. */
};

struct aws_config {
    struct aws_credentials credentials;
    char *region;
    char *endpoint;         /* Without a final slash. NULL for Amazon's. */
    char *addressing_style; /* "path", "virtual", or anything else for the default. */
    char *ca_bundle;        /* Certificates in PEM, or NULL for the system's. */
    unsigned long max_attempts;
};

/* Call it in a sandboxed process. Deinitialize `config` even after a failure. No error shows a secret. */
struct error *aws_config_init(struct aws_config *config);
void aws_config_deinit(struct aws_config *config);

/* Whether `region` can be part of a host name and of a signature. */
bool aws_config_is_valid_region(const char *region);
