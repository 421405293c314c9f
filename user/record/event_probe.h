/* Samples a few milliseconds of a synthetic loop in the calling thread, to measure how an event behaves. */
#pragma once

#include "record/event.h"

struct event_probe {
    bool has_opened;
    bool has_overflowed;   /* A hypervisor may accept an event and then count nothing, or never interrupt. */
    uint64_t event_rate;   /* Events per second of the loop's CPU time. */
    uint64_t interrupt_ns; /* The median time that one overflow took from the loop, without a BPF program. */
};

struct event_probe event_probe_run(const struct event *event);
