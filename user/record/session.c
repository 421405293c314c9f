#include "record/session.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "record/files/eviction.h"
#include "record/preflight.h"
#include "record/sampling.h"
#include "record/signals.h"
#include "util/clock.h"
#include "util/log.h"

#define TICK (500 * MILLISECOND)

struct session {
    const struct session_options *options;
    int signals;
    struct btf *kernel_btf; /* NULL once the BPF object is loaded. */
    struct target target;
    struct sampling sampling;
    struct ring_reader *ring_reader;
    struct file_cache files;
    struct aggregator aggregator;
    uint64_t started, next_tick, next_drain;
    uint64_t chunk_started, chunk_start_cpu_time, first_open_chunk;
    struct session_progress earlier; /* The totals of the chunks that were taken. */
    bool needs_wider_scope, interrupted;
};

/* Each event on each CPU holds two descriptors. A launched command has kept the old limit. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* A file whose worker is idle gets its table later. */
static void wait_for_preloading(struct file_cache *files)
{
    for (file_cache_run_jobs(files); worker_pool_find_slot(&files->pool, 1) < 0; file_cache_run_jobs(files))
        worker_pool_wait(&files->pool);
}

struct error *session_prepare(struct session *session, int scratch_directory, struct string_list debug_directories)
{
    raise_descriptor_limit();
    struct sampling *sampling = &session->sampling;
    TRY(sampling_init(sampling, session->options, &session->target, session->kernel_btf));
    kernel_btf_release(&session->kernel_btf);
    aggregator_init(&session->aggregator, sampling->events.items, sampling->events.count, &sampling->settings);
    file_cache_init(&session->files, sampling->sampler, &sampling->settings, scratch_directory, debug_directories);
    TRY(ring_reader_create(sampler_get_ring_buffer_fd(sampling->sampler), &session->ring_reader));
    TRY(sampler_hide_maps_from_children());
    TRY(target_prepare(&session->target, &session->files));
    wait_for_preloading(&session->files);
    return NULL;
}

struct error *session_create(const struct session_options *options, struct session **created)
{
    CLEANUP(kernel_btf_release) struct btf *kernel_btf = NULL;
    TRY(preflight_check_running_kernel(&kernel_btf));
    int signals;
    sigset_t original_mask;
    TRY(signals_catch(&signals, &original_mask));
    struct session *session = *created = xcalloc(1, sizeof(*session));
    session->options = options;
    session->signals = signals;
    session->kernel_btf = TAKE(kernel_btf);
    session->first_open_chunk = 1;
    return target_init(&session->target, &options->target, &original_mask);
}

void session_destroy(struct session *session)
{
    if (!session)
        return;
    file_cache_deinit(&session->files);
    ring_reader_destroy(session->ring_reader);
    aggregator_deinit(&session->aggregator);
    sampling_deinit(&session->sampling);
    target_deinit(&session->target);
    kernel_btf_release(&session->kernel_btf);
    descriptor_release(&session->signals);
    free(session);
}

struct error *session_start(struct session *session, uint64_t *start_time)
{
    *start_time = session->started = session->chunk_started = session->next_tick = clock_read_monotonic();
    session->chunk_start_cpu_time = target_read_cpu_time(&session->target);
    session->next_drain = session->started + sampling_get_drain_period(&session->sampling);
    TRY(perf_events_enable(&session->sampling.opened, true));
    if (!session->options->target.command)
        log_message("sampling has started");
    return target_start(&session->target);
}

static void handle_ring_events(struct session *session)
{
    for (struct ring_event ring_event; ring_reader_read_event(session->ring_reader, &ring_event);) {
        recording_add_counter(&session->aggregator.chunk.recording, "bytes_from_kernel", ring_event.size);
        session->needs_wider_scope |= ring_event.kind == RING_EVENT_LEFT_CGROUP;
        if (ring_event.kind == RING_EVENT_FILE)
            file_cache_handle_event(&session->files, &ring_event);
        if (ring_event.kind == RING_EVENT_CGROUP) {
            target_hide_own_cgroup(&session->target, ring_event.cgroup.path);
            aggregator_name_cgroup(&session->aggregator, ring_event.cgroup.generation, ring_event.cgroup.id,
                                   ring_event.cgroup.path);
        }
    }
}

struct error *session_drain(struct session *session)
{
    CLEANUP(sampler_drain_batch_deinit) struct sampler_drain_batch batch = {0};
    TRY(sampler_drain(session->sampling.sampler, &batch));
    ring_reader_flush(session->ring_reader);
    handle_ring_events(session);
    aggregator_add(&session->aggregator, session->sampling.sampler, &batch);
    return NULL;
}

static void evict_files(struct session *session)
{
    eviction_run(&session->files, &session->aggregator.chunk, session->first_open_chunk);
    session->next_drain = clock_read_monotonic() + sampling_get_drain_period(&session->sampling);
}

const struct aggregator_chunk *session_get_chunk(const struct session *session)
{
    return &session->aggregator.chunk;
}

const struct file_cache *session_get_files(const struct session *session)
{
    return &session->files;
}

static struct session_progress count_drained(const struct session *session)
{
    const struct recording *recording = &session->aggregator.chunk.recording;
    return (struct session_progress){session->earlier.taken + recording_get_counter(recording, "samples.taken"),
                                     session->earlier.lost + recording_sum_counters(recording, "lost.")};
}

struct session_progress session_get_progress(const struct session *session)
{
    struct session_progress progress = count_drained(session);
    struct sampler_totals totals = sampler_peek_totals(session->sampling.sampler);
    progress.taken += totals.counters[COUNTER_TAKEN];
    for (int counter = COUNTER_LOST_MAP_FULL; counter <= COUNTER_LOST_TOO_MANY_FILES; counter++)
        progress.lost += totals.counters[counter];
    return progress;
}

