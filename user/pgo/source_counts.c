#include "pgo/source_counts.h"

#include <math.h>

struct source_counts source_counts_create(struct profile_dialect dialect)
{
    return (struct source_counts){dialect, .instances = HASH_TABLE_OF(struct source_instance, head)};
}

void source_counts_deinit(struct source_counts *counts)
{
    string_table_deinit(&counts->names);
    hash_table_deinit(&counts->instances);
    free(counts->records.items);
    free(counts->copies.items);
    string_table_deinit(&counts->symbols);
}

/* Compile units reach one header by different paths, so only the base name counts. */
uint32_t source_counts_hash_declaration(const char *file, uint32_t line)
{
    const char *name = lbasename(file);
    return hash_table_hash_bytes(name, strlen(name)) + line;
}

void source_counts_add_record(struct source_counts *counts, struct source_record record, uint32_t copy_id)
{
    ARRAY_PUSH(counts->records, record);
    if (counts->dialect.is_flow_sensitive && record.callee == SOURCE_NONE)
        ARRAY_PUSH(counts->copies,
                   (struct source_copy){record.instance, record.location, copy_id, .count = record.count});
}

static int compare_records(const void *left_record, const void *right_record)
{
    const struct source_record *left = left_record, *right = right_record;
    return source_location_compare(left->location, right->location) ?: COMPARE(left->callee, right->callee);
}

uint32_t *source_counts_index_records(const struct source_counts *counts)
{
    uint32_t *first_records = xcalloc(counts->instances.count + 1, sizeof(*first_records));
    ARRAY_FOR_EACH (record, counts->records)
        first_records[record->instance + 1]++;
    for (size_t i = 0; i < counts->instances.count; i++)
        first_records[i + 1] += first_records[i];
    return first_records;
}

static bool are_sorted(const struct source_record *records, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (compare_records(&records[i - 1], &records[i]) > 0)
            return false;
    return true;
}

/* A counting sort by instance leaves only short runs to qsort(). */
void source_counts_merge_records(struct source_counts *counts)
{
    AUTO_FREE uint32_t *ends = source_counts_index_records(counts);
    AUTO_FREE struct source_record *sorted = xcalloc(counts->records.count, sizeof(*sorted));
    ARRAY_FOR_EACH (record, counts->records)
        sorted[ends[record->instance]++] = *record;
    counts->records.count = 0;
    for (size_t instance = 0, first = 0; instance < counts->instances.count; first = ends[instance++]) {
        if (!are_sorted(sorted + first, ends[instance] - first))
            qsort(sorted + first, ends[instance] - first, sizeof(*sorted), compare_records);
        for (size_t i = first; i < ends[instance]; i++) {
            if (i > first && compare_records(&sorted[i - 1], &sorted[i]) == 0)
                counts->records.items[counts->records.count - 1].count += sorted[i].count;
            else
                ARRAY_PUSH(counts->records, sorted[i]);
        }
    }
}

/* The smallest location of an instance that has a count, or that calls an inline instance. */
struct first_location {
    struct source_location location;
    bool is_present, is_call_site;
};

double *source_counts_estimate_entries(const struct source_counts *counts)
{
    double *entries = xcalloc(counts->instances.count, sizeof(*entries));
    AUTO_FREE struct first_location *firsts = xcalloc(counts->instances.count, sizeof(*firsts));
    AUTO_FREE double *call_counts = xcalloc(counts->instances.count, sizeof(*call_counts));
    ARRAY_FOR_EACH (record, counts->records) {
        if (record->callee == SOURCE_NONE && !firsts[record->instance].is_present) {
            firsts[record->instance] = (struct first_location){record->location, .is_present = true};
            entries[record->instance] = record->count;
        }
    }
    for (uint32_t i = counts->instances.count; i--;) {
        entries[i] = fmax(entries[i], call_counts[i]);
        const struct source_instance *instance = source_counts_get_instance(counts, i);
        if (instance->parent == SOURCE_NONE)
            continue;
        struct first_location *first = &firsts[instance->parent];
        int order = first->is_present ? source_location_compare(instance->call_site, first->location) : -1;
        if (order < 0) {
            *first = (struct first_location){instance->call_site, .is_present = true, .is_call_site = true};
            call_counts[instance->parent] = entries[i];
        } else if (order == 0 && first->is_call_site) {
            call_counts[instance->parent] += entries[i];
        }
    }
    return entries;
}

