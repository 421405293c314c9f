/* Selects samples and ranges by the KEY=VALUE pairs of --label. A label set matches if, for each key among the pairs,
 * it has one of that key's values. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

struct label_filter {
    struct string_list pairs;       /* Not owned. */
    struct string_table seen_pairs; /* Those of all recordings so far. */
    size_t matched_count;           /* Recordings with a matching set. */
    size_t split_count;             /* Those of them that also have another set. */
};

void label_filter_deinit(struct label_filter *filter);

/* Returns false if no set of `recording` matches. Otherwise removes the other sets. A sum has one duration and one of
 * each counter, so the duration is prorated by label sets, and the counters by samples. */
bool label_filter_apply(struct label_filter *filter, struct recording *recording);

/* Fails if no recording matched. Logs each pair that no recording has, and whether totals were prorated. */
struct error *label_filter_finish(const struct label_filter *filter);
