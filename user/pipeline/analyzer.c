#include "pipeline/analyzer.h"

#include "pipeline/binary_worker.h"
#include "pipeline/kernel_profile.h"
#include "pipeline/profile_sums.h"
#include "recording/binary_globs.h"
#include "store/profile_files.h"
#include "symbolize/symbolize.h"
#include "util/log.h"
#include "util/process/worker_pool.h"
#include "util/text/text.h"

struct analyzer {
    const struct recording *recording;
    struct recording *symbolized; /* The same recording, if there are symbols to add; otherwise NULL. */
    const struct log_relay *relay;
    /* By binary index: */
    struct binary_stats *stats;
    struct binary_worker_job *jobs;
    struct profile_results *results;
    struct binary_row_index row_index;
};

static void analyzer_init(struct analyzer *analyzer, const struct recording *recording,
                          const struct binary_locator *locator, uint32_t event, struct profile_results *results)
{
    size_t count = recording->binaries.count;
    *results = (struct profile_results){xcalloc(count, sizeof(*results->items)), .count = count};
    *analyzer = (struct analyzer){recording, .stats = binary_stats_compute(recording, event),
                                  .jobs = xcalloc(count, sizeof(*analyzer->jobs)), .results = results};
    binary_row_index_init(&analyzer->row_index, recording);
    for (uint32_t i = 0; i < count; i++) {
        analyzer->jobs[i] =
            (struct binary_worker_job){recording, locator, i, &analyzer->row_index.items[i], .event = event};
        const char *reason = binary_locator_get_unreadable_reason(recording, i);
        results->items[i].error_message = reason ? text_make_printable(reason) : NULL;
    }
}

static void analyzer_deinit(struct analyzer *analyzer)
{
    free(analyzer->stats);
    free(analyzer->jobs);
    binary_row_index_deinit(&analyzer->row_index);
}

static bool needs_symbols(const struct binary_worker_job *job, const struct binary_stats *stats,
                          enum analyzer_scope scope)
{
    const struct recording_binary *binary = recording_get_binary(job->recording, job->binary);
    if (binary->kind == BINARY_UNREAD || binary->kind == BINARY_KERNEL_NAMES ||
        (binary->kind == BINARY_ANONYMOUS && !job->locator->source) ||
        (binary->kind != BINARY_ANONYMOUS && scope == ANALYZER_SCOPE_JIT))
        return false;
    if (binary->symbols == SYMBOLS_LINES)
        return stats->unnamed;
    return stats->size && (binary->symbols == SYMBOLS_NONE || scope != ANALYZER_SCOPE_UNSYMBOLIZED);
}

static void plan_symbols(struct analyzer *analyzer, struct recording *recording, enum analyzer_scope scope)
{
    analyzer->symbolized = recording;
    for (uint32_t i = 0; i < recording->binaries.count; i++)
        analyzer->jobs[i].symbolize = needs_symbols(&analyzer->jobs[i], &analyzer->stats[i], scope);
}

/* Why a binary gets no profile, or NULL. */
static const char *get_skip_reason(const struct analyzer *analyzer, uint32_t binary, const struct export_format *format)
{
    uint32_t event = analyzer->jobs[binary].event;
    if (analyzer->results->items[binary].filter == PROFILE_EXCLUDED)
        return "not selected by --binary";
    const char *kernel_reason =
        kernel_profile_get_skip_reason(analyzer->recording, binary, format, analyzer->jobs[binary].is_selected);
    if (kernel_reason)
        return kernel_reason;
    if (event == RECORDING_NONE ||
        (!format->write_samples && recording_get_event(analyzer->recording, event)->kind == EVENT_OTHER))
        return "the event gives no execution counts; record time, cycles, instructions or branches";
    if (analyzer->stats[binary].countable)
        return NULL;
    return analyzer->stats[binary].sampled ? "no samples of the event that counts come from; record for longer"
                                           : "no samples in this binary; record for longer, or while it is busy";
}

