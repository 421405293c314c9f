#include "import/branch_records.h"

static const char *const drop_counter_names[BRANCH_DROP_REASON_COUNT] = {
    [BRANCH_DROP_FILTERED] = "branch_records.dropped.filtered",
    [BRANCH_DROP_KERNEL] = "branch_records.dropped.kernel",
    [BRANCH_DROP_DUPLICATE] = "branch_records.dropped.duplicate",
    [BRANCH_DROP_DISCONTINUOUS] = "branch_records.dropped.discontinuous",
    [BRANCH_DROP_NO_BINARY] = "branch_records.dropped.no_binary",
};

void branch_records_init(struct branch_records *records)
{
    *records = (struct branch_records){.ranges = HASH_TABLE_OF(struct recording_range, weight)};
}

void branch_records_deinit(struct branch_records *records)
{
    hash_table_deinit(&records->ranges);
}

static bool is_same_location(struct branch_location left, struct branch_location right)
{
    return left.address == right.address && left.file == right.file;
}

/* Whether execution can fall through from `first` to `last`. */
static bool is_forward_range(struct branch_location first, struct branch_location last)
{
    return first.file == last.file && first.address <= last.address;
}

/* Hot ranges recur, and a direct-mapped cache finds them in a third of the time of the hash table. */
static struct recording_range *upsert_range(struct branch_records *records, const struct recording_range *key)
{
    uint32_t *index =
        &records->recent_ranges[(key->first * 31 + key->last * 7 + key->target) % BRANCH_RANGE_CACHE_SIZE];
    struct recording_range *ranges = records->ranges.entries;
    if (ranges && memcmp(&ranges[*index], key, offsetof(struct recording_range, weight)) == 0)
        return &ranges[*index];
    *index = hash_table_intern(&records->ranges, key);
    return hash_table_at(&records->ranges, *index);
}

/* Adds one execution of the range from `first` to the branch of `entry`. `range` has the record's event and weight. */
static void add_range(struct branch_records *records, struct recording_range *range, uint64_t first,
                      const struct branch_entry *entry, bool has_target)
{
    range->first = first;
    range->last = entry->from.address;
    range->binary = entry->from.file;
    range->target = has_target ? entry->to.address : 0;
    range->target_binary = has_target ? entry->to.file : RECORDING_NONE;
    range->mispredicted_period = has_target && entry->is_mispredicted ? range->weight.period : 0;
    recording_range_add_weights(upsert_range(records, range), range);
}

/* The entries share the period of `sample` equally, so that deeper records weigh no more in a sum. */
static struct recording_range create_range(const struct branch_records *records, const struct branch_record *record,
                                           const struct recording_sample *sample)
{
    uint64_t period;
    if (__builtin_mul_overflow(sample->weight.period, RECORDING_BRANCH_RECORD_SCALE, &period))
        period = UINT64_MAX;
    bool is_in_half = hash_table_hash_bytes(&records->record_count, sizeof(records->record_count)) & 1;
    return (struct recording_range){
        .event = sample->event,
        .cgroup = sample->cgroup,
        .labels = sample->labels,
        .is_branch_record = true,
        .weight = {sample->weight.count, period / (record->entry_count - 1)},
        .half_count = is_in_half ? sample->weight.count : 0,
    };
}

/* A branch is kept only with the range that it leads to, so N entries give N - 1 of each. Keeping the newest branch
 * too would favor taken branches over fall-throughs. An interrupt or system call returns to where it left, so the
 * entries on both sides of the kernel's are consecutive. */
static void add_entries(struct branch_records *records, const struct branch_record *record,
                        struct recording_range range)
{
    const struct branch_entry *newer = NULL;
    bool has_target = false; /* The range that `newer` leads to was added. */
    for (const struct branch_entry *entry = record->entries; entry < record->entries + record->entry_count; entry++) {
        if (entry->from.file == BRANCH_FILE_KERNEL || entry->to.file == BRANCH_FILE_KERNEL) {
            records->dropped_counts[BRANCH_DROP_KERNEL]++;
            continue;
        }
        bool is_continuous = newer && is_forward_range(entry->to, newer->from);
        if (is_continuous) {
            add_range(records, &range, entry->to.address, newer, has_target);
        } else if (newer && is_same_location(entry->from, newer->from) && is_same_location(entry->to, newer->to)) {
            records->dropped_counts[BRANCH_DROP_DUPLICATE]++;
            continue;
        } else if (newer) {
            records->dropped_counts[BRANCH_DROP_DISCONTINUOUS]++;
            if (has_target)
                add_range(records, &range, newer->from.address, newer, true);
        }
        newer = entry;
        has_target = is_continuous;
    }
    if (has_target)
        add_range(records, &range, newer->from.address, newer, true);
}

void branch_records_add(struct branch_records *records, const struct branch_record *record,
                        struct recording_sample *sample)
{
    records->record_count += record->entry_count > 0;
    records->entry_count += record->entry_count;
    sample->has_branch_record = record->entry_count > 1 && !record->is_filtered;
    if (sample->has_branch_record)
        add_entries(records, record, create_range(records, record, sample));
    else if (record->is_filtered)
        records->dropped_counts[BRANCH_DROP_FILTERED] += record->entry_count;
}

/* Translates the files and addresses of `range`. Returns false unless it lies in one ELF binary. */
static bool resolve_range(struct recording_range *range, branch_location_resolver *resolve, void *context,
                          const struct recording *recording)
{
    uint32_t file = range->binary;
    range->binary = resolve(context, (struct branch_location){range->first, file}, &range->first);
    if (range->binary == RECORDING_NONE || recording_get_binary(recording, range->binary)->kind != BINARY_ELF ||
        resolve(context, (struct branch_location){range->last, file}, &range->last) != range->binary)
        return false;
    if (range->target_binary != RECORDING_NONE)
        range->target_binary =
            resolve(context, (struct branch_location){range->target, range->target_binary}, &range->target);
    if (range->target_binary == RECORDING_NONE)
        range->target = range->mispredicted_period = 0;
    return true;
}

void branch_records_finish(const struct branch_records *records, branch_location_resolver *resolve, void *context,
                           struct recording *recording)
{
    if (!records->record_count)
        return;
    uint64_t unresolved_count = 0;
    HASH_TABLE_FOR_EACH (struct recording_range, unresolved, records->ranges) {
        struct recording_range range = *unresolved;
        if (resolve_range(&range, resolve, context, recording))
            recording_add_range(recording, &range);
        else if (unresolved->target_binary != RECORDING_NONE)
            unresolved_count += range.weight.count;
    }
    recording_add_counter(recording, "branch_records.count", records->record_count);
    recording_add_counter(recording, "branch_records.entries", records->entry_count);
    for (size_t i = 0; i < BRANCH_DROP_REASON_COUNT; i++)
        recording_add_counter(recording, drop_counter_names[i], records->dropped_counts[i]);
    recording_add_counter(recording, drop_counter_names[BRANCH_DROP_NO_BINARY], unresolved_count);
}
