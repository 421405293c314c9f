#include "pgo/llvm/inline_replay.h"

#include <math.h>

#define HOT_SHARE 0.99

/* Sizes are numbers of records, with those of nested instances. */
#define CALL_SIZE 5 /* An instance of this size takes about as much code as a call. */
#define HOT_SIZE 32 /* What an entry count at the hot threshold earns beyond that. */

static int compare_counts(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

/* As in LLVM's profile summary, the locations with at least this count hold HOT_SHARE of all counts. */
static double compute_hot_threshold(const struct source_counts *counts)
{
    AUTO_FREE ARRAY(double) sorted = {0};
    double total = 0, cold_total = 0;
    ARRAY_FOR_EACH (record, counts->records) {
        if (record->callee == SOURCE_NONE && record->count > 0) {
            ARRAY_PUSH(sorted, record->count);
            total += record->count;
        }
    }
    ARRAY_SORT(sorted, compare_counts);
    ARRAY_FOR_EACH (count, sorted)
        if ((cold_total += *count) > (1 - HOT_SHARE) * total)
            return *count;
    return INFINITY;
}

/* Returns which instances are too large for their entry counts, or NULL if none is. The caller frees the result. */
static bool *select_instances(const struct source_counts *counts, const double *entries)
{
    AUTO_FREE uint32_t *sizes = xcalloc(counts->instances.count, sizeof(*sizes));
    ARRAY_FOR_EACH (record, counts->records)
        sizes[record->instance]++;
    double hot_threshold = compute_hot_threshold(counts);
    bool *is_selected = NULL;
    for (uint32_t i = counts->instances.count; i--;) {
        uint32_t parent = source_counts_get_instance(counts, i)->parent;
        if (parent == SOURCE_NONE)
            continue;
        if (sizes[i] <= CALL_SIZE + HOT_SIZE * entries[i] / hot_threshold) {
            sizes[parent] += sizes[i];
            continue;
        }
        if (!is_selected)
            is_selected = xcalloc(counts->instances.count, sizeof(*is_selected));
        is_selected[i] = true;
    }
    return is_selected;
}

struct call_site {
    uint32_t instance;
    struct source_location location;
    uint32_t padding;

    double target_sum; /* Of the calls and the inline instances. */
    double max_count;  /* Of those and the location's own count. */
};

/* Returns whether `sites` has the location of `record`. */
static bool add_site_count(struct hash_table *sites, struct source_record record)
{
    uint32_t index = hash_table_find(sites, &(struct call_site){record.instance, .location = record.location});
    if (index == HASH_TABLE_NONE)
        return false;
    struct call_site *site = hash_table_at(sites, index);
    site->target_sum += record.callee == SOURCE_NONE ? 0 : record.count;
    site->max_count = fmax(site->max_count, record.count);
    return true;
}

/* Adds the calls to the selected instances. A call site's own count may be that of an argument that was hoisted out of
 * its branch, and the sum of its targets is too high if a line without discriminators has several calls. */
static void add_calls(struct source_counts *counts, const double *entries, const bool *is_selected)
{
    CLEANUP(hash_table_deinit) struct hash_table sites = HASH_TABLE_OF(struct call_site, target_sum);
    for (uint32_t i = 0; i < counts->instances.count; i++) {
        const struct source_instance *instance = source_counts_get_instance(counts, i);
        if (is_selected[i])
            hash_table_intern(&sites, &(struct call_site){instance->parent, .location = instance->call_site});
    }
    ARRAY_FOR_EACH (record, counts->records)
        if (add_site_count(&sites, *record) && record->callee == SOURCE_NONE)
            record->count = 0;
    for (uint32_t i = 0; i < counts->instances.count; i++) {
        const struct source_instance *instance = source_counts_get_instance(counts, i);
        struct source_record call = {instance->parent, instance->call_site, instance->name, entries[i]};
        add_site_count(&sites, call);
        if (is_selected[i] && call.count > 0)
            ARRAY_PUSH(counts->records, call);
    }
    HASH_TABLE_FOR_EACH (struct call_site, site, sites)
        ARRAY_PUSH(counts->records, (struct source_record){site->instance, site->location, SOURCE_NONE,
                                                           fmin(site->target_sum, site->max_count)});
}

/* The flow-sensitive copies of an instance are numbered by the function that contained it, so each selected instance
 * becomes a part of its own, after those of the top-level function. */
static void separate_copies(struct source_counts *counts, const bool *is_selected)
{
    AUTO_FREE uint64_t *part_offsets = xcalloc(counts->instances.count, sizeof(*part_offsets));
    for (uint32_t i = 0; i < counts->instances.count; i++) {
        uint32_t parent = source_counts_get_instance(counts, i)->parent;
        if (parent != SOURCE_NONE)
            part_offsets[i] = is_selected[i] ? i * counts->copies.count : part_offsets[parent];
    }
    ARRAY_FOR_EACH (copy, counts->copies)
        copy->part += part_offsets[copy->instance];
}

void inline_replay_offline_instances(struct source_counts *counts)
{
    AUTO_FREE double *entries = source_counts_estimate_entries(counts);
    AUTO_FREE bool *is_selected = select_instances(counts, entries);
    if (!is_selected)
        return;
    add_calls(counts, entries, is_selected);
    separate_copies(counts, is_selected);
    /* This leaves the index of `counts->instances` stale and gives some instances equal keys, which the sum merges. */
    for (uint32_t i = 0; i < counts->instances.count; i++) {
        struct source_instance *instance = source_counts_get_instance(counts, i);
        if (is_selected[i]) {
            instance->parent = SOURCE_NONE;
            instance->call_site = (struct source_location){0};
            instance->head = entries[i];
        }
    }
    struct source_counts merged = source_counts_create(counts->dialect);
    source_counts_add(&merged, counts);
    source_counts_merge_records(&merged);
    source_counts_deinit(counts);
    *counts = merged;
}
