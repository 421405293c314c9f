#include "recording/sum.h"

#include <sys/param.h>

#include "recording/filter/thread_ids.h"
#include "recording/kernel/kernel_frames.h"
#include "recording/limits.h"
#include "recording/merge.h"

enum {
    TRUNCATED_DEPTH = 4, /* What `record` keeps by default. */
    MIN_DEPTH = 2,       /* Caller and callee: the number of such stacks follows the size of the code. */
    MIN_LIMITED_ROW_COUNT = 1 << 16,
    MAX_VOTED_EVENTS = 16, /* Bounds the search of the counters in a malformed recording. */
};

struct error *recording_sum_check_units(const struct recording *sum, const struct recording *part)
{
    CLEANUP(string_table_deinit) struct string_table names = {0};
    HASH_TABLE_FOR_EACH (struct recording_event, event, sum->events)
        string_table_intern(&names, recording_get_string(sum, event->name));
    HASH_TABLE_FOR_EACH (struct recording_event, event, part->events) {
        const char *name = recording_get_string(part, event->name);
        uint32_t index = string_table_intern(&names, name);
        if (index < sum->events.count && recording_get_event(sum, index)->kind != event->kind)
            return error_create("event %s is weighted in another unit than in the recording that it is added to; "
                                "import samples from `perf script` text that has periods, or keep them apart",
                                name);
    }
    return NULL;
}

static uint32_t copy_innermost_frames(struct recording *recording, const struct hash_table *stacks, uint32_t stack,
                                      uint32_t depth)
{
    if (stack == RECORDING_NONE || !depth)
        return RECORDING_NONE;
    const struct recording_stack *row = hash_table_at(stacks, stack);
    return recording_add_stack(recording, copy_innermost_frames(recording, stacks, row->caller, depth - 1),
                               row->location);
}

/* Keeps `depth` user frames and the kernel leaf. `original` has the stacks that `stack` refers to. */
static uint32_t copy_truncated_stack(struct recording *recording, const struct recording *original, uint32_t stack,
                                     uint32_t depth)
{
    uint32_t user_stack = kernel_frames_get_user_stack(original, stack);
    uint32_t copy = copy_innermost_frames(recording, &original->stacks, user_stack, depth);
    return user_stack == stack ? copy
                               : recording_add_stack(recording, copy, recording_get_stack(original, stack)->location);
}

/* Locations stay, so that the frames which are dropped can still be symbolized. */
static void truncate_stacks(struct recording *recording, uint32_t depth)
{
    const struct recording original = *recording;
    CLEANUP(hash_table_deinit) struct hash_table stacks = recording->stacks, samples = recording->samples;
    recording->stacks = HASH_TABLE_OF_KEYS(struct recording_stack);
    recording->samples = HASH_TABLE_OF(struct recording_sample, weight);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, samples) {
        sample->stack = copy_truncated_stack(recording, &original, sample->stack, depth);
        recording_add_sample(recording, sample);
    }
}

/* The two kinds of counting event, as bits. */
enum {
    HAS_BRANCHES = 1,
    HAS_OTHER_COUNTING_EVENT = 2,
};

static unsigned classify_event(const struct recording_event *event)
{
    return event->kind == EVENT_BRANCHES ? HAS_BRANCHES : event->kind == EVENT_OTHER ? 0 : HAS_OTHER_COUNTING_EVENT;
}

static unsigned classify_events(const struct recording *recording)
{
    unsigned kinds = 0;
    HASH_TABLE_FOR_EACH (struct recording_event, event, recording->events)
        kinds |= classify_event(event);
    return kinds;
}

/* Whether `recording` lacks a kind of counting event that `other` has. */
static bool lacks_counting_event(const struct recording *recording, const struct recording *other)
{
    unsigned kinds = classify_events(recording);
    return kinds && (classify_events(other) & ~kinds);
}

