#include "util/process/worker.h"

#include <linux/oom.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "util/clock.h"
#include "util/file.h"
#include "util/termination.h"

/* These limits end a parser that loops on a malformed file. The output is held in memory. */
enum {
    CPU_SECONDS_LIMIT = 600,
    RESULT_GIBIBYTES_LIMIT = 16,
};

enum {
    EXIT_OUT_OF_MEMORY = 1, /* As from xmalloc_failed(). */
    EXIT_JOB_FAILED = 100,  /* The output is the error's message. */
    KILL_TIMEOUT_MILLISECONDS = 100,
};

/* The soft limit raises a signal that identifies `resource`. The hard limit ends a job that ignores the signal. */
static void lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){MIN(limit.rlim_cur, value), MIN(limit.rlim_max, value + 1)});
}

static void limit_resources(void)
{
    lower_limit(RLIMIT_CPU, CPU_SECONDS_LIMIT);
    lower_limit(RLIMIT_FSIZE, (rlim_t)RESULT_GIBIBYTES_LIMIT << 30);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    /* Makes the OOM killer choose this worker rather than a profiled process. */
    AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    dprintf(score, "%d", OOM_SCORE_ADJ_MAX);
}

static struct error *drop_privileges(const struct worker_job *job, int output, int exit_pipe_end)
{
    AUTO_ARRAY(int, preserved);
    ARRAY_PUSH(preserved, job->descriptor);
    ARRAY_PUSH(preserved, output);
    ARRAY_PUSH(preserved, exit_pipe_end);
    if (job->open)
        TRY(job->open(job->argument, &preserved.items[0]));
    for (size_t i = 0; i < job->extra_descriptor_count; i++)
        ARRAY_PUSH(preserved, job->extra_descriptors[i]);
    if (job->privileged) {
        termination_ignore();
        return NULL;
    }
    limit_resources();
    return sandbox_enter(job->sandbox, preserved.items, preserved.count);
}

static struct error *run_job(const struct worker_job *job, int output, int exit_pipe_end)
{
    /* A job that executes a program is not over until that program ends. */
    fcntl(exit_pipe_end, F_SETFD, 0);
    TRY(drop_privileges(job, output, exit_pipe_end));
    FILE *stream = fdopen(output, "w");
    if (!stream)
        return error_system("cannot open the worker's output");
    setbuffer(stream, xmalloc(FILE_BUFFER_SIZE), FILE_BUFFER_SIZE);
    TRY(job->run(job->argument, stream));
    return fflush(stream) || ferror(stream) ? error_system("cannot write the worker's output") : NULL;
}

/* On failure, the error message replaces the job's output. */
static int worker_main(const struct worker_job *job, int output, int exit_pipe_end)
{
    struct error *error = run_job(job, output, exit_pipe_end);
    if (!error)
        return EXIT_SUCCESS;
    (void)!ftruncate(output, 0);
    (void)!pwrite(output, error->message, strlen(error->message), 0);
    return EXIT_JOB_FAILED;
}

struct error *worker_start(struct worker *worker, const struct worker_job *job)
{
    AUTO_CLOSE int output = memfd_create("worker", MFD_CLOEXEC);
    int ends[2];
    if (output < 0 || pipe2(ends, O_CLOEXEC))
        return error_system("cannot start a worker");
    AUTO_CLOSE int exit_pipe = ends[0], exit_pipe_end = ends[1];
    pid_t parent = getpid(), process = fork();
    if (process < 0)
        return error_system("cannot start a worker");
    if (process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(getppid() == parent ? worker_main(job, output, exit_pipe_end) : EXIT_JOB_FAILED);
    }
    *worker = (struct worker){process, TAKE_DESCRIPTOR(exit_pipe), TAKE_DESCRIPTOR(output), job->may_block,
                              .checked_at = clock_read_monotonic()};
    return NULL;
}

static bool wait_for_end(const struct worker *worker, int timeout_milliseconds)
{
    return poll(&(struct pollfd){.fd = worker->exit_pipe, .events = POLLIN}, 1, timeout_milliseconds) > 0;
}

/* The pipe stays open after the exit if a child of the worker is in an uninterruptible wait. */
static bool has_exited(const struct worker *worker)
{
    siginfo_t child_status = {0};
    return waitid(P_PID, worker->process, &child_status, WEXITED | WNOHANG | WNOWAIT) == 0 && child_status.si_pid;
}

