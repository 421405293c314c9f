#include "pgo/retarget/line_matcher.h"

#include "pgo/alignment/sequence_alignment.h"
#include "util/container/range_map.h"

/* The similarity that confirms a pair of functions, by the other evidence for it. */
#define MIN_SIMILARITY_UNRELATED 0.5F
#define MIN_SIMILARITY_AT_CALL_SITE 0.25F
#define SAME_FILE_BONUS 0.3F
/* The score of moved lines. One line with a call and several operands scores about 5. */
#define MIN_SCORE_WITHIN_FUNCTION 3
#define MIN_SCORE_BETWEEN_FUNCTIONS 9

enum {
    MAX_NAME_CANDIDATES = 32, /* Rust's legacy mangling gives all instantiations of a generic one name. */
    MAX_CODE_CANDIDATES = 3,
    MAX_FREQUENCY = 8,
    MAX_FRAGMENTS = 16, /* For each pair of functions. */
};

struct line_matcher {
    struct line_matches *matches;
    struct build_view *old_view, *new_view;
    struct target_scope scope;
    bool *is_paired;   /* For each target function. */
    bool **is_claimed; /* For each target function, for each item of its line sequence; allocated on first use. */
    struct sequence_ids paired; /* The old functions, in the order in which they were paired. */
    size_t visited_count;       /* Those whose callees have been compared. */
};

static bool *get_claims(struct line_matcher *matcher, uint32_t function)
{
    if (!matcher->is_claimed[function])
        matcher->is_claimed[function] = xcalloc(build_view_get_lines(matcher->new_view, function)->count, sizeof(bool));
    return matcher->is_claimed[function];
}

static bool is_in_successor(const struct line_matcher *matcher, uint32_t function)
{
    return matcher->scope.successor == LINE_MATCHER_ANY_TARGET ||
           matcher->scope.successor == feature_index_get_function(matcher->new_view->index, function)->binary;
}

static bool is_new(const struct line_matcher *matcher, uint32_t function)
{
    return is_in_successor(matcher, function) &&
           !feature_index_has_name(matcher->old_view->index,
                                   feature_index_get_name(matcher->new_view->index, function));
}

static bool is_removed(const struct line_matcher *matcher, uint32_t function)
{
    return matcher->matches->counterparts[function] == SOURCE_NONE &&
           !feature_index_has_name(matcher->new_view->index,
                                   feature_index_get_name(matcher->old_view->index, function));
}

static uint32_t get_name_hash(struct build_view *view, uint32_t function)
{
    return build_view_get_name_hash(view, feature_index_get_function(view->index, function)->name);
}

static bool have_equal_checksums(const struct line_matcher *matcher, uint32_t old_function, uint32_t new_function)
{
    return indexed_function_has_same_probes(feature_index_get_function(matcher->old_view->index, old_function),
                                            feature_index_get_function(matcher->new_view->index, new_function));
}

static struct sequence_alignment align_functions(struct line_matcher *matcher, uint32_t old_function,
                                                 uint32_t new_function)
{
    return sequence_alignment_compute(build_view_get_lines(matcher->old_view, old_function),
                                      build_view_get_lines(matcher->new_view, new_function), true);
}

static float measure_similarity(struct line_matcher *matcher, uint32_t old_function, uint32_t new_function)
{
    AUTO_FREE struct sequence_alignment alignment = align_functions(matcher, old_function, new_function);
    return alignment.similarity;
}

/* `old_items` and `new_items` are the aligned subsets of the functions' lines. */
static void apply_alignment(struct line_matcher *matcher, uint32_t old_function, const struct sequence *old_items,
                            uint32_t new_function, const struct sequence *new_items, const uint32_t *matches)
{
    const struct sequence *old_lines = build_view_get_lines(matcher->old_view, old_function);
    const struct sequence *new_lines = build_view_get_lines(matcher->new_view, new_function);
    for (size_t i = 0; i < old_items->count; i++) {
        if (matches[i] == SEQUENCE_NONE)
            continue;
        uint32_t offset = new_items->items[matches[i]].position;
        matcher->matches->lines[old_function][sequence_find(old_lines, old_items->items[i].position)] =
            (struct line_match){new_function, offset};
        get_claims(matcher, new_function)[sequence_find(new_lines, offset)] = true;
    }
}

static void match_equal_offsets(struct line_matcher *matcher, uint32_t old_function, uint32_t new_function)
{
    const struct sequence *old_lines = build_view_get_lines(matcher->old_view, old_function);
    for (size_t i = 0; i < old_lines->count; i++)
        matcher->matches->lines[old_function][i] = (struct line_match){new_function, old_lines->items[i].position};
    memset(get_claims(matcher, new_function), true,
           build_view_get_lines(matcher->new_view, new_function)->count * sizeof(bool));
}

