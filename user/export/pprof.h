/* Writes a pprof profile in several parts, for servers that limit profile size. formats.h has the file writer. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

/* Limits for each part. Parts omit the recording's labels, which a server receives separately, and process and thread
 * IDs, whose cardinality is unbounded. */
struct pprof_parts {
    size_t sample_limit;
    size_t size_limit;      /* Before compression. A part ends once it has this many bytes. */
    size_t string_limit;    /* In bytes. Longer strings are truncated. */
    size_t depth_limit;     /* In locations, including the frame that replaces a truncated stack's root end. */
    const char *event_name; /* Used for an event that does not measure time. */
    uint64_t start_time;    /* The first part's timestamp. Each later part adds a millisecond. */
    struct error *(*receive)(void *context, uint64_t start_time, struct bytes compressed);
    void *context;
};

/* Passes each part, a valid profile, to `parts->receive`. Each sample of `event` is in exactly one; no part is empty.
 */
struct error *pprof_write_parts(const struct recording *recording, uint32_t event, const struct pprof_parts *parts);
