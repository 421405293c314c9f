/* Writes a sum to a bucket, for `merge -o s3://`. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

/* Logs the URL of the object. The same sum always gets the same key. */
struct error *s3_rollup_write(const char *url, const struct recording *sum);
