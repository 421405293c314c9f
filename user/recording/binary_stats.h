/* Per-binary statistics of a recording, which decide the binaries to analyze and their order. */
#pragma once

#include "recording/recording.h"

struct binary_stats {
    size_t size;    /* The number of its locations and ranges, which predicts the analysis time. */
    bool unnamed;   /* Some location has no inline stack yet. */
    bool sampled;   /* By any event. */
    bool countable; /* The binary has samples or ranges of the counting event. */
};

/* One for each binary. `event` is the one that counts come from, or RECORDING_NONE. The caller frees them. */
struct binary_stats *binary_stats_compute(const struct recording *recording, uint32_t event);
