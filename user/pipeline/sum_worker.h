/* The sandboxed worker of one sum. It matches its parts to the targets, or the older parts to the newest, adds them and
 * writes the profile. */
#pragma once

#include "pipeline/analyzer.h"

struct sum_worker_job {
    const struct recording *recording;
    uint32_t event;
    const struct analyzer_request *request;
    const struct profile_results *results;
    const uint32_t *parts; /* Binaries that have a profile, the newest first. */
    size_t part_count;
};

/* Sets the content, the warning and the weights of `sum`. */
struct error *sum_worker_run(const struct sum_worker_job *job, struct profile_sum *sum);
