/* The Viterbi algorithm, with one state for each line shift. */
#include "pgo/match/alignment.h"

enum {
    MAX_SHIFT = 127, /* Lines that moved further mostly land outside their function. */
    STATE_COUNT = 2 * MAX_SHIFT + 1,
    UNMOVED = MAX_SHIFT,
    WORD_BITS = 64,
    /* Scores. A plain line matches almost anywhere, so several are needed to outweigh an edit. */
    LINE_SCORE = 10,
    DISCRIMINATOR_SCORE = 4,
    CALL_SCORE = 15,
    UNMOVED_BONUS = 1,
    EDIT_COST = 20,
    COST_PER_LINE = 1,
};

struct viterbi_step {
    uint64_t edited[STATE_COUNT / WORD_BITS + 1]; /* For each state, whether its best predecessor is `best_state`. */
    uint32_t best_state;
};

static int compare_entries(const void *left_entry, const void *right_entry)
{
    const struct source_map_entry *left = left_entry, *right = right_entry;
    return COMPARE(left->function, right->function) ?: COMPARE(left->offset, right->offset) ?: COMPARE(left->feature, right->feature);
}

static int get_match_score(uint64_t feature)
{
    if (feature >= FEATURE_CALL(0))
        return CALL_SCORE;
    return feature == FEATURE_LINE ? LINE_SCORE : DISCRIMINATOR_SCORE;
}

static void add_match_scores(const struct source_map *map, struct source_map_entry entry, int64_t *scores)
{
    struct source_map_entry from = {entry.feature, entry.function,
                                    entry.offset > MAX_SHIFT ? entry.offset - MAX_SHIFT : 0};
    struct source_map_span span = source_map_find(map, from, entry.offset + MAX_SHIFT);
    for (const struct source_map_entry *found = span.first; found != span.end; found++)
        scores[UNMOVED + found->offset - entry.offset] +=
            get_match_score(entry.feature) + (found->offset == entry.offset ? UNMOVED_BONUS : 0);
}

static uint32_t find_best_state(const int64_t *scores)
{
    uint32_t best = UNMOVED;
    for (uint32_t state = 0; state < STATE_COUNT; state++)
        if (scores[state] > scores[best])
            best = state;
    return best;
}

static void allow_edit(int64_t *scores, struct viterbi_step *step)
{
    step->best_state = find_best_state(scores);
    int64_t best_score = scores[step->best_state];
    for (int state = 0; state < STATE_COUNT; state++) {
        int64_t edited_score = best_score - EDIT_COST - COST_PER_LINE * abs(state - (int)step->best_state);
        if (edited_score > scores[state]) {
            scores[state] = edited_score;
            step->edited[state / WORD_BITS] |= UINT64_C(1) << state % WORD_BITS;
        }
    }
}

static void align_function(const struct source_map *map, const struct source_map_entry *entries, size_t count,
                           struct hash_table *moved)
{
    AUTO_FREE struct viterbi_step *steps = xcalloc(count, sizeof(*steps));
    int64_t scores[STATE_COUNT] = {[UNMOVED] = EDIT_COST + COST_PER_LINE * MAX_SHIFT};
    for (size_t i = 0; i < count; i++) {
        if (entries[i].feature == FEATURE_LINE)
            allow_edit(scores, &steps[i]);
        add_match_scores(map, entries[i], scores);
    }
    uint32_t state = find_best_state(scores);
    for (size_t i = count; i--;) {
        if (state != UNMOVED && entries[i].feature == FEATURE_LINE)
            hash_table_intern(moved, &entries[i]);
        if (steps[i].edited[state / WORD_BITS] >> state % WORD_BITS & 1)
            state = steps[i].best_state;
    }
}

void alignment_find_moved_lines(const struct source_map *map, struct source_map_entry *entries, size_t count,
                                struct hash_table *moved)
{
    qsort(entries, count, sizeof(*entries), compare_entries);
    for (size_t start = 0, end = 0; start < count; start = end) {
        bool all_match = true;
        for (; end < count && entries[end].function == entries[start].function; end++)
            all_match &= source_map_contains(map, entries[end]);
        if (!all_match)
            align_function(map, entries + start, end - start, moved);
    }
}
