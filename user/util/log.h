/* Log messages and the progress line, on standard error. Control characters are replaced. */
#pragma once

#include "util/log_relay.h"

#define LOG_ERASE_LINE "\033[K" /* From the cursor on. */

/* Prints "bpfsampleprof: message". */
__attribute__((format(printf, 1, 2))) void log_message(const char *format, ...);

/* Prints a line without the prefix. */
__attribute__((format(printf, 1, 2))) void log_line(const char *format, ...);

/* Rewrites the progress line. Does nothing unless standard error is a terminal. `relay` may be NULL. */
__attribute__((format(printf, 2, 3))) void log_progress(const struct log_relay *relay, const char *format, ...);

/* Erases the progress line. */
void log_progress_end(void);