static void pair_functions(struct line_matcher *matcher, uint32_t old_function, uint32_t new_function)
{
    if (new_function == SOURCE_NONE)
        return;
    if (have_equal_checksums(matcher, old_function, new_function)) {
        match_equal_offsets(matcher, old_function, new_function);
    } else {
        AUTO_FREE struct sequence_alignment alignment = align_functions(matcher, old_function, new_function);
        apply_alignment(matcher, old_function, build_view_get_lines(matcher->old_view, old_function), new_function,
                        build_view_get_lines(matcher->new_view, new_function), alignment.matches);
    }
    matcher->matches->counterparts[old_function] = new_function;
    matcher->is_paired[new_function] = true;
    ARRAY_PUSH(matcher->paired, old_function);
}

struct best_candidate {
    uint32_t function;
    float rating;
};

static void consider_candidate(struct best_candidate *best, uint32_t function, float rating)
{
    if (rating > best->rating)
        *best = (struct best_candidate){function, rating};
}

static bool is_in_same_file(const struct line_matcher *matcher, uint32_t old_function, uint32_t new_function)
{
    const struct feature_index *old_index = matcher->old_view->index, *new_index = matcher->new_view->index;
    return strcmp(lbasename(old_index->strings.items[feature_index_get_function(old_index, old_function)->file]),
                  lbasename(new_index->strings.items[feature_index_get_function(new_index, new_function)->file])) == 0;
}

/* Of the similar functions, that of the first binary wins, since it is the newest. */
static uint32_t find_by_name(struct line_matcher *matcher, uint32_t old_function)
{
    const struct feature_index *index = matcher->new_view->index;
    uint32_t first = feature_index_find_function(index, feature_index_get_name(matcher->old_view->index, old_function));
    struct best_candidate best = {SOURCE_NONE, -1};
    for (uint32_t i = first, tried = 0; i != SOURCE_NONE && tried < MAX_NAME_CANDIDATES; tried++) {
        const struct indexed_function *function = feature_index_get_function(index, i);
        if (i == first && function->next == SOURCE_NONE && is_in_successor(matcher, i))
            return i;
        if (function->binary >= matcher->scope.binary_limit)
            break;
        float similarity = measure_similarity(matcher, old_function, i) +
                           (is_in_same_file(matcher, old_function, i) ? SAME_FILE_BONUS : 0);
        if (similarity >= MIN_SIMILARITY_UNRELATED + SAME_FILE_BONUS)
            consider_candidate(&best, i, similarity + 2 * (float)(matcher->scope.binary_limit - function->binary));
        else if (is_in_successor(matcher, i))
            consider_candidate(&best, i, similarity);
        i = function->next;
    }
    return best.function;
}

/* Finds the function that replaces `callee` among those that the target calls in `new_rows`. */
static uint32_t find_at_call_site(struct line_matcher *matcher, uint32_t callee, uint32_t discriminator,
                                  struct feature_rows new_rows)
{
    struct best_candidate best = {SOURCE_NONE, MIN_SIMILARITY_AT_CALL_SITE};
    ARRAY_FOR_EACH (row, new_rows) {
        uint32_t candidate = feature_index_find_callee(matcher->new_view->index, *row);
        if (candidate == SOURCE_NONE)
            continue;
        bool has_same_name = get_name_hash(matcher->old_view, callee) == get_name_hash(matcher->new_view, candidate);
        float tie_breaker = feature_row_get_location(*row).discriminator == discriminator ? 0.05F : 0;
        if (has_same_name || (is_new(matcher, candidate) && !matcher->is_paired[candidate]))
            consider_candidate(&best, candidate,
                               measure_similarity(matcher, callee, candidate) + (float)has_same_name + tie_breaker);
    }
    return best.function;
}

static void pair_callees(struct line_matcher *matcher)
{
    const struct feature_index *index = matcher->old_view->index;
    while (matcher->visited_count < matcher->paired.count) {
        uint32_t caller = matcher->paired.items[matcher->visited_count++];
        ARRAY_FOR_EACH (row, feature_index_get_function(index, caller)->rows) {
            uint32_t callee = feature_index_find_callee(index, *row);
            if (callee == SOURCE_NONE || !is_removed(matcher, callee))
                continue;
            struct source_location location = feature_row_get_location(*row);
            struct line_match line =
                matcher->matches
                    ->lines[caller][sequence_find(build_view_get_lines(matcher->old_view, caller), location.offset)];
            if (line.function == SOURCE_NONE)
                continue;
            struct feature_rows new_rows = indexed_function_find_line(
                feature_index_get_function(matcher->new_view->index, line.function), line.offset);
            pair_functions(matcher, callee, find_at_call_site(matcher, callee, location.discriminator, new_rows));
        }
    }
}

