#include "pgo/match/profile_match.h"

#include <sys/param.h>

#include "pgo/match/alignment.h"
#include "pgo/match/name_match.h"
#include "pgo/source_name.h"

enum {
    /* An unchanged function may lack code for one line, and for one more in every so many. */
    LINES_PER_OPTIMIZED_LINE = 4,
    /* A longer function that has no instruction left was not optimized away. */
    MAX_VANISHED_LINES = 3,
};

/* Over the distinct lines that the profile has for one function. */
struct function_lines {
    uint32_t count, missing_count;
    bool has_moved;
};

struct match_result {
    enum match_status status;
    uint32_t function; /* The function that causes the mismatch. */
};

struct profile_matcher {
    const struct parsed_profile *profile;
    const struct source_map *map;
    enum match_status *name_statuses;
    struct function_lines *lines; /* For each name. */
    struct match_result *results; /* For each record. */
    struct hash_table moved;      /* Set of struct source_map_entry: the lines that have moved. */
    bool may_use_profile;
};

static struct source_map_entry make_entry(const struct profile_matcher *matcher, const struct parsed_record *record,
                                          uint64_t feature)
{
    return (struct source_map_entry){feature, matcher->profile->bodies.items[record->body].name,
                                     record->offset & UINT16_MAX};
}

static bool has_feature(const struct profile_matcher *matcher, const struct parsed_record *record, uint64_t feature)
{
    return source_map_contains(matcher->map, make_entry(matcher, record, feature));
}

/* The offset of line 0 is minus the declaration line, modulo 65536. */
static bool is_line_zero(const struct profile_matcher *matcher, const struct parsed_record *record)
{
    return record->offset > INT16_MAX && !matcher->profile->header.has_probes &&
           !has_feature(matcher, record, FEATURE_LINE);
}

static bool has_moved(const struct profile_matcher *matcher, const struct parsed_record *record)
{
    struct source_map_entry line = make_entry(matcher, record, FEATURE_LINE);
    return hash_table_find(&matcher->moved, &line) != HASH_TABLE_NONE;
}

/* Fills `moved` and `lines`. All instances of a function are pooled: one inline instance has too few lines to align. */
static void align_lines(struct profile_matcher *matcher)
{
    CLEANUP(hash_table_deinit) struct hash_table entries = HASH_TABLE_OF_KEYS(struct source_map_entry);
    ARRAY_FOR_EACH (record, matcher->profile->records) {
        if (is_line_zero(matcher, record))
            continue;
        struct source_map_entry line = make_entry(matcher, record, FEATURE_LINE);
        struct source_map_entry detail = make_entry(
            matcher, record,
            record->kind == RECORD_COUNT ? FEATURE_DISCRIMINATOR(record->discriminator) : FEATURE_CALL(record->callee));
        size_t old_count = entries.count;
        if (hash_table_intern(&entries, &line) == old_count) {
            matcher->lines[line.function].count++;
            matcher->lines[line.function].missing_count += !source_map_contains(matcher->map, line);
        }
        if (detail.feature != FEATURE_DISCRIMINATOR(0))
            hash_table_intern(&entries, &detail);
    }
    if (entries.count)
        alignment_find_moved_lines(matcher->map, entries.entries, entries.count, &matcher->moved);
    HASH_TABLE_FOR_EACH (struct source_map_entry, line, matcher->moved)
        matcher->lines[line->function].has_moved = true;
}

/* Whether the source of the function `name` seems to be what was profiled, so that missing code was optimized away. */
static bool can_excuse_missing_code(const struct profile_matcher *matcher, uint32_t name)
{
    struct function_lines lines = matcher->lines[name];
    if (matcher->name_statuses[name] != MATCH_MATCHED)
        return matcher->name_statuses[name] == MATCH_OPTIMIZED_AWAY;
    return matcher->may_use_profile && !lines.has_moved && lines.missing_count < lines.count &&
           lines.missing_count <= 1 + lines.count / LINES_PER_OPTIMIZED_LINE;
}

