#include "store/parts/part_planner.h"

enum {
    /* Finding an exact cover is NP-complete, so only this many orders are tried. */
    ATTEMPT_LIMIT = 4
};

struct part_candidate {
    struct input_part *part;
    uint64_t chunk_count;
    unsigned priority; /* How many attempts have left some of its chunks out. */
    bool is_chosen;
};

struct part_candidates {
    struct part_candidate *items;
    size_t count, capacity;
};

static int compare_preferred_first(const void *left_candidate, const void *right_candidate)
{
    const struct part_candidate *left = left_candidate, *right = right_candidate;
    return COMPARE(right->priority, left->priority)
        ?: COMPARE(right->chunk_count, left->chunk_count)
        ?: COMPARE(left->part->head.times.start, right->part->head.times.start)
        ?: COMPARE(left->part->kind, right->part->kind) ?: strcmp(left->part->name, right->part->name);
}

static struct part_candidates list_candidates(struct input_parts *parts)
{
    struct part_candidates candidates = {0};
    ARRAY_FOR_EACH (part, *parts)
        if (part->state == PART_PENDING)
            ARRAY_PUSH(candidates,
                       (struct part_candidate){part, .chunk_count = provenance_count_chunks(&part->head.provenance)});
    return candidates;
}

/* Visits the parts from the smallest to the largest. */
static void exclude_inexact_sums(struct input_parts *parts, struct part_filter *filter)
{
    AUTO_FREE struct part_candidates candidates = list_candidates(parts);
    ARRAY_SORT(candidates, compare_preferred_first);
    CLEANUP(chunk_set_deinit) struct chunk_set in_smaller_parts = {0}, inside_range = {0}, outside_range = {0};
    for (size_t i = candidates.count; i-- > 0;) {
        struct input_part *part = candidates.items[i].part;
        const struct provenance *chunks = &part->head.provenance;
        bool is_in_range = time_filter_matches(&filter->times, part->head.times);
        bool is_mostly_outside = time_filter_is_mostly_outside(&filter->times, part->head.times);
        bool is_exact = is_in_range && !is_mostly_outside && !chunk_set_intersects(&outside_range, chunks) &&
                        !part_filter_is_too_long(filter, part->head.times.start, part->head.times.end);
        if (!is_exact && chunk_set_contains(&in_smaller_parts, chunks)) {
            part->state = PART_EXCLUDED;
        } else if (is_mostly_outside && chunk_set_intersects(&inside_range, chunks)) {
            time_filter_omit(&filter->times, part->head.times, part->name);
            part->state = PART_EXCLUDED;
        } else {
            chunk_set_add(is_in_range ? &inside_range : &outside_range, chunks);
        }
        chunk_set_add(&in_smaller_parts, chunks);
    }
}

void part_planner_select(struct input_parts *parts, struct part_filter *filter)
{
    if (!part_filter_uses_times(filter))
        return;
    ARRAY_FOR_EACH (part, *parts)
        if (part->state == PART_PENDING)
            time_filter_add_times(&filter->times, part->head.times);
    exclude_inexact_sums(parts, filter);
    ARRAY_FOR_EACH (part, *parts)
        if (part->state == PART_PENDING && !time_filter_select(&filter->times, part->head.times, part->name))
            part->state = PART_EXCLUDED;
}

/* Returns whether the choice has all chunks. Raises the priority of each candidate of which it lacks some. */
static bool choose_greedily(struct part_candidates candidates, const struct provenance *counted)
{
    ARRAY_SORT(candidates, compare_preferred_first);
    CLEANUP(chunk_set_deinit) struct chunk_set covered = {0};
    chunk_set_add(&covered, counted);
    ARRAY_FOR_EACH (candidate, candidates) {
        candidate->is_chosen = !chunk_set_intersects(&covered, &candidate->part->head.provenance);
        if (candidate->is_chosen)
            chunk_set_add(&covered, &candidate->part->head.provenance);
    }
    bool is_complete = true;
    ARRAY_FOR_EACH (candidate, candidates) {
        bool is_covered = chunk_set_contains(&covered, &candidate->part->head.provenance);
        candidate->priority += !is_covered;
        is_complete &= is_covered;
    }
    return is_complete;
}

static int compare_pointers(const void *left, const void *right)
{
    return COMPARE(*(struct input_part *const *)left, *(struct input_part *const *)right);
}

struct input_part_list part_planner_choose(struct input_parts *parts, const struct provenance *counted)
{
    AUTO_FREE struct part_candidates candidates = list_candidates(parts);
    struct input_part_list chosen = {0};
    bool is_complete = false;
    for (unsigned attempt = 0; !is_complete && attempt < ATTEMPT_LIMIT; attempt++) {
        is_complete = choose_greedily(candidates, counted);
        if (attempt && !is_complete)
            continue;
        chosen.count = 0;
        ARRAY_FOR_EACH (candidate, candidates)
            if (candidate->is_chosen)
                ARRAY_PUSH(chosen, candidate->part);
    }
    ARRAY_SORT(chosen, compare_pointers);
    return chosen;
}
