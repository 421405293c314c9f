/* The sandboxed worker of one binary. It symbolizes, generates a profile, or does both from one parse of the DWARF. */
#pragma once

#include "inference/execution_counts.h"
#include "pipeline/analyzer.h"
#include "recording/filter/binary_slice.h"
#include "util/process/reply.h"

struct binary_worker_job {
    const struct recording *recording;
    const struct binary_locator *locator;
    uint32_t binary;
    const struct binary_rows *rows; /* With samples and ranges only if `profile` is set. */
    bool symbolize;
    const struct analyzer_request *profile; /* NULL if the binary gets no profile. */
    uint32_t event;                         /* The event that the profile is built from. */
    bool is_selected;                       /* --binary matches the binary. */
    bool is_summed;                         /* The profile is a part of a sum. */
    struct inference_totals totals;         /* Only if `profile` is set. */
    /* Set in the worker: */
    int descriptor;          /* From binary_locator_open(). */
    bool is_archive_private; /* The archived binary belongs to another user. */
};

/* The result points to `job`. */
struct worker_job binary_worker_create_job(struct binary_worker_job *job);

/* Validates the reply and fills `result`, except for the file name. If `job->symbolize` is set, first read the
 * symbols with symbolize_apply_reply(). For a part of a sum, `reply` moves to `result->source`. Its next fields
 * are then the source counts and the feature index. */
struct error *binary_worker_read_result(const struct binary_worker_job *job, struct reply *reply,
                                        struct profile_result *result);
