#include "recording/filter/binary_slice.h"

enum {
    /* A binary with over 1 / MIN_REDUCTION of a table's rows shares the table, since skipping the others is faster. */
    MIN_REDUCTION = 8,
};

/* The set `subset` with `binary` added. A set is an index into a table of these, or RECORDING_NONE if it is empty. */
struct binary_set {
    uint32_t subset, binary;

    uint32_t canonical; /* The index of this entry, or `subset` if that already contains `binary`. */
};

static const struct binary_set *get_set(const struct hash_table *sets, uint32_t set)
{
    return hash_table_at(sets, set);
}

static uint32_t add_to_set(struct hash_table *sets, uint32_t subset, uint32_t binary)
{
    if (subset != RECORDING_NONE && get_set(sets, subset)->binary == binary)
        return subset;
    size_t old_count = sets->count;
    struct binary_set *entry = hash_table_upsert(sets, &(struct binary_set){subset, .binary = binary});
    if (sets->count > old_count) {
        uint32_t member = subset;
        while (member != RECORDING_NONE && get_set(sets, member)->binary != binary)
            member = get_set(sets, member)->subset;
        entry->canonical = member == RECORDING_NONE ? old_count : subset;
    }
    return entry->canonical;
}

/* Returns for each stack the set of its frames' binaries. */
static uint32_t *compute_stack_sets(const struct recording *recording, struct hash_table *sets)
{
    uint32_t *stack_sets = xcalloc(recording->stacks.count, sizeof(*stack_sets));
    for (uint32_t i = 0; i < recording->stacks.count; i++) {
        const struct recording_stack *stack = recording_get_stack(recording, i);
        stack_sets[i] = add_to_set(sets, stack->caller == RECORDING_NONE ? RECORDING_NONE : stack_sets[stack->caller],
                                   recording_get_location(recording, stack->location)->binary);
    }
    return stack_sets;
}

void binary_row_index_init(struct binary_row_index *index, const struct recording *recording)
{
    index->count = recording->binaries.count;
    index->items = xcalloc(index->count, sizeof(*index->items));
    for (uint32_t i = 0; i < recording->locations.count; i++) {
        struct binary_rows *rows = &index->items[recording_get_location(recording, i)->binary];
        ARRAY_PUSH(rows->locations, i);
    }
}

void binary_row_index_add_samples(struct binary_row_index *index, const struct recording *recording)
{
    CLEANUP(hash_table_deinit) struct hash_table sets = HASH_TABLE_OF(struct binary_set, canonical);
    AUTO_FREE uint32_t *stack_sets = compute_stack_sets(recording, &sets);
    for (uint32_t i = 0; i < recording->samples.count; i++) {
        uint32_t stack = ((const struct recording_sample *)hash_table_at(&recording->samples, i))->stack;
        for (uint32_t set = stack == RECORDING_NONE ? RECORDING_NONE : stack_sets[stack]; set != RECORDING_NONE;
             set = get_set(&sets, set)->subset)
            ARRAY_PUSH(index->items[get_set(&sets, set)->binary].samples, i);
    }
    for (uint32_t i = 0; i < recording->ranges.count; i++) {
        const struct recording_range *range = hash_table_at(&recording->ranges, i);
        ARRAY_PUSH(index->items[range->binary].ranges, i);
    }
}

void binary_row_index_deinit(struct binary_row_index *index)
{
    ARRAY_FOR_EACH (rows, *index) {
        free(rows->locations.items);
        free(rows->samples.items);
        free(rows->ranges.items);
    }
    free(index->items);
}

static struct hash_table copy_rows(const struct hash_table *table, const uint32_t *indexes, size_t count)
{
    struct hash_table copy = {xcalloc(count, table->entry_size), count, count, table->key_size,
                              .entry_size = table->entry_size};
    for (size_t i = 0; i < count; i++)
        memcpy(hash_table_at(&copy, i), hash_table_at(table, indexes[i]), table->entry_size);
    return copy;
}

static int compare_indexes(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* Copies the stacks of `slice->samples` with their callers, and renumbers the references to them. */
static void copy_stacks(struct binary_slice *slice, const struct recording *recording)
{
    CLEANUP(hash_table_deinit) struct hash_table old_indexes = HASH_TABLE_OF_KEYS(uint32_t);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, slice->samples)
        for (uint32_t stack = sample->stack, count = old_indexes.count;
             stack != RECORDING_NONE && hash_table_intern(&old_indexes, &stack) == count; count++)
            stack = recording_get_stack(recording, stack)->caller;
    if (old_indexes.count)
        qsort(old_indexes.entries, old_indexes.count, sizeof(uint32_t), compare_indexes);
    hash_table_build_index(&old_indexes);
    slice->stacks = copy_rows(&recording->stacks, old_indexes.entries, old_indexes.count);
    HASH_TABLE_FOR_EACH (struct recording_stack, stack, slice->stacks)
        stack->caller = hash_table_find(&old_indexes, &stack->caller);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, slice->samples)
        sample->stack = hash_table_find(&old_indexes, &sample->stack);
}

void binary_slice_init(struct binary_slice *slice, const struct recording *recording, const struct binary_rows *rows)
{
    *slice = (struct binary_slice){.recording = *recording};
    if (rows && rows->samples.count <= recording->samples.count / MIN_REDUCTION) {
        slice->samples = copy_rows(&recording->samples, rows->samples.items, rows->samples.count);
        copy_stacks(slice, recording);
        slice->recording.samples = slice->samples;
        slice->recording.stacks = slice->stacks;
    }
    if (rows && rows->ranges.count <= recording->ranges.count / MIN_REDUCTION)
        slice->recording.ranges = slice->ranges = copy_rows(&recording->ranges, rows->ranges.items, rows->ranges.count);
}

void binary_slice_deinit(struct binary_slice *slice)
{
    hash_table_deinit(&slice->samples);
    hash_table_deinit(&slice->stacks);
    hash_table_deinit(&slice->ranges);
}
