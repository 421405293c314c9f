/* The options of --push. */
#pragma once

#include <stdbool.h>

/* Each string may be NULL. All but `s3_url` are for Pyroscope. */
struct push_options {
    const char *url;
    const char *tenant;
    const char *credentials_file;
    const char *ca_file;
    bool allow_http; /* Credentials may leave the host unencrypted. */
    const char *s3_url;
};