double source_counts_get_max(const struct source_counts *counts)
{
    double max_count = 0;
    ARRAY_FOR_EACH (record, counts->records)
        max_count = fmax(max_count, record->count);
    return max_count;
}

void source_counts_add(struct source_counts *sum, const struct source_counts *part)
{
    AUTO_FREE uint32_t *names = xcalloc(part->names.count, sizeof(*names));
    for (size_t i = 0; i < part->names.count; i++)
        names[i] = string_table_intern(&sum->names, part->names.items[i]);
    AUTO_FREE uint32_t *instances = xcalloc(part->instances.count, sizeof(*instances));
    for (size_t i = 0; i < part->instances.count; i++) {
        struct source_instance added = *source_counts_get_instance(part, i);
        instances[i] = SOURCE_NONE;
        if (added.parent != SOURCE_NONE && instances[added.parent] == SOURCE_NONE)
            continue;
        added.parent = added.parent == SOURCE_NONE ? SOURCE_NONE : instances[added.parent];
        added.name = names[added.name];
        added.declaration = 0;
        uint32_t index = hash_table_intern(&sum->instances, &added);
        struct source_instance *instance = source_counts_get_instance(sum, index);
        if (instance->checksum && instance->checksum != added.checksum)
            continue;
        instances[i] = index;
        instance->checksum = added.checksum;
        instance->head += added.head;
        instance->executed_bytes += added.executed_bytes;
    }
    ARRAY_FOR_EACH (record, part->records) {
        uint32_t callee = record->callee == SOURCE_NONE ? SOURCE_NONE : names[record->callee];
        if (instances[record->instance] != SOURCE_NONE)
            ARRAY_PUSH(sum->records,
                       (struct source_record){instances[record->instance], record->location, callee, record->count});
    }
    uint64_t first_part = sum->copies.count;
    for (size_t i = 0; sum->dialect.is_flow_sensitive && i < part->copies.count; i++) {
        struct source_copy copy = part->copies.items[i];
        copy.instance = instances[copy.instance];
        copy.part += first_part;
        if (copy.instance != SOURCE_NONE)
            ARRAY_PUSH(sum->copies, copy);
    }
}

void source_counts_write_reply(const struct source_counts *counts, FILE *output)
{
    reply_write(output, &counts->dialect, sizeof(counts->dialect));
    reply_write_strings(output, &counts->names);
    reply_write(output, counts->instances.entries, counts->instances.count * sizeof(struct source_instance));
    reply_write(output, counts->records.items, counts->records.count * sizeof(struct source_record));
    reply_write(output, counts->copies.items, counts->copies.count * sizeof(struct source_copy));
    reply_write_strings(output, &counts->symbols);
}

struct error *source_counts_read_reply(struct source_counts *counts, struct reply *reply)
{
    reply_read_value(reply, &counts->dialect, sizeof(counts->dialect));
    reply_read_strings(reply, &counts->names);
    size_t instance_count, record_count;
    const struct source_instance *instances = reply_read_array(reply, sizeof(*instances), &instance_count);
    const struct source_record *records = reply_read_array(reply, sizeof(*records), &record_count);
    bool is_valid = true;
    for (size_t i = 0; i < instance_count; i++) {
        *(struct source_instance *)hash_table_upsert(&counts->instances, &instances[i]) = instances[i];
        is_valid &= (instances[i].parent < i || instances[i].parent == SOURCE_NONE) &&
                    instances[i].name < counts->names.count && counts->instances.count == i + 1;
    }
    for (const struct source_record *record = records; record < records + record_count; record++) {
        ARRAY_PUSH(counts->records, *record);
        is_valid &= record->instance < instance_count && isfinite(record->count) &&
                    (record->callee < counts->names.count || record->callee == SOURCE_NONE);
    }
    size_t copy_count;
    const struct source_copy *copies = reply_read_array(reply, sizeof(*copies), &copy_count);
    for (size_t i = 0; i < copy_count; i++) {
        ARRAY_PUSH(counts->copies, copies[i]);
        is_valid &= copies[i].instance < instance_count && isfinite(copies[i].count) && copies[i].count >= 0;
    }
    reply_read_strings(reply, &counts->symbols);
    return reply_check(reply, is_valid);
}