static void plan_profiles(struct analyzer *analyzer, const struct analyzer_request *request, uint32_t event)
{
    AUTO_FREE bool *matched = binary_globs_match(analyzer->recording, &request->binaries);
    struct inference_totals totals = inference_totals_compute(analyzer->recording, event);
    binary_row_index_add_samples(&analyzer->row_index, analyzer->recording);
    for (uint32_t i = 0; i < analyzer->results->count; i++) {
        struct profile_result *result = &analyzer->results->items[i];
        analyzer->jobs[i].is_selected = matched && matched[i];
        if (matched)
            result->filter = matched[i] ? PROFILE_SELECTED : PROFILE_EXCLUDED;
        const char *skip_reason = get_skip_reason(analyzer, i, request->format);
        if (skip_reason && !result->error_message)
            result->error_message = xstrdup(skip_reason);
        if (result->error_message)
            continue;
        analyzer->jobs[i].profile = request;
        analyzer->jobs[i].totals = totals;
    }
    profile_sums_plan(analyzer->recording, analyzer->stats, request, analyzer->results);
    ARRAY_FOR_EACH (sum, analyzer->results->sums)
        ARRAY_FOR_EACH (binary, sum->binaries)
            analyzer->jobs[*binary].is_summed = true;
}

static void finish_job(const struct analyzer *analyzer, const struct binary_worker_job *job, struct worker *worker)
{
    struct profile_result *result = &analyzer->results->items[job->binary];
    CLEANUP(reply_deinit) struct reply reply = {0};
    AUTO_ERROR struct error *error = reply_receive(&reply, worker);
    if (!error && job->symbolize)
        error = symbolize_apply_reply(analyzer->symbolized, job->binary, &reply);
    if (!error)
        error = binary_worker_read_result(job, &reply, result);
    /* A missing file is no error if only symbols were requested, and the recording has some. */
    bool has_symbols = recording_get_binary(analyzer->recording, job->binary)->symbols != SYMBOLS_NONE ||
                       recording_is_kernel_binary(analyzer->recording, job->binary);
    if (error && !result->error_message && (job->profile || !has_symbols))
        result->error_message = text_make_printable(error->message);
}

struct queued_job {
    size_t size;
    struct binary_worker_job *job;
};

static int compare_sizes_descending(const void *left, const void *right)
{
    return COMPARE(((const struct queued_job *)right)->size, ((const struct queued_job *)left)->size);
}

static struct error *run_jobs(const struct analyzer *analyzer)
{
    AUTO_ARRAY(struct queued_job, queue);
    for (uint32_t i = 0; i < analyzer->results->count; i++)
        if (analyzer->jobs[i].symbolize || analyzer->jobs[i].profile)
            ARRAY_PUSH(queue, (struct queued_job){analyzer->stats[i].size, &analyzer->jobs[i]});
    ARRAY_SORT(queue, compare_sizes_descending);
    if (queue.count > WORKER_POOL_SIZE)
        memory_release_freed_blocks();
    CLEANUP(worker_pool_deinit) struct worker_pool pool = {0};
    struct binary_worker_job *running[WORKER_POOL_SIZE];
    for (size_t started_count = 0, limit = worker_pool_get_limit(); started_count < queue.count || pool.count;) {
        for (int slot; started_count < queue.count && (slot = worker_pool_find_slot(&pool, limit)) >= 0;) {
            running[slot] = queue.items[started_count++].job;
            struct worker_job job = binary_worker_create_job(running[slot]);
            TRY(worker_pool_start(&pool, slot, &job));
        }
        log_progress(analyzer->relay, "analysing binaries: %zu of %zu done", started_count - pool.count, queue.count);
        worker_pool_wait(&pool);
        for (int slot; (slot = worker_pool_take_done(&pool)) >= 0;)
            finish_job(analyzer, running[slot], &pool.workers[slot]);
    }
    log_progress_end();
    return NULL;
}

