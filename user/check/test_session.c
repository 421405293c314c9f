#include "check/test_session.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "util/clock.h"

#define CHUNK_DURATION (100 * MILLISECOND)

static void session_release(struct session **session)
{
    session_destroy(*session);
}

static struct error *record_chunks(const struct test_session *test, const struct session_options *options)
{
    AUTO_CLOSE int temporary_directory = open(P_tmpdir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(session_release) struct session *session = NULL;
    TRY(session_create(options, &session));
    TRY(session_prepare(session, temporary_directory, (struct string_list){0}));
    TRY(session_start(session, &(uint64_t){0}));
    bool is_done = false;
    for (unsigned i = 0; i < test->max_chunk_count && !is_done; i++) {
        TRY(session_run(session, clock_read_monotonic() + CHUNK_DURATION, &is_done));
        TRY(session_drain(session));
        CLEANUP(aggregator_chunk_deinit) struct aggregator_chunk chunk = session_take_chunk(session);
        is_done |= test->add_chunk(test->context, &chunk.recording);
    }
    return NULL;
}

struct error *test_session_run(const struct test_session *test, struct session_options options)
{
    pid_t parent = getpid(), process = fork();
    if (process < 0)
        return error_system("cannot start a process to sample");
    if (process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == parent)
            test->run_child(test->context);
        _exit(EXIT_SUCCESS);
    }
    options.target.processes.items = &process;
    options.target.processes.count = 1;
    options.budget_ppm = 0;
    struct error *error = record_chunks(test, &options);
    kill(process, SIGKILL);
    waitpid(process, NULL, 0);
    return error;
}
