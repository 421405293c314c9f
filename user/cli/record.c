/* The `record` command: one output directory, or one subdirectory for each interval. */
#include "cli/commands.h"
#include "cli/record_options.h"
#include "cli/run_summary.h"
#include "pipeline/record_loop.h"
#include "record/preflight.h"
#include "record/signals.h"
#include "store/intervals.h"
#include "util/log.h"

struct record_run {
    struct record_options options;
    struct output_directory directory;
    struct push *push; /* NULL without --push. */
    struct session *session;
    struct log_relay *relay;
};

static void record_run_deinit(struct record_run *run)
{
    bool interrupted = run->session && session_was_interrupted(run->session);
    session_destroy(run->session);
    push_destroy(run->push);
    output_directory_deinit(&run->directory);
    record_options_deinit(&run->options);
    log_relay_destroy(run->relay, interrupted);
}

/* One directory contains either one recording or intervals. */
static struct error *check_append_mode(const struct record_run *run)
{
    const struct output_directory *directory = &run->directory;
    if (directory->policy == OUTPUT_APPEND && run->options.config.interval && recording_exists(directory->descriptor))
        return error_create("%s contains a single recording; leave out --interval, or choose another directory",
                            directory->path);
    if (directory->policy == OUTPUT_APPEND && !run->options.config.interval && directory->has_previous_output &&
        !directory->previous_chunk_count)
        return error_create("%s contains intervals; pass --interval, or choose another directory", directory->path);
    return NULL;
}

/* Waits for the last uploads, unless a further signal comes. Takes ownership of `run_error`. */
static struct error *finish_pushing(const struct record_run *run, struct error *run_error)
{
    AUTO_CLOSE int signals = -1;
    struct error *error = signals_catch(&signals, NULL);
    while (signals_read(signals, &(struct signals_event){0}))
        continue;
    error = error ?: push_finish(run->push, signals);
    if (!error)
        return run_error;
    if (run_error)
        log_message("%s", run_error->message);
    error_destroy(run_error);
    return error;
}

struct error *command_record(int argc, char **argv, int *status)
{
    CLEANUP(record_run_deinit) struct record_run run = {.directory.descriptor = -1};
    TRY(record_options_init(&run.options, argc, argv));
    TRY(preflight_check_process());
    TRY(output_directory_init(&run.directory, run.options.output.path, run.options.output.policy));
    TRY(check_append_mode(&run));
    TRY(push_create(&run.options.push, &run.options.config.labels, run.options.config.session.target.command,
                    &run.directory, &run.push));
    TRY(session_create(&run.options.config.session, &run.session));
    TRY(log_relay_create(&run.relay));
    TRY(session_prepare(run.session, run.directory.descriptor, run.options.output.profiles.locator.debug_directories));
    TRY(output_directory_check_events(&run.directory, &session_get_chunk(run.session)->recording));
    struct record_writer writer = {.config = &run.options.config,
                                   .request = &run.options.output.profiles,
                                   .directory = &run.directory,
                                   .callbacks = {run_summary_print, run.options.push.url ? push_add_profile : NULL,
                                                 run.options.push.s3_url ? push_add_object : NULL, push_supervise,
                                                 run.push},
                                   .files = session_get_files(run.session)};
    struct error *error = record_loop_run(run.session, writer, run.relay);
    *status = session_wait_for_command(run.session);
    return run.push ? finish_pushing(&run, error) : error;
}