struct error *analyzer_symbolize(struct recording *recording, const struct binary_locator *locator,
                                 enum analyzer_scope scope, const bool *reported_binaries)
{
    CLEANUP(profile_results_deinit) struct profile_results results;
    CLEANUP(analyzer_deinit) struct analyzer analyzer;
    analyzer_init(&analyzer, recording, locator, RECORDING_NONE, &results);
    plan_symbols(&analyzer, recording, scope);
    for (uint32_t i = 0; reported_binaries && i < results.count; i++)
        analyzer.jobs[i].is_selected = reported_binaries[i];
    TRY(run_jobs(&analyzer));
    for (uint32_t i = 0; scope != ANALYZER_SCOPE_JIT && i < results.count; i++) {
        const char *message = results.items[i].error_message ?: results.items[i].warning;
        enum binary_kind kind = recording_get_binary(recording, i)->kind;
        if (message && kind != BINARY_ANONYMOUS && kind != BINARY_KERNEL_NAMES &&
            (!reported_binaries || reported_binaries[i]))
            log_message("%s: %s", recording_get_binary_name(recording, i), message);
    }
    return NULL;
}

/* `symbolized` is as in struct analyzer. */
static struct error *build_profiles(const struct recording *recording, const struct analyzer_request *request,
                                    struct profile_results *results, struct recording *symbolized)
{
    uint32_t event;
    TRY(analyzer_select_event(recording, request->event, &event));
    CLEANUP(analyzer_deinit) struct analyzer analyzer;
    analyzer_init(&analyzer, recording, &request->locator, event, results);
    analyzer.relay = request->relay;
    plan_profiles(&analyzer, request, event);
    if (symbolized)
        plan_symbols(&analyzer, symbolized, ANALYZER_SCOPE_ALL);
    TRY(run_jobs(&analyzer));
    TRY(profile_sums_build(recording, event, request, results));
    profile_files_assign_names(recording, analyzer.stats, request->format, results);
    return NULL;
}

struct error *analyzer_build_profiles(const struct recording *recording, const struct analyzer_request *request,
                                      struct profile_results *results)
{
    return build_profiles(recording, request, results, NULL);
}

struct error *analyzer_symbolize_and_build_profiles(struct recording *recording, const struct analyzer_request *request,
                                                    struct profile_results *results)
{
    return build_profiles(recording, request, results, recording);
}

struct error *analyzer_select_event(const struct recording *recording, const char *name, uint32_t *event)
{
    if (!name) {
        uint32_t counting_event = recording_get_counting_event(recording);
        *event = counting_event == RECORDING_NONE && recording->events.count ? 0 : counting_event;
        return NULL;
    }
    AUTO_FREE char *names = xstrdup("");
    for (*event = 0; *event < recording->events.count; ++*event) {
        const char *event_name = recording_get_event_name(recording, *event);
        if (strcmp(event_name, name) == 0)
            return NULL;
        names = reconcat(names, names, *event ? ", " : "", event_name, NULL);
    }
    return error_create("the recording has no event '%s'; it has %s", name, *names ? names : "none");
}

static struct error *check_glob(const struct recording *recording, const char *glob,
                                const struct profile_results *results)
{
    AUTO_FREE bool *matched = binary_globs_match(recording, &(struct string_list){.items = &glob, .count = 1});
    uint32_t first_match = RECORDING_NONE;
    for (uint32_t i = 0; i < results->count; i++) {
        if (matched[i] && results->items[i].file_name)
            return NULL;
        if (matched[i] && first_match == RECORDING_NONE)
            first_match = i;
    }
    if (first_match == RECORDING_NONE)
        return kernel_profile_check_unmatched_glob(glob) ?: binary_globs_require_match(recording, glob);
    AUTO_FREE char *sampled = binary_globs_list_candidates(recording);
    return error_create("--binary %s: no profile for %s: %s (sampled: %s)", glob,
                        recording_get_binary_name(recording, first_match), results->items[first_match].error_message,
                        sampled);
}

struct error *analyzer_check_globs(const struct recording *recording, const struct string_list *globs,
                                   const struct profile_results *results)
{
    ARRAY_FOR_EACH (glob, *globs)
        TRY(check_glob(recording, *glob, results));
    return NULL;
}