/* Such a process gets no CPU time on an overloaded or throttled machine, but is not stalled. */
static bool is_runnable(pid_t process)
{
    AUTO_FREE char *path = string_format("/proc/%d/stat", process);
    AUTO_FREE struct bytes text = {0};
    AUTO_ERROR struct error *error = file_read(AT_FDCWD, path, &text);
    const char *command_end = error ? NULL : strrchr(text.data, ')');
    return command_end && strncmp(command_end, ") R", 3) == 0;
}

/* Counts checks rather than time, so that a suspend or a SIGSTOP of all processes is no stall. */
static void check_progress(struct worker *worker)
{
    worker->checked_at = clock_read_monotonic();
    clockid_t clock;
    uint64_t cpu_time = clock_getcpuclockid(worker->process, &clock) ? worker->cpu_time : clock_read(clock);
    bool idle = cpu_time - worker->cpu_time < MILLISECOND && !is_runnable(worker->process);
    worker->idle_seconds = idle ? worker->idle_seconds + 1 : 0;
    worker->stalled_seconds = idle && cpu_time == worker->cpu_time ? worker->stalled_seconds + 1 : 0;
    worker->cpu_time = cpu_time;
    worker->timed_out = !worker->may_block &&
                        (worker->stalled_seconds >= WORKER_STALL_TIMEOUT_SECONDS || (idle && termination_is_pending()));
}

bool worker_is_done(struct worker *worker)
{
    if (worker->timed_out || wait_for_end(worker, 0))
        return true;
    if (clock_read_monotonic() - worker->checked_at < SECOND)
        return false;
    if (has_exited(worker))
        return true;
    check_progress(worker);
    return worker->timed_out;
}

static struct error *explain_signal(pid_t process, int number)
{
    if (number == SIGXCPU || number == SIGXFSZ)
        return error_create("worker %d was stopped (%s); it may take %d s and write %d GiB", process, strsignal(number),
                            CPU_SECONDS_LIMIT, RESULT_GIBIBYTES_LIMIT);
    if (number == SIGKILL)
        return error_create("worker %d was killed (SIGKILL), as by the kernel when it is out of memory; check the "
                            "memory limit",
                            process);
    return error_create("worker %d was terminated by signal %d (%s); the file that it parsed may be corrupt", process,
                        number, strsignal(number));
}

struct error *worker_finish(struct worker *worker, struct bytes *output)
{
    while (!worker_is_done(worker))
        wait_for_end(worker, WORKER_POLL_MILLISECONDS);
    if (worker->timed_out) {
        worker_cancel(worker);
        return error_create("worker %d made no progress for %u s and was killed; a file system may be stalled",
                            worker->process, worker->idle_seconds);
    }
    AUTO_CLOSE int exit_pipe = worker->exit_pipe, descriptor = worker->output;
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(worker->process, &status, 0)) < 0)
        return error_system("cannot wait for worker %d", worker->process);
    worker->was_aborted = WIFSIGNALED(status) || WEXITSTATUS(status) == EXIT_OUT_OF_MEMORY;
    if (WIFSIGNALED(status))
        return explain_signal(worker->process, WTERMSIG(status));
    if (WEXITSTATUS(status) == EXIT_OUT_OF_MEMORY)
        return error_create("worker %d ran out of memory; check the memory limit", worker->process);
    AUTO_FREE struct bytes content = {0};
    lseek(descriptor, 0, SEEK_SET);
    TRY(file_read_up_to(descriptor, "a worker's result", RESULT_GIBIBYTES_LIMIT, &content));
    if (WEXITSTATUS(status) == EXIT_JOB_FAILED && content.size)
        return error_create("%s", content.data);
    if (WEXITSTATUS(status) != EXIT_SUCCESS)
        return error_create("worker %d exited with status %d", worker->process, WEXITSTATUS(status));
    *output = (struct bytes){TAKE(content.data), content.size};
    return NULL;
}

static void *reap_process(void *process)
{
    waitpid((intptr_t)process, NULL, 0);
    return NULL;
}

/* A process in an uninterruptible wait outlives SIGKILL, so a thread waits for that one. */
void worker_cancel(struct worker *worker)
{
    kill(worker->process, SIGKILL);
    pthread_t reaper;
    if (wait_for_end(worker, KILL_TIMEOUT_MILLISECONDS))
        waitpid(worker->process, NULL, 0);
    else if (pthread_create(&reaper, NULL, reap_process, (void *)(intptr_t)worker->process) == 0)
        pthread_detach(reaper);
    close(worker->exit_pipe);
    close(worker->output);
}
