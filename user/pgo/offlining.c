#include "pgo/offlining.h"

/* Returns the instance that corresponds to `inner` when `root`, which is `inner` or an ancestor, is top-level. */
static uint32_t offline_instance(struct source_counts *counts, uint32_t inner, uint32_t root)
{
    struct source_instance key = *source_counts_get_instance(counts, inner);
    key.parent = inner == root ? SOURCE_NONE : offline_instance(counts, key.parent, root);
    if (inner == root)
        key.call_site = (struct source_location){0};
    return hash_table_intern(&counts->instances, &key);
}

static void offline_records(struct source_counts *counts, const uint32_t *first_records, uint32_t inner, uint32_t root,
                            double entry_count)
{
    uint32_t target = offline_instance(counts, inner, root);
    struct source_instance *copy = source_counts_get_instance(counts, target);
    copy->executed_bytes += source_counts_get_instance(counts, inner)->executed_bytes;
    copy->head += entry_count;
    for (size_t i = first_records[inner]; i < first_records[inner + 1]; i++) {
        struct source_record record = counts->records.items[i];
        record.instance = target;
        ARRAY_PUSH(counts->records, record);
    }
}

void offlining_add_functions(struct source_counts *counts)
{
    AUTO_FREE uint32_t *first_records = source_counts_index_records(counts);
    AUTO_FREE double *entries = source_counts_estimate_entries(counts);
    for (uint32_t inner = 0, count = counts->instances.count; inner < count; inner++)
        for (uint32_t root = inner; source_counts_get_instance(counts, root)->parent != SOURCE_NONE;
             root = source_counts_get_instance(counts, root)->parent)
            offline_records(counts, first_records, inner, root, inner == root ? entries[inner] : 0);
}
