#include "pgo/alignment/sequence.h"

#include <math.h>

#include "util/container/hash_table.h"
#include "util/container/range_map.h"

#define MAX_SCORE 6.0F
#define CHANCE_SIMILARITY 0.33F /* Unrelated lines of one function are rarely more similar. */
#define EDITED_LINE_FACTOR 0.4F /* Lets a line whose text is unchanged win over a similar one. */

static const float feature_weights[FEATURE_KIND_COUNT] = {
    [FEATURE_KIND_DISCRIMINATOR] = 0.25F, [FEATURE_KIND_COLUMN] = 1, [FEATURE_KIND_COLUMN_GAP] = 1,
    [FEATURE_KIND_OPERATION] = 0.75F,     [FEATURE_KIND_CALLEE] = 3, [FEATURE_KIND_TOKEN] = 1,
};

void sequence_add_feature(struct sequence *sequence, uint32_t position, uint32_t feature)
{
    if (!sequence->count || sequence->items[sequence->count - 1].position != position)
        ARRAY_PUSH(*sequence, (struct sequence_item){.position = position});
    sequence->items[sequence->count - 1].feature_count++;
    ARRAY_PUSH(sequence->features, feature);
}

static int compare_features(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static void finish_item(struct sequence_item *item, uint32_t *features)
{
    qsort(features, item->feature_count, sizeof(*features), compare_features);
    uint32_t count = 0, code_count = 0;
    for (uint32_t i = 0; i < item->feature_count; i++) {
        if (count && features[i] == features[count - 1])
            continue;
        enum feature_kind kind = feature_get_kind(features[count++] = features[i]);
        *(kind < FEATURE_KIND_TOKEN ? &item->code_weight : &item->token_weight) += feature_weights[kind];
        code_count += kind < FEATURE_KIND_TOKEN;
        item->text = kind == FEATURE_KIND_TEXT ? features[i] : 0;
    }
    item->features = features;
    item->feature_count = count;
    item->hash = hash_table_hash_bytes(features, code_count * sizeof(*features));
}

void sequence_finish(struct sequence *sequence)
{
    uint32_t *features = sequence->features.items;
    ARRAY_FOR_EACH (item, *sequence) {
        uint32_t added_count = item->feature_count;
        finish_item(item, features);
        features += added_count;
    }
}

void sequence_deinit(struct sequence *sequence)
{
    free(sequence->items);
    free(sequence->features.items);
}

uint32_t sequence_find(const struct sequence *sequence, uint32_t position)
{
    size_t index = COUNT_WHILE(sequence->count, i, sequence->items[i].position < position);
    return index < sequence->count && sequence->items[index].position == position ? index : SEQUENCE_NONE;
}

static float sum_shared_weights(const struct sequence_item *left, const struct sequence_item *right)
{
    float shared = 0;
    for (uint32_t i = 0, j = 0; i < left->feature_count && j < right->feature_count;) {
        uint32_t left_feature = left->features[i], right_feature = right->features[j];
        shared += left_feature == right_feature ? feature_weights[feature_get_kind(left_feature)] : 0;
        i += left_feature <= right_feature;
        j += left_feature >= right_feature;
    }
    return shared;
}

/* The similarity is the weighted Dice coefficient. Items with few features cannot get a large score. */
struct sequence_comparison sequence_compare_items(const struct sequence_item *left, const struct sequence_item *right)
{
    bool has_text = left->text && right->text;
    float total = left->code_weight + right->code_weight + (has_text ? left->token_weight + right->token_weight : 0);
    float similarity = total > 0 ? 2 * sum_shared_weights(left, right) / total : 0;
    float scale = fminf(total / 2, MAX_SCORE);
    if (has_text && left->text == right->text)
        return (struct sequence_comparison){1, 1 + scale * (0.8F + 0.2F * similarity)};
    float score = scale * (similarity - CHANCE_SIMILARITY) / (1 - CHANCE_SIMILARITY);
    return (struct sequence_comparison){similarity, has_text ? EDITED_LINE_FACTOR * score : score};
}

/* Key 0 is the item's hash, and key N its feature N - 1. Returns false for a feature that is not distinctive. */
static bool get_key(const struct sequence_item *item, uint32_t index, uint64_t *key)
{
    *key = (uint64_t)(index ? item->features[index - 1] : item->hash) << 32;
    if (!index)
        return item->code_weight > 0;
    enum feature_kind kind = feature_get_kind(item->features[index - 1]);
    return kind == FEATURE_KIND_OPERATION || kind == FEATURE_KIND_CALLEE || kind == FEATURE_KIND_TEXT;
}

void sequence_postings_add(struct sequence_postings *postings, const struct sequence_item *item, uint32_t id)
{
    uint64_t key;
    for (uint32_t i = 0; i <= item->feature_count; i++)
        if (get_key(item, i, &key))
            ARRAY_PUSH(*postings, key | id);
}

void sequence_postings_finish(struct sequence_postings *postings)
{
    postings->count = array_sort_distinct(postings->items, postings->count);
}

void sequence_postings_find(const struct sequence_postings *postings, const struct sequence_item *item,
                            size_t max_frequency, struct sequence_ids *ids)
{
    uint64_t key;
    for (uint32_t index = 0; index <= item->feature_count; index++) {
        if (!get_key(item, index, &key))
            continue;
        size_t first = COUNT_WHILE(postings->count, i, postings->items[i] < key), end = first;
        while (end < postings->count && end - first <= max_frequency && postings->items[end] >> 32 == key >> 32)
            end++;
        for (size_t i = first; i < end && end - first <= max_frequency; i++)
            ARRAY_PUSH(*ids, (uint32_t)postings->items[i]);
    }
}
