#include "pgo/llvm/copy_counts.h"

#include <math.h>

static int compare_locations(const struct source_copy *left, const struct source_copy *right)
{
    return COMPARE(left->instance, right->instance) ?: source_location_compare(left->location, right->location);
}

static int compare_copies(const void *left_copy, const void *right_copy)
{
    const struct source_copy *left = left_copy, *right = right_copy;
    return compare_locations(left, right)       ?:
           COMPARE(left->part, right->part)     ?:
           COMPARE(left->id, right->id)         ?:
           COMPARE(left->count, right->count);
}

/* Keeps one copy for each ID of the first part that has the location: two builds number their copies differently. */
static void merge_copies(struct source_counts *counts)
{
    ARRAY_SORT(counts->copies, compare_copies);
    size_t merged_count = 0;
    ARRAY_FOR_EACH (copy, counts->copies) {
        struct source_copy *last = &counts->copies.items[merged_count ? merged_count - 1 : 0];
        if (!merged_count || compare_locations(last, copy) || (last->part == copy->part && last->id != copy->id))
            counts->copies.items[merged_count++] = *copy;
        else if (last->part == copy->part)
            last->count += copy->count;
    }
    counts->copies.count = merged_count;
}

static struct source_profile_line *find_line(const struct source_function *function, struct source_location location)
{
    struct source_profile_line *lines = function->lines.items;
    size_t index = COUNT_WHILE(function->lines.count, i, source_location_compare(lines[i].location, location) < 0);
    return index < function->lines.count && !source_location_compare(lines[index].location, location) ? &lines[index]
                                                                                                      : NULL;
}

/* Rounds the cumulative counts, so that the copies add up to the line's count exactly. */
static void distribute_line(struct source_profile *profile, struct source_profile_line *line,
                            const struct source_copy *copies, size_t copy_count)
{
    double total = 0, cumulative = 0;
    for (size_t i = 0; i < copy_count; i++)
        total += copies[i].count;
    /* Only another part ran the line. The loaders infer the counts of the copies that are omitted. */
    if (total <= 0 && line->count)
        copy_count = 1;
    line->first_copy = profile->copies.count;
    line->copy_count = copy_count;
    uint64_t assigned = 0;
    for (size_t i = 0; i < copy_count; i++) {
        cumulative += copies[i].count;
        uint64_t end = cumulative < total ? (uint64_t)round(cumulative / total * (double)line->count) : line->count;
        ARRAY_PUSH(profile->copies, (struct source_profile_copy){
                                        discriminator_encode_flow_sensitive(line->location.discriminator, copies[i].id),
                                        end - assigned});
        assigned = end;
    }
}

bool copy_counts_are_numbered(const struct source_counts *counts)
{
    ARRAY_FOR_EACH (copy, counts->copies)
        if (copy->id && copy->id != COPY_ID_LINE_ZERO)
            return true;
    return false;
}

void copy_counts_distribute(struct source_profile *profile, struct source_counts *counts)
{
    merge_copies(counts);
    if (!copy_counts_are_numbered(counts))
        return;
    const struct source_copy *copies = counts->copies.items;
    for (size_t first = 0, end = 0; first < counts->copies.count; first = end) {
        while (end < counts->copies.count && !compare_locations(&copies[first], &copies[end]))
            end++;
        struct source_profile_line *line =
            find_line(&profile->storage.items[copies[first].instance], copies[first].location);
        if (line)
            distribute_line(profile, line, copies + first, end - first);
    }
}