/* A short inlined function may leave no instruction of its own. Had it been renamed, the line of its call would call a
 * function that the profile lacks. */
static void find_vanished_functions(struct profile_matcher *matcher)
{
    const struct parsed_profile *profile = matcher->profile;
    AUTO_FREE bool *is_replaced = xcalloc(profile->names.count, sizeof(*is_replaced));
    ARRAY_FOR_EACH (record, profile->records)
        if (record->kind == RECORD_INLINED && matcher->name_statuses[record->callee] == MATCH_FUNCTION_MISSING)
            is_replaced[record->callee] |= has_feature(matcher, record, FEATURE_UNPROFILED_CALL);
    ARRAY_FOR_EACH (record, profile->records)
        if (record->kind == RECORD_INLINED && matcher->name_statuses[record->callee] == MATCH_FUNCTION_MISSING &&
            !is_replaced[record->callee] && matcher->lines[record->callee].count <= MAX_VANISHED_LINES &&
            can_excuse_missing_code(matcher, profile->bodies.items[record->body].name))
            matcher->name_statuses[record->callee] = MATCH_OPTIMIZED_AWAY;
}

static enum match_status match_line(const struct profile_matcher *matcher, const struct parsed_record *record)
{
    if (has_moved(matcher, record))
        return MATCH_MOVED;
    if (has_feature(matcher, record, FEATURE_LINE))
        return MATCH_MATCHED;
    struct source_map_entry line = make_entry(matcher, record, FEATURE_LINE);
    struct source_map_span later_lines = source_map_find(matcher->map, line, INT16_MAX);
    return later_lines.first != later_lines.end && can_excuse_missing_code(matcher, line.function)
               ? MATCH_OPTIMIZED_AWAY
               : MATCH_LINE_MISSING;
}

static struct match_result match_call_edge(const struct profile_matcher *matcher, const struct parsed_record *record,
                                           uint32_t caller)
{
    if (has_feature(matcher, record, FEATURE_CALL(record->callee)))
        return (struct match_result){MATCH_MATCHED, caller};
    if (matcher->map->availability.items[record->callee] == FUNCTION_ABSENT)
        return (struct match_result){MATCH_FUNCTION_MISSING, record->callee};
    if (!has_moved(matcher, record) && has_feature(matcher, record, FEATURE_INDIRECT_CALL))
        return (struct match_result){MATCH_MATCHED, caller};
    /* Most functions have too few call edges for the alignment to find a shift. */
    struct source_map_span calls =
        source_map_find(matcher->map, (struct source_map_entry){FEATURE_CALL(record->callee), caller, 0}, UINT16_MAX);
    bool is_moved = has_moved(matcher, record) || calls.first != calls.end;
    return (struct match_result){is_moved ? MATCH_MOVED : MATCH_CALL_MISSING, caller};
}

static bool is_mismatch(enum match_status status)
{
    return status != MATCH_MATCHED && status < MATCH_CAUSE_END;
}

/* LLVM loses all that is inside an unmatched inline instance, whose result is known because its record precedes
 * `record`. For GCC, the instance is offlined: by the writer before GCC 16, and since then by the compiler. */
static struct match_result match_record(const struct profile_matcher *matcher, const struct parsed_record *record)
{
    const struct parsed_profile *profile = matcher->profile;
    const struct parsed_body *body = &profile->bodies.items[record->body];
    if (profile->header.format == PARSED_LLVM) {
        if (body->call != HASH_TABLE_NONE && is_mismatch(matcher->results[body->call].status))
            return matcher->results[body->call];
        if (body->call == HASH_TABLE_NONE && !source_name_is_found_by_llvm(profile->names.items[body->name]))
            return (struct match_result){MATCH_NOT_LOOKED_UP, body->name};
    }
    if (matcher->name_statuses[body->name] != MATCH_MATCHED || is_line_zero(matcher, record))
        return (struct match_result){matcher->name_statuses[body->name], body->name};
    if (profile->header.has_probes) {
        struct source_map_entry checksum = {FEATURE_CHECKSUM(body->checksum), body->name, 0};
        return (struct match_result){
            source_map_contains(matcher->map, checksum) ? MATCH_MATCHED : MATCH_CHECKSUM_CHANGED, body->name};
    }
    if (record->kind == RECORD_CALL_EDGE)
        return match_call_edge(matcher, record, body->name);
    return (struct match_result){match_line(matcher, record), body->name};
}