static struct error *run_periodic_tasks(struct session *session)
{
    uint64_t now = clock_read_monotonic();
    bool tick = now >= session->next_tick;
    if (tick)
        session->next_tick = now + TICK;
    if (tick || session->needs_wider_scope)
        TRY(sampling_update(&session->sampling, session->needs_wider_scope, &session->aggregator.chunk.recording));
    session->needs_wider_scope = false;
    bool routine = now >= session->next_drain || (tick && eviction_is_urgent(&session->files));
    if (routine || sampler_needs_drain(session->sampling.sampler))
        TRY(session_drain(session));
    if (routine)
        evict_files(session);
    return NULL;
}

/* A drain also consumes ring buffer events, including the request for the next drain. So the fill level of the maps
 * decides. */
static void wait_for_work(struct session *session, uint64_t deadline)
{
    enum {
        OWN_COUNT = 3
    };
    struct pollfd pollfds[OWN_COUNT + WORKER_POOL_SIZE] = {
        {.fd = ring_reader_get_descriptor(session->ring_reader), .events = POLLIN},
        {.fd = session->signals, .events = POLLIN},
        {.fd = session->target.exit_epoll, .events = POLLIN},
    };
    file_cache_run_jobs(&session->files);
    size_t count = OWN_COUNT + worker_pool_get_descriptors(&session->files.pool, pollfds + OWN_COUNT);
    uint64_t now = clock_read_monotonic();
    bool has_work = session->needs_wider_scope || sampler_needs_drain(session->sampling.sampler);
    uint64_t wait = has_work ? 0 : deadline - MIN(now, deadline);
    ppoll(pollfds, count, &(struct timespec){wait / SECOND, wait % SECOND}, NULL);
    handle_ring_events(session);
}

static bool check_for_end(struct session *session, uint64_t end)
{
    struct signals_event caught;
    if (signals_read(session->signals, &caught)) {
        session->interrupted = true;
        target_interrupt(&session->target, caught.number, caught.from_terminal);
        return true;
    }
    if (clock_read_monotonic() < end)
        return target_has_ended(&session->target);
    target_interrupt(&session->target, SIGTERM, false);
    return true;
}

struct error *session_run(struct session *session, uint64_t deadline, bool *has_ended)
{
    uint64_t end = session->options->duration ? session->started + session->options->duration : UINT64_MAX;
    while (!(*has_ended = check_for_end(session, end))) {
        TRY(run_periodic_tasks(session));
        if (aggregator_chunk_is_full(&session->aggregator.chunk))
            return NULL;
        wait_for_work(session, MIN(MIN(deadline, end), session->next_tick));
        if (clock_read_monotonic() >= deadline && clock_read_monotonic() < end)
            return NULL;
    }
    return perf_events_enable(&session->sampling.opened, false);
}

struct aggregator_chunk session_take_chunk(struct session *session)
{
    struct recording *recording = &session->aggregator.chunk.recording;
    uint64_t now = clock_read_monotonic(),
             cpu_time = MAX(target_read_cpu_time(&session->target), session->chunk_start_cpu_time);
    recording->duration = now - session->chunk_started;
    recording->start_time = clock_read(CLOCK_REALTIME) - recording->duration;
    recording_add_counter(recording, "target.cpu_nanoseconds", cpu_time - session->chunk_start_cpu_time);
    session->chunk_started = now;
    session->chunk_start_cpu_time = cpu_time;
    sampling_add_counters(&session->sampling, recording);
    session->earlier = count_drained(session);
    evict_files(session);
    return aggregator_take_chunk(&session->aggregator, session->sampling.events.items, session->sampling.events.count);
}

void session_discard_samples(struct session *session)
{
    aggregator_discard_samples(&session->aggregator, session->sampling.events.items, session->sampling.events.count);
}

void session_release_files(struct session *session, uint64_t first_open_chunk)
{
    session->first_open_chunk = first_open_chunk;
}

static bool has_pending_sampled_file(const struct file_cache *files)
{
    HASH_TABLE_FOR_EACH (struct sampled_file, file, files->sampled)
        if (file->last_chunk && sampled_file_is_pending(file))
            return true;
    return false;
}

void session_stop(struct session *session)
{
    sampling_close_events(&session->sampling);
    ring_reader_destroy(TAKE(session->ring_reader));
    for (file_cache_run_jobs(&session->files); has_pending_sampled_file(&session->files);
         file_cache_run_jobs(&session->files))
        worker_pool_wait(&session->files.pool);
    file_cache_cancel_jobs(&session->files);
    sampler_destroy(TAKE(session->sampling.sampler));
}

bool session_was_interrupted(const struct session *session)
{
    return session->interrupted;
}

int session_wait_for_command(struct session *session)
{
    struct target *target = &session->target;
    if (!target->launch.process)
        return 0;
    /* Discards the signals that arrived while the output was written. */
    while (signals_read(session->signals, &(struct signals_event){0}))
        session->interrupted = true;
    struct pollfd pollfds[] = {{.fd = session->signals, .events = POLLIN},
                               {.fd = target->exit_epoll, .events = POLLIN}};
    if (!target_has_ended(target) && poll(pollfds, ARRAY_SIZE(pollfds), TICK / MILLISECOND) == 0) {
        log_message("waiting for %s to end; Ctrl-C leaves it running", target->launch.program);
        poll(pollfds, ARRAY_SIZE(pollfds), -1);
    }
    return target_has_ended(target) ? launch_reap(&target->launch) : 0;
}
