#include "recording/filter/thread_ids.h"

enum {
    MAX_ID_COUNT = 4096,
    MAX_ROW_COUNT = 1 << 21, /* Of the samples that keep their IDs. */
    MIN_ID_COUNT = 64,       /* These are kept whatever their row count. */
};

/* A thread, or a process if `tid` is 0. */
struct id_usage {
    uint32_t pid, tid;

    uint64_t sample_count;
    size_t row_count;
};

static int compare_most_samples_first(const void *left_usage, const void *right_usage)
{
    const struct id_usage *left = left_usage, *right = right_usage;
    int order = COMPARE(right->sample_count, left->sample_count);
    return order ?: COMPARE(left->pid, right->pid) ?: COMPARE(left->tid, right->tid);
}

/* Sorts `usages`, removes the entries past the limits, and returns whether there were any. */
static bool truncate_usages(struct hash_table *usages)
{
    if (usages->count <= MIN_ID_COUNT)
        return false;
    struct id_usage *sorted = usages->entries;
    qsort(sorted, usages->count, sizeof(*sorted), compare_most_samples_first);
    for (size_t index = 0, row_count = 0; index < usages->count; index++) {
        row_count += sorted[index].row_count;
        if (index == MAX_ID_COUNT || (index >= MIN_ID_COUNT && row_count > MAX_ROW_COUNT)) {
            usages->count = index;
            hash_table_build_index(usages);
            return true;
        }
    }
    return false;
}

/* Returns a copy of `samples` with the IDs that are in `kept`, which is keyed by thread or by process. */
static struct hash_table copy_with_ids(const struct hash_table *samples, const struct hash_table *kept, bool by_thread)
{
    struct recording copy = {.samples = HASH_TABLE_OF(struct recording_sample, weight)};
    HASH_TABLE_FOR_EACH (struct recording_sample, original, *samples) {
        struct recording_sample sample = *original;
        if (hash_table_find(kept, (uint32_t[]){sample.pid, by_thread ? sample.tid : 0}) == HASH_TABLE_NONE) {
            sample.tid = 0;
            if (!by_thread)
                sample.pid = sample.process_command = 0;
        }
        recording_add_sample(&copy, &sample);
    }
    return copy.samples;
}

static void replace_samples(struct recording *recording, struct hash_table samples)
{
    hash_table_deinit(&recording->samples);
    recording->samples = samples;
}

static void limit_ids(struct recording *recording, bool by_thread)
{
    CLEANUP(hash_table_deinit) struct hash_table usages = HASH_TABLE_OF(struct id_usage, sample_count);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        if (!(by_thread ? sample->tid : sample->pid))
            continue;
        struct id_usage *usage = hash_table_upsert(&usages, (uint32_t[]){sample->pid, by_thread ? sample->tid : 0});
        usage->sample_count = saturating_add(usage->sample_count, sample->weight.count);
        usage->row_count++;
    }
    if (truncate_usages(&usages))
        replace_samples(recording, copy_with_ids(&recording->samples, &usages, by_thread));
}

void thread_ids_limit(struct recording *recording)
{
    limit_ids(recording, true);
    limit_ids(recording, false);
}

struct hash_table thread_ids_copy_samples_without(const struct hash_table *samples)
{
    return copy_with_ids(samples, &HASH_TABLE_OF(struct id_usage, sample_count), false);
}

bool thread_ids_remove(struct recording *recording)
{
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        if (sample->pid || sample->tid) {
            replace_samples(recording, thread_ids_copy_samples_without(&recording->samples));
            return true;
        }
    }
    return false;
}
