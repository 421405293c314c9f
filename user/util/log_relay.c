#include "util/log_relay.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/log.h"
#include "util/termination.h"

enum {
    PIPE_BYTES = 1 << 20,
    BUFFER_BYTES = 4096,
};

struct log_relay {
    int input, output;
    int stop; /* An eventfd. The pipe has no end of file while any forked process lives. */
    bool is_terminal;
    pthread_t thread;
};

/* The progress line leaves the cursor in column 0, so the next output must erase that line. */
static void *copy_messages(void *argument)
{
    const struct log_relay *relay = argument;
    for (bool at_line_start = true;;) {
        struct pollfd pollfds[] = {{.fd = relay->input, .events = POLLIN}, {.fd = relay->stop, .events = POLLIN}};
        poll(pollfds, ARRAY_SIZE(pollfds), -1);
        char buffer[BUFFER_BYTES];
        ssize_t size = read(relay->input, buffer, sizeof(buffer));
        if (size <= 0 && pollfds[1].revents)
            return NULL;
        for (ssize_t start = 0, end = 0; end < size; start = end) {
            while (end < size && buffer[end++] != '\r')
                continue;
            if (relay->is_terminal && at_line_start)
                file_write_all(relay->output, LOG_ERASE_LINE, strlen(LOG_ERASE_LINE));
            file_write_all(relay->output, buffer + start, end - start);
            at_line_start = buffer[end - 1] == '\r';
        }
    }
}

struct error *log_relay_create(struct log_relay **created)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
        return error_system("cannot create a pipe for messages");
    AUTO_CLOSE int input = ends[0], write_end = ends[1];
    AUTO_CLOSE int output = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), stop = eventfd(0, EFD_CLOEXEC);
    if (output < 0 || stop < 0)
        return error_system("cannot duplicate standard error");
    fcntl(input, F_SETPIPE_SZ, PIPE_BYTES); /* The default size works too, with less slack. */
    AUTO_FREE struct log_relay *relay = xmalloc(sizeof(*relay));
    *relay = (struct log_relay){input, output, stop, .is_terminal = isatty(output)};
    errno = pthread_create(&relay->thread, NULL, copy_messages, relay);
    if (errno)
        return error_system("cannot start a thread");
    dup2(write_end, STDERR_FILENO);
    input = output = stop = -1;
    *created = TAKE(relay);
    return NULL;
}

void log_relay_destroy(struct log_relay *relay, bool interrupted)
{
    if (!relay)
        return;
    eventfd_write(relay->stop, 1);
    while (pthread_timedjoin_np(relay->thread, NULL,
                                &(struct timespec){.tv_sec = clock_read(CLOCK_REALTIME) / SECOND + 2}))
        if (interrupted || termination_is_pending())
            return;
    dup2(relay->output, STDERR_FILENO);
    log_progress_end();
    close(relay->input);
    close(relay->output);
    close(relay->stop);
    free(relay);
}

bool log_relay_accepts_progress(const struct log_relay *relay)
{
    return relay->is_terminal && poll(&(struct pollfd){.fd = relay->input, .events = POLLIN}, 1, 0) == 0;
}
