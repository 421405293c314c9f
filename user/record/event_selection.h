/* Chooses the events of a session and their periods, from the options and from probes of this machine. */
#pragma once

#include "record/event_probe.h"
#include "record/session.h"

struct event_selection {
    struct event items[EVENT_LIMIT];
    struct event_probe probes[EVENT_LIMIT]; /* Zero for events that raise no interrupt, and for breakpoints. */
    size_t count;
};

struct error *event_selection_init(struct event_selection *events, const struct session_options *options);