static int compare_losses(const void *left_loss, const void *right_loss)
{
    const struct match_loss *left = left_loss, *right = right_loss;
    return COMPARE(right->weight, left->weight) ?: COMPARE(left->function, right->function) ?: COMPARE(left->cause, right->cause);
}

/* Sums the sorted `losses` by function or else by cause, and stores the `limit` largest sums. Returns their number. */
static uint32_t rank_losses(const struct hash_table *losses, bool by_function, struct match_loss *ranking, size_t limit)
{
    CLEANUP(hash_table_deinit) struct hash_table groups = HASH_TABLE_OF_KEYS(uint32_t);
    AUTO_ARRAY(struct match_loss, sums);
    HASH_TABLE_FOR_EACH (struct match_loss, loss, *losses) {
        uint32_t group = hash_table_intern(&groups, &(uint32_t){by_function ? loss->function : loss->cause});
        if (group < sums.count)
            sums.items[group].weight += loss->weight;
        else
            ARRAY_PUSH(sums, *loss);
    }
    ARRAY_SORT(sums, compare_losses);
    for (size_t i = 0; i < sums.count && i < limit; i++)
        ranking[i] = sums.items[i];
    return MIN(sums.count, limit);
}

static struct profile_match sum_weights(const struct profile_matcher *matcher)
{
    struct profile_match match = {0};
    CLEANUP(hash_table_deinit) struct hash_table losses = HASH_TABLE_OF(struct match_loss, weight);
    ARRAY_FOR_EACH (record, matcher->profile->records) {
        struct match_result result = matcher->results[record - matcher->profile->records.items];
        if (record->weight <= 0 || is_line_zero(matcher, record))
            continue;
        if (result.status == MATCH_OPTIMIZED_AWAY) {
            match.optimized_away_weight += record->weight;
            continue;
        }
        match.total_weight += record->weight;
        if (result.status == MATCH_MATCHED)
            match.matched_weight += record->weight;
        else
            ((struct match_loss *)hash_table_upsert(&losses,
                                                    &(struct match_loss){result.status, .function = result.function}))
                ->weight += record->weight;
    }
    hash_table_drop_index(&losses);
    if (losses.count)
        qsort(losses.entries, losses.count, losses.entry_size, compare_losses);
    match.cause_count = rank_losses(&losses, false, match.causes, ARRAY_SIZE(match.causes));
    match.function_count = rank_losses(&losses, true, match.functions, ARRAY_SIZE(match.functions));
    return match;
}

struct profile_match profile_match_compute(const struct parsed_profile *profile, const struct source_map *map,
                                           bool may_use_profile)
{
    AUTO_FREE enum match_status *name_statuses = name_match_compute(profile, map);
    AUTO_FREE struct function_lines *lines = xcalloc(profile->names.count, sizeof(*lines));
    AUTO_FREE struct match_result *results = xcalloc(profile->records.count, sizeof(*results));
    struct profile_matcher matcher = {
        profile, map, name_statuses, lines, results, HASH_TABLE_OF_KEYS(struct source_map_entry), may_use_profile};
    if (!profile->header.has_probes) {
        align_lines(&matcher);
        find_vanished_functions(&matcher);
    }
    for (size_t i = 0; i < profile->records.count; i++)
        results[i] = match_record(&matcher, &profile->records.items[i]);
    hash_table_deinit(&matcher.moved);
    return sum_weights(&matcher);
}
