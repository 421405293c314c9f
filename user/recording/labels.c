#include "recording/labels.h"

void labels_add(struct recording *recording, const char *key, const char *value)
{
    struct recording_label label = {.key = recording_intern(recording, key)};
    label.value = recording_intern(recording, value);
    hash_table_intern(&recording->labels, &label);
}

/* The lengths keep the name unambiguous, whatever characters the pairs hold. */
static uint32_t intern_set_name(struct recording *recording)
{
    AUTO_ARRAY(char *, pairs);
    size_t size = 1;
    HASH_TABLE_FOR_EACH (struct recording_label, label, recording->labels) {
        const char *key = recording_get_string(recording, label->key),
                   *value = recording_get_string(recording, label->value);
        char *pair = string_format("%zu:%s%zu:%s", strlen(key), key, strlen(value), value);
        ARRAY_PUSH(pairs, pair);
        size += strlen(pair);
    }
    ARRAY_SORT(pairs, compare_strings);
    AUTO_FREE char *name = xcalloc(size, 1);
    char *end = name;
    ARRAY_FOR_EACH (pair, pairs) {
        end = stpcpy(end, *pair);
        free(*pair);
    }
    return recording_intern(recording, name);
}

void labels_apply(struct recording *recording)
{
    if (!recording->labels.count)
        return;
    uint32_t set = intern_set_name(recording);
    HASH_TABLE_FOR_EACH (struct recording_label, label, recording->labels)
        label->set = set;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        sample->labels = set;
    HASH_TABLE_FOR_EACH (struct recording_range, range, recording->ranges)
        range->labels = set;
    hash_table_build_index(&recording->labels);
    hash_table_build_index(&recording->samples);
    hash_table_build_index(&recording->ranges);
}

void label_index_init(struct label_index *index, const struct recording *recording)
{
    *index = (struct label_index){recording, xcalloc(recording->strings.count, sizeof(*index->first)),
                                  xcalloc(recording->labels.count, sizeof(*index->next))};
    for (uint32_t row = recording->labels.count; row-- > 0;) {
        const struct recording_label *label = hash_table_at(&recording->labels, row);
        index->next[row] = index->first[label->set];
        index->first[label->set] = row + 1;
    }
}

void label_index_deinit(struct label_index *index)
{
    free(index->first);
    free(index->next);
}

const struct recording_label *label_index_get_next(const struct label_index *index, uint32_t set,
                                                   const struct recording_label *previous)
{
    const struct recording_label *rows = index->recording->labels.entries;
    uint32_t next = previous ? index->next[previous - rows] : index->first[set];
    return next ? &rows[next - 1] : NULL;
}

struct pair_count {
    struct recording_label pair;

    uint32_t set_count;
};

struct hash_table labels_find_common(const struct recording *recording)
{
    CLEANUP(hash_table_deinit) struct hash_table sets = HASH_TABLE_OF_KEYS(uint32_t);
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples)
        hash_table_intern(&sets, &sample->labels);
    /* A recording without samples still has the labels that it was given. */
    if (!sets.count)
        HASH_TABLE_FOR_EACH (struct recording_label, label, recording->labels)
            hash_table_intern(&sets, &label->set);
    CLEANUP(hash_table_deinit) struct hash_table counts = HASH_TABLE_OF(struct pair_count, set_count);
    struct hash_table common = HASH_TABLE_OF_KEYS(struct recording_label);
    HASH_TABLE_FOR_EACH (struct recording_label, label, recording->labels) {
        struct recording_label pair = {.key = label->key, .value = label->value};
        struct pair_count *count = hash_table_upsert(&counts, &pair);
        if (hash_table_find(&sets, &label->set) != HASH_TABLE_NONE && ++count->set_count == sets.count)
            hash_table_intern(&common, &pair);
    }
    return common;
}
