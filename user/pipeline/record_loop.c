#include "pipeline/record_loop.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/random.h>

#include "recording/filter/thread_ids.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/process/parallel.h"
#include "util/process/reply.h"

#define TICK_PERIOD (500 * MILLISECOND)
#define WRITER_POLL_PERIOD (20 * MILLISECOND)
/* A chunk is written after this long even if some of its ELF files have not been parsed. */
#define ELF_PARSE_TIMEOUT (20 * SECOND)
#define CHECKPOINT_RETRY_PERIOD (2 * SECOND)

enum {
    FINISHER_NICENESS = 10,
    /* The size limit of chunks that wait for the disk. Beyond it, samples are counted as lost. */
    MIN_BACKLOG_BYTES = 16 << 20,
    BACKLOG_BYTES_PER_CPU = 4 << 20,
};

struct record_loop {
    struct session *session;
    struct record_writer writer;
    const struct log_relay *relay;
    uint64_t start_time, next_tick, next_checkpoint, next_interval;

    struct record_writer_output current;
    uint64_t current_first_chunk; /* The number of the first chunk of `current`. */
    uint64_t pending_since;       /* When the oldest chunk that no process is writing was taken. */
    struct worker checkpointer;
    size_t checkpoint_chunk_count; /* How many chunks `checkpointer` is writing; 0 if it is not running. */
    uint64_t retry_time;           /* When to retry a failed checkpoint; otherwise 0. */

    struct record_writer_output closed; /* An interval that has ended. It has chunks until the finisher starts. */
    uint64_t close_time;
    struct worker finisher;
    bool is_finisher_running;
    unsigned interval_flags;
};

static void record_loop_deinit(struct record_loop *loop)
{
    record_writer_output_deinit(&loop->current);
    record_writer_output_deinit(&loop->closed);
}

static void show_progress(const struct record_loop *loop, uint64_t now)
{
    struct session_progress progress = session_get_progress(loop->session);
    uint64_t elapsed = now - loop->start_time, duration = loop->writer.config->session.duration;
    uint64_t seconds = duration ? (duration - MIN(elapsed, duration) + SECOND - 1) / SECOND : elapsed / SECOND;
    log_progress(loop->relay, "recording: %" PRIu64 " s %s, %" PRIu64 " samples, %" PRIu64 " lost", seconds,
                 duration ? "left" : "so far (Ctrl-C ends it)", progress.taken, progress.lost);
}

/* Call it immediately after session_drain(). */
static void take_chunk(struct record_loop *loop)
{
    const struct record_writer_config *config = loop->writer.config;
    struct aggregator_chunk chunk = session_take_chunk(loop->session);
    if (config->interval || !config->session.target.command)
        recording_add_counter(&chunk.recording, "target.live_nanoseconds", chunk.recording.duration);
    if (loop->current.chunks.count == loop->checkpoint_chunk_count)
        loop->pending_since = clock_read_monotonic();
    loop->current.has_samples |= chunk.recording.samples.count != 0;
    ARRAY_PUSH(loop->current.chunks, chunk);
    loop->next_checkpoint = clock_read_monotonic() + config->checkpoint_period;
}

static bool has_backlog(const struct record_writer_output *output)
{
    size_t size = 0;
    ARRAY_FOR_EACH (chunk, output->chunks)
        size += aggregator_chunk_get_size(chunk);
    return size >= MAX(MIN_BACKLOG_BYTES, BACKLOG_BYTES_PER_CPU * parallel_get_cpu_count());
}

/* Thread IDs multiply the rows of the waiting chunks, so they are removed before any sample is discarded. */
static bool reserve_backlog_space(struct record_writer_output *output)
{
    for (size_t i = 0; i < output->chunks.count && has_backlog(output); i++)
        thread_ids_remove(&output->chunks.items[i].recording);
    return !has_backlog(output);
}

static struct error *take_chunk_if_due(struct record_loop *loop, uint64_t now)
{
    const struct aggregator_chunk *chunk = session_get_chunk(loop->session);
    if (now < loop->next_checkpoint && !aggregator_chunk_is_full(chunk))
        return NULL;
    TRY(session_drain(loop->session));
    loop->next_checkpoint = now + loop->writer.config->checkpoint_period;
    if (chunk->recording.samples.count && reserve_backlog_space(&loop->current))
        take_chunk(loop);
    else if (aggregator_chunk_is_full(chunk))
        session_discard_samples(loop->session);
    return NULL;
}

