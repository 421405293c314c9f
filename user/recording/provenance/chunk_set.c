#include "recording/provenance/chunk_set.h"

#include <search.h>
#include <sys/param.h>

/* Ranges that overlap compare as equal. */
static int compare_disjoint(const void *left_range, const void *right_range)
{
    const struct chunk_range *left = left_range, *right = right_range;
    return COMPARE(left->run_id, right->run_id) ?: (left->first >= right->end) - (left->end <= right->first);
}

/* Adjacent ranges compare as equal too. */
static int compare_separated(const void *left_range, const void *right_range)
{
    const struct chunk_range *left = left_range, *right = right_range;
    return COMPARE(left->run_id, right->run_id) ?: (left->first > right->end) - (left->end < right->first);
}

void chunk_set_deinit(struct chunk_set *set)
{
    tdestroy(TAKE(set->root), free);
}

static void add_range(struct chunk_set *set, struct chunk_range range)
{
    for (struct chunk_range **node; (node = tfind(&range, &set->root, compare_separated));) {
        AUTO_FREE struct chunk_range *neighbor = *node;
        range.first = MIN(range.first, neighbor->first);
        range.end = MAX(range.end, neighbor->end);
        tdelete(neighbor, &set->root, compare_separated);
    }
    if (!tsearch(xmemdup(&range, sizeof(range), sizeof(range)), &set->root, compare_separated))
        xmalloc_failed(sizeof(range));
}

void chunk_set_add(struct chunk_set *set, const struct provenance *chunks)
{
    ARRAY_FOR_EACH (range, *chunks)
        add_range(set, *range);
}

bool chunk_set_contains(const struct chunk_set *set, const struct provenance *chunks)
{
    ARRAY_FOR_EACH (range, *chunks) {
        const struct chunk_range **node = tfind(range, &set->root, compare_disjoint);
        if (!node || (*node)->first > range->first || (*node)->end < range->end)
            return false;
    }
    return true;
}

bool chunk_set_intersects(const struct chunk_set *set, const struct provenance *chunks)
{
    ARRAY_FOR_EACH (range, *chunks)
        if (tfind(range, &set->root, compare_disjoint))
            return true;
    return false;
}

bool chunk_set_are_equal(const struct provenance *left, const struct provenance *right)
{
    CLEANUP(chunk_set_deinit) struct chunk_set left_set = {0}, right_set = {0};
    chunk_set_add(&left_set, left);
    chunk_set_add(&right_set, right);
    return chunk_set_contains(&left_set, right) && chunk_set_contains(&right_set, left);
}
