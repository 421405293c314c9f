#include "store/directory_merger.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "recording/sort.h"
#include "store/archive.h"
#include "store/intervals.h"
#include "store/parts/part_planner.h"
#include "util/log.h"

enum {
    PROBE_GROWTH_FACTOR = 8,
    MANY_PARTS = 16,
};

struct directory_merger {
    const struct merge_request *request;
    struct archive_index *archives;
    struct input_parts parts;
    struct part_accumulator accumulator;
    struct provenance counted; /* The chunks of `request->previous` and of the parts that were read. */
    struct chunk_set counted_set;
};

static void directory_merger_deinit(struct directory_merger *merger)
{
    input_parts_deinit(&merger->parts);
    part_accumulator_deinit(&merger->accumulator);
    free(merger->counted.items);
    chunk_set_deinit(&merger->counted_set);
}

/* Whether `path` is the shared archive or a file beside intervals, which a shell glob for the intervals also
 * matches. */
static bool is_beside_intervals(const char *path)
{
    AUTO_FREE char *resolved = lrealpath(path),
                   *parent = string_format("%.*s.", (int)(lbasename(resolved) - resolved), resolved);
    struct stat status;
    if (stat(path, &status) || (S_ISDIR(status.st_mode) && strcmp(lbasename(resolved), ARCHIVE_DIRECTORY) != 0))
        return false;
    AUTO_CLOSE int directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return intervals_exist(directory);
}

static struct error *list_parts(struct directory_merger *merger)
{
    const struct merge_request *request = merger->request;
    for (size_t index = 0; index < request->inputs.count; index++) {
        const char *input = request->inputs.items[index];
        size_t first = merger->parts.count;
        if (request->objects->is_url(input))
            TRY(request->objects->list(input, request->filter->range, &merger->parts));
        else if (request->preserves_single_part || !is_beside_intervals(input))
            TRY(input_parts_add_directory(&merger->parts, input, request->omits_growing_intervals));
        for (size_t i = first; i < merger->parts.count; i++)
            merger->parts.items[i].input_index = index;
    }
    return NULL;
}

static void mark_counted(struct directory_merger *merger, const struct provenance *chunks)
{
    provenance_append(&merger->counted, chunks);
    chunk_set_add(&merger->counted_set, chunks);
}

/* A running `record` may have added chunks since the head was read. So the head is updated, and each part that
 * overlaps `excluded` by its turn stays pending. */
static struct error *read_local_part(struct input_part *part, const struct chunk_set *excluded,
                                     struct part_accumulator *accumulator, struct recording *binaries)
{
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    struct error *error = input_part_read(part, &recording);
    if (error)
        return input_part_handle_failure(part, error);
    part->head.provenance.count = 0;
    provenance_append(&part->head.provenance, &recording.provenance);
    if (chunk_set_intersects(excluded, &recording.provenance))
        return NULL;
    return part_accumulator_add(accumulator, part, &recording, binaries);
}

/* The number of leading `parts` that one call can read: objects of one input, or else a single local part. */
static size_t measure_batch(struct input_part *const *parts, size_t count)
{
    size_t length = 1;
    while (length < count && parts[0]->kind == PART_OBJECT && parts[length]->input_index == parts[0]->input_index)
        length++;
    return length;
}

static struct error *read_batch(const struct merge_request *request, struct input_part_list batch,
                                const struct chunk_set *excluded, struct part_accumulator *accumulator,
                                struct recording *binaries)
{
    if (batch.items[0]->kind != PART_OBJECT)
        return read_local_part(batch.items[0], excluded, accumulator, binaries);
    AUTO_FREE struct input_part_list uncounted = {0};
    ARRAY_FOR_EACH (part, batch)
        if (!chunk_set_intersects(excluded, &(*part)->head.provenance))
            ARRAY_PUSH(uncounted, *part);
    return request->objects->read(request->inputs.items[batch.items[0]->input_index], uncounted, accumulator);
}

