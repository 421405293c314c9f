#include "pgo/retarget/count_table.h"

#include <math.h>

struct count_entry {
    uint32_t key;
    struct source_location location;
    uint32_t is_max; /* The entry has no location, and holds the largest count of `key`. */

    double count;
};

struct count_table count_table_create(void)
{
    return (struct count_table){HASH_TABLE_OF(struct count_entry, count)};
}

void count_table_deinit(struct count_table *table)
{
    hash_table_deinit(&table->counts);
}

static void add_count(struct count_table *table, uint32_t key, struct source_location location, double count)
{
    struct count_entry *entry = hash_table_upsert(&table->counts, &(struct count_entry){key, .location = location});
    count = entry->count += count;
    entry = hash_table_upsert(&table->counts, &(struct count_entry){key, .is_max = true});
    entry->count = fmax(entry->count, count);
}

void count_table_add_instances(struct count_table *table, const struct source_counts *counts)
{
    AUTO_FREE uint32_t *first_records = source_counts_index_records(counts);
    AUTO_FREE double *entries = source_counts_estimate_entries(counts);
    ARRAY_FOR_EACH (record, counts->records)
        if (record->callee == SOURCE_NONE)
            add_count(table, record->instance, record->location, record->count);
    for (uint32_t i = counts->instances.count; i--;) {
        const struct source_instance *instance = source_counts_get_instance(counts, i);
        /* A wrapper has no line of its own. */
        double entry_count = first_records[i] == first_records[i + 1] ? count_table_find_max(table, i) : entries[i];
        if (instance->parent != SOURCE_NONE && entry_count >= 0 &&
            count_table_find(table, instance->parent, instance->call_site) < 0)
            add_count(table, instance->parent, instance->call_site, entry_count);
    }
}

void count_table_add_by_definition(struct count_table *table, const struct count_table *instances,
                                   const struct source_counts *counts, const struct feature_index *index,
                                   const uint32_t *definitions)
{
    AUTO_FREE uint32_t *keys = xcalloc(counts->instances.count, sizeof(*keys));
    for (uint32_t i = 0; i < counts->instances.count; i++) {
        uint32_t function = feature_index_find_instance(index, counts, i);
        keys[i] = function == SOURCE_NONE ? SOURCE_NONE : definitions[function];
    }
    HASH_TABLE_FOR_EACH (struct count_entry, entry, instances->counts) {
        uint32_t key = keys[entry->key];
        if (key != SOURCE_NONE && !entry->is_max)
            add_count(table, key, entry->location, entry->count);
    }
}

static double find_count(const struct count_table *table, const struct count_entry *key)
{
    uint32_t entry = hash_table_find(&table->counts, key);
    return entry == HASH_TABLE_NONE ? -1 : ((const struct count_entry *)hash_table_at(&table->counts, entry))->count;
}

double count_table_find(const struct count_table *table, uint32_t key, struct source_location location)
{
    return find_count(table, &(struct count_entry){key, .location = location});
}

double count_table_find_max(const struct count_table *table, uint32_t key)
{
    return find_count(table, &(struct count_entry){key, .is_max = true});
}
