#include "push/uploader_process.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "push/spool.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/process/system_calls.h"

#define FIRST_RESTART_DELAY (500 * MILLISECOND)
#define RESTART_DELAY_LIMIT (60 * SECOND)

enum {
    SILENT_MILLISECONDS = 1000,
    FINAL_RESTART_LIMIT = 3,
};

static struct error *create_socket_pair(int *own_end, int *uploader_end)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system("cannot create a socket for the uploader");
    *own_end = ends[0];
    *uploader_end = ends[1];
    return NULL;
}

static struct error *fork_uploader(struct uploader_process *uploader)
{
    descriptor_release(&uploader->status);
    TRY(create_socket_pair(&uploader->status, &uploader->descriptors.status));
    pid_t process = fork();
    if (process == 0) {
        dup2(uploader->standard_error, STDERR_FILENO);
        _exit(uploader_main(&uploader->target, &uploader->descriptors));
    }
    struct error *error = process < 0 ? error_system("cannot start the uploader") : NULL;
    descriptor_release(&uploader->descriptors.status);
    uploader->process = MAX(process, 0);
    uploader->start_time = clock_read_monotonic();
    return error;
}

/* Returns false at the end of the stream, or with MSG_DONTWAIT in `flags` if no message is pending. */
static bool receive_status(const struct uploader_process *uploader, int flags, struct uploader_status *status)
{
    ssize_t size = TEMP_FAILURE_RETRY(recv(uploader->status, status, sizeof(*status), flags));
    status->message[sizeof(status->message) - 1] = '\0';
    return size == sizeof(*status);
}

struct error *uploader_process_init(struct uploader_process *uploader, const struct uploader_target *target, int spool)
{
    *uploader = (struct uploader_process){
        .target = *target,
        .descriptors = {.spool = spool, .control = -1, .status = -1},
        .control = -1,
        .status = -1,
        .standard_error = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
        .restart_delay = FIRST_RESTART_DELAY,
    };
    uploader->descriptors.secrets = memfd_create("push", MFD_CLOEXEC);
    if (uploader->descriptors.secrets < 0)
        return error_system("cannot create a memfd for the uploader");
    /* Both ends stay open here, so a notification outlasts the uploader that it was meant for. */
    TRY(create_socket_pair(&uploader->control, &uploader->descriptors.control));
    TRY(fork_uploader(uploader));
    struct uploader_status status;
    if (!receive_status(uploader, 0, &status))
        return error_create("the uploader died as it started");
    return status.kind == UPLOADER_READY ? NULL : error_create("%s", status.message);
}

void uploader_process_deinit(struct uploader_process *uploader)
{
    if (uploader->process && kill(uploader->process, SIGKILL) == 0)
        waitpid(uploader->process, NULL, 0);
    descriptor_release(&uploader->control);
    descriptor_release(&uploader->status);
    descriptor_release(&uploader->standard_error);
    descriptor_release(&uploader->descriptors.control);
    descriptor_release(&uploader->descriptors.secrets);
}

void uploader_process_notify(const struct uploader_process *uploader)
{
    /* EAGAIN means that a notification is already pending. */
    send(uploader->control, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void read_pending_statuses(struct uploader_process *uploader)
{
    for (struct uploader_status status; receive_status(uploader, MSG_DONTWAIT, &status);) {
        uploader->dropped_upload |= status.kind == UPLOADER_DROPPED_UPLOAD;
        if (status.kind == UPLOADER_START_FAILED)
            log_message("cannot restart the uploader: %s", status.message);
    }
}

static void schedule_restart(struct uploader_process *uploader)
{
    uint64_t now = clock_read_monotonic();
    if (now - uploader->start_time > RESTART_DELAY_LIMIT)
        uploader->restart_delay = FIRST_RESTART_DELAY;
    uploader->restart_time = now + uploader->restart_delay;
    uploader->restart_delay = MIN(2 * uploader->restart_delay, RESTART_DELAY_LIMIT);
}

/* `options` are those of waitpid(). Returns whether the uploader has exited with status 0. */
static bool reap_uploader(struct uploader_process *uploader, int options)
{
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(uploader->process, &status, options)) <= 0)
        return false;
    if (WIFSIGNALED(status))
        log_message("the uploader, process %d, was terminated by signal %d (%s); it will be restarted",
                    uploader->process, WTERMSIG(status), strsignal(WTERMSIG(status)));
    uploader->process = 0;
    uploader->failed = WIFEXITED(status) && WEXITSTATUS(status) == UPLOADER_EXIT_FATAL;
    read_pending_statuses(uploader);
    schedule_restart(uploader);
    return status == 0;
}

static void restart_uploader(struct uploader_process *uploader)
{
    AUTO_ERROR struct error *error = fork_uploader(uploader);
    if (error) {
        log_message("%s", error->message);
        schedule_restart(uploader);
    }
}

void uploader_process_supervise(struct uploader_process *uploader)
{
    if (uploader->process)
        reap_uploader(uploader, WNOHANG);
    else if (!uploader->failed && clock_read_monotonic() >= uploader->restart_time)
        restart_uploader(uploader);
}

/* Returns false if `interruption` became readable before the uploader exited. */
static bool wait_for_exit(const struct uploader_process *uploader, int interruption)
{
    /* Without events, only the hang-up at the uploader's exit is reported. */
    struct pollfd pollfds[] = {{.fd = uploader->status}, {.fd = interruption, .events = POLLIN}};
    if (poll(pollfds, ARRAY_SIZE(pollfds), SILENT_MILLISECONDS) == 0) {
        log_message("waiting for the server; Ctrl-C stops waiting");
        size_t pending_count;
        do
            pending_count = spool_count(uploader->descriptors.spool);
        while (poll(pollfds, ARRAY_SIZE(pollfds), UPLOADER_IDLE_TIMEOUT_MILLISECONDS) == 0 &&
               spool_count(uploader->descriptors.spool) < pending_count);
        kill(uploader->process, UPLOADER_STOP_SIGNAL);
        poll(pollfds, ARRAY_SIZE(pollfds), -1);
    }
    return pollfds[0].revents;
}

void uploader_process_finish(struct uploader_process *uploader, int interruption)
{
    shutdown(uploader->control, SHUT_WR);
    for (int restart_count = 0;; restart_count++) {
        if (uploader->process && (!wait_for_exit(uploader, interruption) || reap_uploader(uploader, 0)))
            break;
        if (restart_count == FINAL_RESTART_LIMIT || uploader->failed || !spool_count(uploader->descriptors.spool))
            break;
        restart_uploader(uploader);
    }
    read_pending_statuses(uploader);
}