static int compare_newest_first(const void *left_part, const void *right_part)
{
    const struct input_part *left = *(struct input_part *const *)left_part,
                            *right = *(struct input_part *const *)right_part;
    return COMPARE(right->head.times.end, left->head.times.end) ?: COMPARE(left->size, right->size);
}

static struct input_part_list list_pending_parts(const struct directory_merger *merger)
{
    struct input_part_list parts = {0};
    ARRAY_FOR_EACH (part, merger->parts)
        if (part->state == PART_PENDING)
            ARRAY_PUSH(parts, part);
    return parts;
}

/* For a search that may end at any part: the batches grow with `done`, the number of `parts` that were read. */
static struct input_part_list get_probe_batch(struct input_part_list parts, size_t done)
{
    size_t limit = MIN(parts.count - done, 1 + done * PROBE_GROWTH_FACTOR);
    return (struct input_part_list){parts.items + done, .count = measure_batch(parts.items + done, limit)};
}

/* Ages count from the newest part with selected samples. Only its content tells, so parts are read until one has. */
static struct error *find_newest_time(struct directory_merger *merger)
{
    AUTO_FREE struct input_part_list parts = list_pending_parts(merger);
    ARRAY_SORT(parts, compare_newest_first);
    uint64_t *newest_time = &merger->accumulator.filter.newest_time;
    struct part_filter_options options = {TIME_RANGE_ALL, .labels = merger->request->filter->labels};
    for (size_t done = 0; done < parts.count && !*newest_time && parts.items[done]->head.times.end;) {
        struct input_part_list batch = get_probe_batch(parts, done);
        CLEANUP(part_accumulator_deinit) struct part_accumulator scratch;
        part_accumulator_init(&scratch, &options);
        TRY(read_batch(merger->request, batch, &(struct chunk_set){0}, &scratch, NULL));
        ARRAY_FOR_EACH (part, batch) {
            if ((*part)->has_selected_samples)
                *newest_time = MAX(*newest_time, (*part)->head.times.end);
            if ((*part)->state == PART_READ)
                (*part)->state = PART_PENDING;
        }
        done += batch.count;
    }
    return NULL;
}

/* Reads the parts of `chosen` from `*done` on that belong to one input, and advances `*done`. */
static struct error *read_input(struct directory_merger *merger, struct input_part_list chosen, size_t *done)
{
    size_t index = chosen.items[*done]->input_index;
    CLEANUP(recording_deinit) struct recording binaries;
    recording_init(&binaries);
    while (*done < chosen.count && chosen.items[*done]->input_index == index) {
        log_progress(NULL, "merging: %zu of %zu recordings done", *done, chosen.count);
        struct input_part_list batch = {chosen.items + *done,
                                        .count = measure_batch(chosen.items + *done, chosen.count - *done)};
        TRY(read_batch(merger->request, batch, &merger->counted_set, &merger->accumulator, &binaries));
        ARRAY_FOR_EACH (part, batch)
            if ((*part)->state == PART_READ)
                mark_counted(merger, &(*part)->head.provenance);
        *done += batch.count;
    }
    if (merger->archives && binaries.binaries.count)
        archive_index_add(merger->archives, &binaries, merger->request->inputs.items[index]);
    return NULL;
}

/* Where a sum turns out to be corrupt, the next round chooses the parts that it had replaced. */
static struct error *read_parts(struct directory_merger *merger)
{
    for (;;) {
        AUTO_FREE struct input_part_list chosen = part_planner_choose(&merger->parts, &merger->counted);
        if (!chosen.count)
            return NULL;
        for (size_t done = 0; done < chosen.count;)
            TRY(read_input(merger, chosen, &done));
    }
}

