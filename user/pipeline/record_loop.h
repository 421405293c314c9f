/* The main loop of `record`. It samples, while forked processes write checkpoints and finish intervals. The loop
 * never blocks on those processes until sampling ends. */
#pragma once

#include "pipeline/record_writer.h"

/* Starts the session, runs it to its end, and writes all output. */
struct error *record_loop_run(struct session *session, struct record_writer writer, const struct log_relay *relay);