/* Takes the functions whose name hash is unique first, since their callers may tell the others apart. */
static void pair_by_name_hash(struct line_matcher *matcher)
{
    AUTO_ARRAY(uint64_t, names);
    for (uint32_t i = 0; i < matcher->new_view->index->functions.count; i++)
        if (is_new(matcher, i))
            ARRAY_PUSH(names, (uint64_t)get_name_hash(matcher->new_view, i) << 32 | i);
    ARRAY_SORT(names, compare_uint64);
    for (size_t step = 0, count = matcher->matches->function_count; step < 2 * count; step++) {
        uint32_t function = step % count;
        if (!is_removed(matcher, function))
            continue;
        uint32_t hash = get_name_hash(matcher->old_view, function);
        size_t first = COUNT_WHILE(names.count, i, names.items[i] >> 32 < hash);
        size_t end = COUNT_WHILE(names.count, i, names.items[i] >> 32 <= hash);
        struct best_candidate best = {SOURCE_NONE, end - first == 1 ? -1 : 0};
        for (size_t i = first, tried = 0; i < end && tried < MAX_NAME_CANDIDATES && (step >= count || end - first == 1);
             i++) {
            uint32_t candidate = (uint32_t)names.items[i];
            if (matcher->is_paired[candidate])
                continue;
            consider_candidate(&best, candidate, measure_similarity(matcher, function, candidate));
            tried++;
        }
        pair_functions(matcher, function, best.function);
        pair_callees(matcher);
    }
}

/* The results borrow the features of the functions' line sequences. */
static struct sequence list_unmatched_lines(struct line_matcher *matcher, uint32_t function)
{
    const struct sequence *lines = build_view_get_lines(matcher->old_view, function);
    struct sequence unmatched = {.has_probes = lines->has_probes};
    for (size_t i = 0; i < lines->count; i++)
        if (matcher->matches->lines[function][i].function == SOURCE_NONE)
            ARRAY_PUSH(unmatched, lines->items[i]);
    return unmatched;
}

static struct sequence list_unclaimed_lines(struct line_matcher *matcher, uint32_t function)
{
    const struct sequence *lines = build_view_get_lines(matcher->new_view, function);
    struct sequence unclaimed = {0};
    for (size_t i = 0; i < lines->count; i++)
        if (!get_claims(matcher, function)[i])
            ARRAY_PUSH(unclaimed, lines->items[i]);
    return unclaimed;
}

/* Indexes the unclaimed lines of the functions that are new or paired. The others existed, and were not executed. */
static struct sequence_postings index_unclaimed_lines(struct line_matcher *matcher)
{
    struct sequence_postings postings = {0};
    for (uint32_t function = 0; function < matcher->new_view->index->functions.count; function++) {
        if (!is_new(matcher, function) && !(matcher->is_paired[function] && is_in_successor(matcher, function)))
            continue;
        AUTO_FREE struct sequence unclaimed = list_unclaimed_lines(matcher, function);
        ARRAY_FOR_EACH (line, unclaimed)
            sequence_postings_add(&postings, line, function);
    }
    sequence_postings_finish(&postings);
    return postings;
}

struct function_hits {
    uint32_t function;

    uint32_t count;
};

static int compare_hits(const void *left_hits, const void *right_hits)
{
    const struct function_hits *left = left_hits, *right = right_hits;
    return COMPARE(right->count, left->count) ?: COMPARE(left->function, right->function);
}

/* Returns the target functions that share the most rare features with the unmatched lines of `function`. Code moves
 * only to a new function, or from one that was removed. */
static struct sequence_ids find_by_code(struct line_matcher *matcher, const struct sequence_postings *postings,
                                        uint32_t function)
{
    AUTO_FREE struct sequence unmatched = list_unmatched_lines(matcher, function);
    struct sequence_ids ids = {0};
    ARRAY_FOR_EACH (line, unmatched)
        sequence_postings_find(postings, line, MAX_FREQUENCY, &ids);
    CLEANUP(hash_table_deinit) struct hash_table hits = HASH_TABLE_OF(struct function_hits, count);
    bool may_merge = is_removed(matcher, function);
    ARRAY_FOR_EACH (id, ids)
        if (*id != matcher->matches->counterparts[function] && (may_merge || is_new(matcher, *id)))
            ((struct function_hits *)hash_table_upsert(&hits, id))->count++;
    if (hits.count)
        qsort(hits.entries, hits.count, hits.entry_size, compare_hits);
    ids.count = 0;
    HASH_TABLE_FOR_EACH (struct function_hits, entry, hits)
        if (ids.count < MAX_CODE_CANDIDATES + unmatched.count / 16)
            ARRAY_PUSH(ids, entry->function);
    return ids;
}

