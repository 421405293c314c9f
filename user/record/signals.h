/* Blocks SIGINT, SIGTERM and SIGHUP and delivers them through a signalfd, so that they stop only the sampling and the
 * output is still written. */
#pragma once

#include <signal.h>

#include "util/error.h"

struct signals_event {
    int number;
    bool from_terminal; /* If so, the entire foreground process group received it. */
};

struct error *signals_catch(int *descriptor, sigset_t *original_mask);

/* Returns false if nothing is pending. */
bool signals_read(int descriptor, struct signals_event *caught);