/* `part` overlaps the counted chunks in part, but what --label selects of it may have all or none of them. */
static struct error *read_selection_of_part(struct directory_merger *merger, struct input_part *part)
{
    const struct merge_request *request = merger->request;
    struct input_part_list batch = {&part, .count = 1};
    struct part_filter_options options = {TIME_RANGE_ALL, .labels = request->filter->labels};
    CLEANUP(part_accumulator_deinit) struct part_accumulator scratch;
    part_accumulator_init(&scratch, &options);
    TRY(read_batch(request, batch, &(struct chunk_set){0}, &scratch, NULL));
    if (part->state != PART_READ)
        return NULL;
    part->state = PART_PENDING;
    if (chunk_set_intersects(&merger->counted_set, &scratch.sum.provenance)) {
        /* With this head, an object cannot be read again to find the match. */
        merger->accumulator.filter.labels.matched_count++;
        part->head.provenance.count = 0;
        provenance_append(&part->head.provenance, &scratch.sum.provenance);
        return NULL;
    }
    TRY(read_batch(request, batch, &(struct chunk_set){0}, &merger->accumulator, NULL));
    if (part->state == PART_READ)
        mark_counted(merger, &part->head.provenance);
    return NULL;
}

static struct error *read_selections_of_pending_parts(struct directory_merger *merger)
{
    ARRAY_FOR_EACH (part, merger->parts)
        if (part->state == PART_PENDING && !chunk_set_contains(&merger->counted_set, &part->head.provenance))
            TRY(read_selection_of_part(merger, part));
    return NULL;
}

/* An interval that was read while it grew has no parts to name, and an error would stop every later merge. */
static struct error *report_partial_overlap(const struct merge_request *request, const struct input_part *part)
{
    if (part->kind == PART_INTERVAL) {
        log_message("%s is omitted: another sum has some of its checkpoints, and an interval cannot be split",
                    part->name);
        return NULL;
    }
    AUTO_ERROR struct error *error = error_create(
        "%s shares some of its recordings with another sum, and a sum cannot be split; name the others as inputs too%s",
        part->name, request->rejects_partial_overlap ? ", or leave it out" : ". They are omitted");
    if (request->rejects_partial_overlap)
        return TAKE(error);
    log_message("%s", error->message);
    return NULL;
}

/* Objects that a roll-up replaces are the normal case, and are not logged. */
static struct error *check_unread_parts(const struct directory_merger *merger, struct merge_result *result)
{
    size_t duplicate_count = 0, pending_count = 0;
    const char *duplicate = NULL;
    ARRAY_FOR_EACH (part, merger->parts) {
        result->skipped_count += part->state == PART_FAILED;
        if (part->state != PART_PENDING)
            continue;
        pending_count++;
        if (!chunk_set_contains(&merger->counted_set, &part->head.provenance))
            TRY(report_partial_overlap(merger->request, part));
        else if (part->kind != PART_OBJECT && !duplicate_count++)
            duplicate = part->name;
    }
    if (duplicate_count)
        log_message("recordings that are also in another input or in the output, and count once: %zu, such as %s",
                    duplicate_count, duplicate);
    result->is_redundant =
        pending_count && merger->request->previous.count && !merger->accumulator.filter.selected_count;
    if (result->skipped_count && result->skipped_count == merger->parts.count)
        return error_create("none of the %s can be read",
                            merger->parts.items[0].kind == PART_OBJECT ? "objects" : "intervals");
    return NULL;
}

/* The parts that the output already has were not read. They are now, until one matches --label. */
static struct error *check_labels_of_pending_parts(struct directory_merger *merger)
{
    const struct label_filter *labels = &merger->accumulator.filter.labels;
    AUTO_FREE struct input_part_list parts = list_pending_parts(merger);
    for (size_t done = 0; done < parts.count && !labels->matched_count;) {
        struct input_part_list batch = get_probe_batch(parts, done);
        TRY(read_batch(merger->request, batch, &(struct chunk_set){0}, &merger->accumulator, NULL));
        done += batch.count;
    }
    return labels->matched_count ? NULL : label_filter_finish(labels);
}