static bool is_ready_to_write(const struct record_loop *loop, const struct record_writer_output *output,
                              uint64_t pending_since)
{
    ARRAY_FOR_EACH (chunk, output->chunks)
        if (!recording_builder_is_ready(chunk, loop->writer.files))
            return clock_read_monotonic() - pending_since > ELF_PARSE_TIMEOUT;
    return output->chunks.count;
}

static struct error *write_checkpoint(void *argument, FILE *output)
{
    (void)output;
    const struct record_loop *loop = argument;
    return record_writer_store_chunks(&loop->writer, &loop->current, true);
}

/* Takes ownership of `error`. Only the first of consecutive failures is logged. */
static void handle_checkpoint_result(struct record_loop *loop, struct error *error)
{
    if (error && !loop->retry_time)
        log_message("%s: cannot write a checkpoint, so its samples wait in memory: %s", loop->writer.directory->path,
                    error->message);
    if (!error)
        record_writer_output_drop_chunks(&loop->current, loop->checkpoint_chunk_count);
    loop->retry_time = error ? clock_read_monotonic() + CHECKPOINT_RETRY_PERIOD : 0;
    loop->checkpoint_chunk_count = 0;
    error_destroy(error);
}

static void start_checkpointer(struct record_loop *loop)
{
    loop->checkpoint_chunk_count = loop->current.chunks.count;
    struct error *error = worker_start(
        &loop->checkpointer, &(struct worker_job){write_checkpoint, loop, .privileged = true, .may_block = true});
    if (error)
        handle_checkpoint_result(loop, error);
}

static void reap_checkpointer(struct record_loop *loop)
{
    CLEANUP(reply_deinit) struct reply reply = {0};
    handle_checkpoint_result(loop, reply_receive(&reply, &loop->checkpointer));
}

static void handle_interval_result(struct record_loop *loop, unsigned flags)
{
    loop->interval_flags |= flags;
    if (flags & INTERVAL_RESULT_SAMPLED)
        loop->writer.directory->policy = OUTPUT_APPEND;
}

static struct error *finish_closed_interval(void *argument, FILE *output)
{
    const struct record_loop *loop = argument;
    (void)!nice(FINISHER_NICENESS);
    unsigned flags = record_writer_finish_interval(&loop->writer, &loop->closed, false);
    reply_write(output, &flags, sizeof(flags));
    return NULL;
}

/* If the worker cannot be started, the next iteration of the loop retries. */
static void start_finisher(struct record_loop *loop)
{
    AUTO_ERROR struct error *error = worker_start(
        &loop->finisher, &(struct worker_job){finish_closed_interval, loop, .privileged = true, .may_block = true});
    loop->is_finisher_running = !error;
    if (!error)
        record_writer_output_deinit(&loop->closed);
}

static void reap_finisher(struct record_loop *loop)
{
    CLEANUP(reply_deinit) struct reply reply = {0};
    AUTO_ERROR struct error *error = reply_receive(&reply, &loop->finisher);
    unsigned flags;
    reply_read_value(&reply, &flags, sizeof(flags));
    if (error)
        log_message("%s: writing an interval failed, and its unstored samples are lost: %s",
                    loop->writer.directory->path, error->message);
    handle_interval_result(loop, error ? INTERVAL_RESULT_FAILED : flags);
    loop->is_finisher_running = false;
    session_release_files(loop->session, loop->current_first_chunk);
}

static struct error *close_interval(struct record_loop *loop, uint64_t now)
{
    TRY(session_drain(loop->session));
    take_chunk(loop);
    loop->closed = loop->current;
    loop->close_time = now;
    loop->current = (struct record_writer_output){.target = loop->closed.target};
    loop->current.target.sequence++;
    if (loop->closed.has_samples)
        loop->current.target.state = INTERVAL_PARTIAL;
    loop->current_first_chunk = session_get_chunk(loop->session)->number;
    uint64_t interval = loop->writer.config->interval;
    loop->next_interval = loop->start_time + ((now - loop->start_time) / interval + 1) * interval;
    return NULL;
}

static bool is_writing(const struct record_loop *loop)
{
    return loop->checkpoint_chunk_count || loop->is_finisher_running || loop->closed.chunks.count;
}

