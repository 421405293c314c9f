/* Stale profile detection: the share of a profile's weight that a compiler can apply to the sources of some binaries,
 * and the mismatch weight by cause and by function. */
#pragma once

#include "pgo/match/parsed_profile.h"
#include "pgo/match/source_map.h"

#define MATCH_MAX_FUNCTIONS 100

enum match_status {
    MATCH_MATCHED,
    MATCH_MOVED,
    MATCH_LINE_MISSING,
    MATCH_CALL_MISSING, /* Only in Go's profile. */
    MATCH_FUNCTION_MISSING,
    MATCH_NO_DEBUG_INFO,
    MATCH_NO_PROBES,
    MATCH_CHECKSUM_CHANGED,
    MATCH_NOT_LOOKED_UP, /* See source_name_is_found_by_llvm(). */
    /* A binary has the function, under another linkage name. */
    MATCH_UNIQUE_IN_PROFILE,
    MATCH_UNIQUE_IN_BINARY,
    MATCH_OTHER_PATH,
    MATCH_RENAMED,
    MATCH_CAUSE_END,
    /* Has no code, in a function whose source seems unchanged. Excluded from the total, like line 0. */
    MATCH_OPTIMIZED_AWAY = MATCH_CAUSE_END,
    MATCH_COUNT,
};

/* Mismatch weight. `function` is an index in the profile's names. */
struct match_loss {
    enum match_status cause;
    uint32_t function;
    double weight;
};

/* Has no pointers, so that a worker can return it as it is. Both lists are by descending weight. */
struct profile_match {
    double total_weight, matched_weight, optimized_away_weight;
    struct match_loss causes[MATCH_CAUSE_END];        /* Each with the function that it costs most. */
    struct match_loss functions[MATCH_MAX_FUNCTIONS]; /* Each with its largest cause. */
    uint32_t cause_count, function_count;
};

/* `map` is sorted. Unless `may_use_profile`, the binaries were built without a profile, and nothing is taken for
 * MATCH_OPTIMIZED_AWAY. Demangles untrusted names: call it in a worker. */
struct profile_match profile_match_compute(const struct parsed_profile *profile, const struct source_map *map,
                                           bool may_use_profile);