static int compare_events(const struct recording *sum, uint32_t left, uint32_t right)
{
    AUTO_FREE char *left_votes = concat(RECORDING_VOTES_PREFIX, recording_get_event_name(sum, left), NULL);
    AUTO_FREE char *right_votes = concat(RECORDING_VOTES_PREFIX, recording_get_event_name(sum, right), NULL);
    return COMPARE(recording_get_event(sum, right)->kind != EVENT_OTHER, recording_get_event(sum, left)->kind != EVENT_OTHER)
        ?: COMPARE(recording_get_counter(sum, right_votes), recording_get_counter(sum, left_votes))
        ?: strcmp(recording_get_event_name(sum, left), recording_get_event_name(sum, right));
}

static void warn_about_unused_events(const struct recording *sum)
{
    HASH_TABLE_FOR_EACH (struct recording_counter, counter, sum->counters) {
        const char *name = recording_get_string(sum, counter->name);
        if (strncmp(name, RECORDING_VOTES_PREFIX, strlen(RECORDING_VOTES_PREFIX)) != 0)
            continue;
        name += strlen(RECORDING_VOTES_PREFIX);
        if (strcmp(name, recording_get_event_name(sum, 0)) != 0)
            log_message("some directories were sampled with %s, which cannot be added to %s; export and report "
                        "use those with --event %s",
                        name, recording_get_event_name(sum, 0), name);
    }
}

static struct error *finish_sum(struct part_accumulator *accumulator)
{
    struct recording *sum = &accumulator->sum;
    if (!sum->samples.count)
        return error_create("none of the inputs has any samples");
    TRY(recording_sum_finish(&accumulator->adder));
    if (accumulator->untraced_count && sum->ranges.count)
        log_message("%zu of %zu input recordings have no branch traces and contribute little to branch probabilities",
                    accumulator->untraced_count, accumulator->filter.selected_count);
    uint32_t first = 0;
    for (uint32_t event = 1; event < sum->events.count; event++)
        if (compare_events(sum, event, first) < 0)
            first = event;
    recording_sort(sum, first);
    warn_about_unused_events(sum);
    return NULL;
}

static struct error *sum_inputs(struct directory_merger *merger, struct merge_result *result)
{
    const struct merge_request *request = merger->request;
    struct part_accumulator *accumulator = &merger->accumulator;
    TRY(list_parts(merger));
    if (!merger->parts.count)
        return error_create("the inputs have no recording%s",
                            time_filter_is_active(&accumulator->filter.times) ? " in the time range" : "");
    if (merger->parts.count >= MANY_PARTS)
        memory_retain_freed_blocks();
    accumulator->omits_votes = request->preserves_single_part && merger->parts.count == 1;
    part_planner_select(&merger->parts, &accumulator->filter);
    if (request->filter->half_life)
        TRY(find_newest_time(merger));
    mark_counted(merger, &request->previous);
    TRY(read_parts(merger));
    if (request->filter->labels.count)
        TRY(read_selections_of_pending_parts(merger));
    TRY(check_unread_parts(merger, result));
    if (result->is_redundant)
        return request->filter->labels.count ? check_labels_of_pending_parts(merger) : NULL;
    TRY(part_filter_finish(&accumulator->filter));
    return accumulator->omits_votes ? NULL : finish_sum(accumulator);
}

struct error *directory_merger_run(const struct merge_request *request, struct recording *sum,
                                   struct archive_index *archives, struct merge_result *result)
{
    *result = (struct merge_result){0};
    CLEANUP(directory_merger_deinit) struct directory_merger merger = {request, .archives = archives};
    part_accumulator_init(&merger.accumulator, request->filter);
    struct error *error = sum_inputs(&merger, result);
    log_progress_end();
    if (error || result->is_redundant)
        return error;
    recording_deinit(sum);
    *sum = merger.accumulator.sum;
    recording_init(&merger.accumulator.sum);
    ARRAY_FOR_EACH (input, request->inputs)
        if (archives && !request->objects->is_url(*input))
            archive_index_add_missing(archives, sum, *input);
    return NULL;
}