static void pair_by_code(struct line_matcher *matcher, const struct sequence_postings *postings, uint32_t function)
{
    AUTO_FREE struct sequence_ids candidates = find_by_code(matcher, postings, function);
    struct best_candidate best = {SOURCE_NONE, MIN_SIMILARITY_UNRELATED};
    ARRAY_FOR_EACH (candidate, candidates) {
        if (matcher->is_paired[*candidate])
            continue;
        AUTO_FREE struct sequence_alignment alignment = align_functions(matcher, function, *candidate);
        if (alignment.score >= MIN_SCORE_WITHIN_FUNCTION)
            consider_candidate(&best, *candidate, alignment.similarity);
    }
    pair_functions(matcher, function, best.function);
    pair_callees(matcher);
}

static void match_fragments(struct line_matcher *matcher, uint32_t old_function, uint32_t new_function, float min_score)
{
    for (int i = 0; i < MAX_FRAGMENTS; i++) {
        AUTO_FREE struct sequence unmatched = list_unmatched_lines(matcher, old_function);
        AUTO_FREE struct sequence unclaimed = list_unclaimed_lines(matcher, new_function);
        if (!unclaimed.count)
            return;
        AUTO_FREE struct sequence_alignment alignment = sequence_alignment_compute(&unmatched, &unclaimed, false);
        if (alignment.score < min_score)
            return;
        apply_alignment(matcher, old_function, &unmatched, new_function, &unclaimed, alignment.matches);
    }
}

static void interpolate_lines(struct line_matcher *matcher, uint32_t function)
{
    uint32_t counterpart = matcher->matches->counterparts[function];
    const struct sequence *lines = build_view_get_lines(matcher->old_view, function);
    struct line_match *matches = matcher->matches->lines[function];
    AUTO_FREE uint32_t *offsets = xcalloc(lines->count, sizeof(*offsets));
    for (size_t i = 0; i < lines->count; i++)
        offsets[i] = matches[i].function == counterpart ? matches[i].offset : SEQUENCE_NONE;
    sequence_alignment_interpolate(lines, build_view_get_lines(matcher->new_view, counterpart), offsets,
                                   get_claims(matcher, counterpart));
    for (size_t i = 0; i < lines->count; i++)
        if (matches[i].function == SOURCE_NONE && offsets[i] != SEQUENCE_NONE)
            matches[i] = (struct line_match){counterpart, offsets[i]};
}

static void match_changed_functions(struct line_matcher *matcher)
{
    pair_callees(matcher);
    pair_by_name_hash(matcher);
    AUTO_FREE struct sequence_postings postings = index_unclaimed_lines(matcher);
    for (uint32_t i = 0; i < matcher->matches->function_count; i++)
        if (is_removed(matcher, i))
            pair_by_code(matcher, &postings, i);
    for (uint32_t i = 0; i < matcher->matches->function_count; i++) {
        if (matcher->matches->counterparts[i] != SOURCE_NONE)
            match_fragments(matcher, i, matcher->matches->counterparts[i], MIN_SCORE_WITHIN_FUNCTION);
        AUTO_FREE struct sequence_ids candidates = find_by_code(matcher, &postings, i);
        ARRAY_FOR_EACH (candidate, candidates)
            match_fragments(matcher, i, *candidate, MIN_SCORE_BETWEEN_FUNCTIONS);
    }
}

void line_matcher_run(struct line_matches *matches, struct build_view *old_view, struct build_view *new_view,
                      struct target_scope scope)
{
    size_t old_count = old_view->index->functions.count, new_count = new_view->index->functions.count;
    *matches =
        (struct line_matches){xcalloc(old_count, sizeof(uint32_t)), xcalloc(old_count, sizeof(void *)), old_count};
    AUTO_FREE bool *is_paired = xcalloc(new_count, sizeof(*is_paired));
    AUTO_FREE bool **is_claimed = xcalloc(new_count, sizeof(*is_claimed));
    struct line_matcher matcher = {matches, old_view, new_view, scope, is_paired, .is_claimed = is_claimed};
    for (uint32_t i = 0; i < old_count; i++) {
        size_t size = build_view_get_lines(old_view, i)->count * sizeof(struct line_match);
        matches->lines[i] = memset(xmalloc(size), 0xff, size);
        matches->counterparts[i] = SOURCE_NONE;
        pair_functions(&matcher, i, find_by_name(&matcher, i));
    }
    if (scope.successor != SOURCE_NONE)
        match_changed_functions(&matcher);
    ARRAY_FOR_EACH (function, matcher.paired)
        interpolate_lines(&matcher, *function);
    for (size_t i = 0; i < new_count; i++)
        free(is_claimed[i]);
    free(matcher.paired.items);
}

void line_matches_deinit(struct line_matches *matches)
{
    for (size_t i = 0; i < matches->function_count; i++)
        free(matches->lines[i]);
    free(matches->lines);
    free(matches->counterparts);
}
