#include "recording/provenance/provenance.h"

#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "recording/recording.h"

static uint64_t hash_set_name(const struct recording *recording, uint32_t set)
{
    const char *name = recording_get_string(recording, set);
    return XXH3_64bits(name, strlen(name));
}

/* Returns the number of `hashes`, which are sorted. There is at least one. */
static size_t hash_label_sets(const struct recording *recording, uint64_t **hashes)
{
    AUTO_FREE bool *is_set = xcalloc(recording->strings.count, sizeof(*is_set));
    is_set[0] = !recording->labels.count;
    HASH_TABLE_FOR_EACH (struct recording_label, label, recording->labels)
        is_set[label->set] = true;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        is_set[sample->labels] = true;
    *hashes = xcalloc(recording->strings.count, sizeof(**hashes));
    size_t count = 0;
    for (uint32_t string = 0; string < recording->strings.count; string++)
        if (is_set[string])
            (*hashes)[count++] = hash_set_name(recording, string);
    return array_sort_distinct(*hashes, count);
}

void provenance_assign(struct recording *recording, uint64_t run_id, uint64_t first, uint64_t end)
{
    AUTO_FREE uint64_t *hashes = NULL;
    size_t count = hash_label_sets(recording, &hashes);
    for (size_t i = 0; i < count && first + i < end; i++)
        ARRAY_PUSH(recording->provenance,
                   (struct chunk_range){run_id, first + i, i + 1 < count ? first + i + 1 : end, hashes[i]});
}

void provenance_append(struct provenance *sum, const struct provenance *part)
{
    ARRAY_FOR_EACH (range, *part)
        ARRAY_PUSH(*sum, *range);
}

static int compare_ranges(const void *left_range, const void *right_range)
{
    const struct chunk_range *left = left_range, *right = right_range;
    return COMPARE(left->run_id, right->run_id)
        ?: COMPARE(left->label_hash, right->label_hash) ?: COMPARE(left->first, right->first);
}

void provenance_normalize(struct provenance *provenance)
{
    ARRAY_SORT(*provenance, compare_ranges);
    size_t count = 0;
    ARRAY_FOR_EACH (range, *provenance) {
        struct chunk_range *last = count ? &provenance->items[count - 1] : NULL;
        if (last && last->run_id == range->run_id && last->label_hash == range->label_hash && range->first <= last->end)
            last->end = MAX(last->end, range->end);
        else
            provenance->items[count++] = *range;
    }
    provenance->count = count;
}

struct provenance provenance_select_label_sets(const struct recording *recording, const bool *is_selected)
{
    CLEANUP(hash_table_deinit) struct hash_table hashes = HASH_TABLE_OF_KEYS(uint64_t);
    for (uint32_t string = 0; string < recording->strings.count; string++)
        if (is_selected[string])
            hash_table_intern(&hashes, &(uint64_t){hash_set_name(recording, string)});
    struct provenance selected = {0};
    ARRAY_FOR_EACH (range, recording->provenance)
        if (hash_table_find(&hashes, &range->label_hash) != HASH_TABLE_NONE)
            ARRAY_PUSH(selected, *range);
    return selected;
}

uint64_t provenance_count_chunks(const struct provenance *provenance)
{
    uint64_t count = 0;
    ARRAY_FOR_EACH (range, *provenance)
        count = saturating_add(count, range->end - range->first);
    return count;
}
