#include "util/log.h"

#include <stdio.h>

#include "util/text/text.h"

static void print_sanitized(const char *prefix, const char *message, const char *suffix)
{
    AUTO_FREE char *printable = text_make_printable(message);
    fprintf(stderr, "%s%s%s", prefix, printable, suffix);
}

void log_message(const char *format, ...)
{
    log_progress_end();
    AUTO_FREE char *message = STRING_FORMAT_VARARGS(format);
    print_sanitized("bpfsampleprof: ", message, "\n");
}

void log_line(const char *format, ...)
{
    AUTO_FREE char *message = STRING_FORMAT_VARARGS(format);
    print_sanitized("", message, "\n");
}

void log_progress(const struct log_relay *relay, const char *format, ...)
{
    if (relay ? !log_relay_accepts_progress(relay) : !isatty(STDERR_FILENO))
        return;
    AUTO_FREE char *message = STRING_FORMAT_VARARGS(format);
    print_sanitized("", message, LOG_ERASE_LINE "\r");
}

void log_progress_end(void)
{
    if (isatty(STDERR_FILENO))
        fputs(LOG_ERASE_LINE, stderr);
}
