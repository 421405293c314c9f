/* The sample totals of a recording, overall and by binary, for the run summary and summary.json. */
#pragma once

#include "recording/recording.h"

struct overview_binary {
    uint32_t binary;
    struct weight weight; /* The samples whose leaf is in the binary. */
};

/* Unlike events are never added together, so all but the counts of samples are of one event. */
struct overview {
    uint32_t event; /* The one that execution counts come from, or else the first. */
    struct weight total;
    struct weight kernel;                   /* The part of `total` that is in no binary's share. */
    uint64_t counted, lost;                 /* Summed over all events. */
    ARRAY(struct overview_binary) binaries; /* All binaries, heaviest first. */
};

void overview_init(struct overview *overview, const struct recording *recording);
void overview_deinit(struct overview *overview);
