/* Keeps messages from blocking. While a relay exists, standard error is a non-blocking pipe, in forked
 * processes too, and a thread copies the pipe to the real standard error. So a stopped terminal or a reader
 * that has stalled holds up only that thread. Messages that do not fit in the pipe are dropped. */
#pragma once

#include "util/error.h"

struct log_relay;

struct error *log_relay_create(struct log_relay **created);
/* Waits until all messages are written, and restores standard error. If `interrupted` is set, or a
 * termination signal is pending, it waits at most two seconds, and then leaves the relay in place. Accepts
 * NULL. */
void log_relay_destroy(struct log_relay *relay, bool interrupted);
/* Whether the real standard error is a terminal that has taken all earlier messages. */
bool log_relay_accepts_progress(const struct log_relay *relay);
