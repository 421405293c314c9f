#include "pgo/probes/probe_sum.h"

enum {
    SIDE_COUNT = 2
};

struct probe_sides {
    uint32_t instance;
    uint32_t index;

    double counts[SIDE_COUNT];
    bool is_present[SIDE_COUNT];
};

struct instance_sides {
    double shared_counts[SIDE_COUNT]; /* Summed over the probes that both sides have. */
};

static struct probe_sides *get_sides(struct hash_table *probes, const struct source_record *record)
{
    return hash_table_upsert(probes, (uint32_t[]){record->instance, record->location.offset});
}

void probe_sum_add(struct source_counts *sum, const struct source_counts *part)
{
    size_t first_added = sum->records.count;
    source_counts_add(sum, part);
    CLEANUP(hash_table_deinit) struct hash_table probes = HASH_TABLE_OF(struct probe_sides, counts);
    for (size_t i = 0; i < sum->records.count; i++) {
        const struct source_record *record = &sum->records.items[i];
        struct probe_sides *probe = get_sides(&probes, record);
        probe->counts[i >= first_added] += record->callee == SOURCE_NONE ? record->count : 0;
        probe->is_present[i >= first_added] = true;
    }
    AUTO_FREE struct instance_sides *instances = xcalloc(sum->instances.count, sizeof(*instances));
    HASH_TABLE_FOR_EACH (struct probe_sides, probe, probes)
        for (size_t side = 0; side < SIDE_COUNT && probe->is_present[0] && probe->is_present[1]; side++)
            instances[probe->instance].shared_counts[side] += probe->counts[side];
    size_t kept_count = 0;
    for (size_t i = 0; i < sum->records.count; i++) {
        struct source_record record = sum->records.items[i];
        size_t side = i >= first_added;
        const double *shared = instances[record.instance].shared_counts;
        if (record.callee == SOURCE_NONE && shared[!side] > 0 && !get_sides(&probes, &record)->is_present[!side]) {
            if (shared[side] <= 0)
                continue;
            record.count *= 1 + shared[!side] / shared[side];
        }
        sum->records.items[kept_count++] = record;
    }
    sum->records.count = kept_count;
    source_counts_merge_records(sum);
}