static struct error *run_periodic_tasks(struct record_loop *loop)
{
    uint64_t now = clock_read_monotonic();
    if (now >= loop->next_tick) {
        loop->next_tick = now + TICK_PERIOD;
        show_progress(loop, now);
        loop->writer.callbacks.tick(loop->writer.callbacks.context);
    }
    if (loop->checkpoint_chunk_count && worker_is_done(&loop->checkpointer))
        reap_checkpointer(loop);
    if (loop->is_finisher_running && worker_is_done(&loop->finisher))
        reap_finisher(loop);
    /* An interval is extended while the previous one is being written. */
    if (now >= loop->next_interval && !is_writing(loop))
        TRY(close_interval(loop, now));
    TRY(take_chunk_if_due(loop, now));
    if (is_ready_to_write(loop, &loop->closed, loop->close_time))
        start_finisher(loop);
    if (!loop->checkpoint_chunk_count && now >= loop->retry_time &&
        is_ready_to_write(loop, &loop->current, loop->pending_since))
        start_checkpointer(loop);
    return NULL;
}

static struct error *sample_until_end(struct record_loop *loop)
{
    for (bool has_ended = false; !has_ended;) {
        TRY(run_periodic_tasks(loop));
        uint64_t poll_time = clock_read_monotonic() + WRITER_POLL_PERIOD;
        uint64_t deadline = is_writing(loop) ? poll_time : loop->next_interval;
        if (loop->current.chunks.count)
            deadline = MIN(deadline, MAX(poll_time, loop->retry_time));
        TRY(session_run(loop->session, MIN(deadline, MIN(loop->next_tick, loop->next_checkpoint)), &has_ended));
    }
    return NULL;
}

static struct error *finish_single(struct record_loop *loop)
{
    if (!loop->current.has_samples && loop->writer.directory->has_previous_output)
        return error_context(record_writer_create_no_samples_error(), "the old recording stays");
    return record_writer_finish_single(&loop->writer, &loop->current);
}

static struct error *finish_intervals(struct record_loop *loop)
{
    /* The last samples do not wait for the analysis of an earlier interval. If storing them fails, it is
     * retried below. */
    AUTO_ERROR struct error *store_error = record_writer_store_chunks(&loop->writer, &loop->current, false);
    if (!store_error)
        record_writer_output_drop_chunks(&loop->current, loop->current.chunks.count);
    if (loop->is_finisher_running)
        reap_finisher(loop);
    if (loop->closed.chunks.count)
        handle_interval_result(loop, record_writer_finish_interval(&loop->writer, &loop->closed, false));
    handle_interval_result(loop, record_writer_finish_interval(&loop->writer, &loop->current, true));
    if (loop->interval_flags & INTERVAL_RESULT_FAILED)
        return error_create("some intervals could not be written");
    if (loop->interval_flags & INTERVAL_RESULT_NOT_PUSHED)
        return error_create("some intervals could not be pushed");
    if (!(loop->interval_flags & INTERVAL_RESULT_SAMPLED))
        return record_writer_create_no_samples_error();
    return loop->interval_flags & INTERVAL_RESULT_SELECTED
               ? NULL
               : error_create("in no interval did every --binary get a profile");
}

struct error *record_loop_run(struct session *session, struct record_writer writer, const struct log_relay *relay)
{
    const struct record_writer_config *config = writer.config;
    if (getrandom(&writer.run_id, sizeof(writer.run_id), 0) < 0)
        return error_system("cannot generate the run ID");
    CLEANUP(record_loop_deinit)
    struct record_loop loop = {session, writer, relay,
                               .current.target = incremental_output_create(writer.directory, config->interval)};
    loop.current.target.push = writer.callbacks.push_excerpt;
    loop.current.target.push_context = writer.callbacks.context;
    TRY(session_start(session, &loop.start_time));
    loop.next_checkpoint = loop.start_time + config->checkpoint_period;
    loop.next_interval = config->interval ? loop.start_time + config->interval : UINT64_MAX;
    /* The samples taken before a failure are still written. */
    struct error *error = sample_until_end(&loop);
    error_keep_first(&error, session_drain(session));
    take_chunk(&loop);
    session_stop(session);
    if (loop.checkpoint_chunk_count)
        reap_checkpointer(&loop);
    loop.writer.relay = relay;
    struct error *output_error = config->interval ? finish_intervals(&loop) : finish_single(&loop);
    if (error && output_error)
        log_message("%s", output_error->message);
    error_keep_first(&error, output_error);
    return error;
}