/* Release 0.2.0 merged hosts with and without a branch counter, and marked no sample. Both kinds have votes then. */
static bool is_unmarked_mixture(const struct recording *recording)
{
    unsigned kinds = 0;
    for (uint32_t event = 0; event < MIN(recording->events.count, MAX_VOTED_EVENTS); event++) {
        AUTO_FREE char *votes = concat(RECORDING_VOTES_PREFIX, recording_get_event_name(recording, event), NULL);
        kinds |= recording_get_counter(recording, votes) ? classify_event(recording_get_event(recording, event)) : 0;
    }
    if (kinds != (HAS_BRANCHES | HAS_OTHER_COUNTING_EVENT))
        return false;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        if (sample->is_unpaired)
            return false;
    return true;
}

static void mark_unpaired_samples(struct recording *recording)
{
    CLEANUP(hash_table_deinit) struct hash_table samples = recording->samples;
    recording->samples = HASH_TABLE_OF(struct recording_sample, weight);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, samples) {
        sample->is_unpaired = classify_event(recording_get_event(recording, sample->event)) != 0;
        recording_add_sample(recording, sample);
    }
}

static bool is_empty(const struct recording *recording)
{
    return recording->strings.count == 1 && !recording->events.count && !recording->start_time &&
           !recording->duration && !recording->provenance.count;
}

/* Runs whenever the sample rows have doubled, so that its total time is linear in them. */
static void limit_thread_ids(struct recording_sum *sum)
{
    struct recording *total = sum->recording;
    if (total->samples.count < MAX(2 * sum->limited_row_count, MIN_LIMITED_ROW_COUNT))
        return;
    thread_ids_limit(total);
    if (sum->stack_limit && total->samples.count > sum->stack_limit / 2)
        sum->omits_thread_ids |= thread_ids_remove(total);
    sum->limited_row_count = total->samples.count;
}

struct error *recording_sum_add(struct recording_sum *sum, struct recording *part)
{
    struct recording *total = sum->recording;
    TRY(recording_sum_check_units(total, part));
    if (is_unmarked_mixture(part))
        mark_unpaired_samples(part);
    if (is_empty(total)) {
        recording_deinit(total);
        *total = *part;
        recording_init(part);
        return NULL;
    }
    if (sum->depth)
        truncate_stacks(part, sum->depth);
    if (sum->omits_thread_ids)
        thread_ids_remove(part);
    if (lacks_counting_event(total, part))
        mark_unpaired_samples(total);
    if (lacks_counting_event(part, total))
        mark_unpaired_samples(part);
    recording_merge(total, part, NULL);
    limit_thread_ids(sum);
    if (sum->stack_limit && total->stacks.count > sum->stack_limit && sum->depth != MIN_DEPTH) {
        sum->depth = sum->depth ? MIN_DEPTH : TRUNCATED_DEPTH;
        truncate_stacks(total, sum->depth);
    }
    return NULL;
}

/* Gives a binary without a code hash that of the binary with the same build ID, if there is exactly one. Returns
 * whether any row now has a duplicate key. */
static bool assign_unknown_code_hashes(struct recording *recording)
{
    /* For each build ID: 0, its only code hash, or RECORDING_NONE if it has several. */
    AUTO_FREE uint32_t *hashes = xcalloc(recording->strings.count, sizeof(*hashes));
    HASH_TABLE_FOR_EACH (struct recording_binary, binary, recording->binaries)
        if (binary->code_hash)
            hashes[binary->build_id] = hashes[binary->build_id] ? RECORDING_NONE : binary->code_hash;
    bool assigned = false;
    HASH_TABLE_FOR_EACH (struct recording_binary, binary, recording->binaries) {
        uint32_t hash = hashes[binary->build_id];
        if (binary->kind == BINARY_ELF && !binary->code_hash && hash && hash != RECORDING_NONE) {
            binary->code_hash = hash;
            assigned = true;
        }
    }
    return assigned;
}

struct error *recording_sum_finish(struct recording_sum *sum)
{
    if (assign_unknown_code_hashes(sum->recording)) {
        CLEANUP(recording_deinit) struct recording with_duplicates = *sum->recording;
        recording_init(sum->recording);
        recording_merge(sum->recording, &with_duplicates, NULL);
    }
    provenance_normalize(&sum->recording->provenance);
    thread_ids_limit(sum->recording);
    return recording_check_limits(sum->recording);
}
