/* Labels: the KEY=VALUE pairs of `record --label`. Each sample and run refers to a label set by its name,
 * which is made from the set's pairs. So equal sets of different recordings are one set, and every sample
 * keeps its own labels in a sum. */
#pragma once

#include "recording/recording.h"

/* Adds a pair that is in no set yet. */
void labels_add(struct recording *recording, const char *key, const char *value);
/* Makes one set of all pairs, and gives it to every sample and run. No pair may be in a set already. */
void labels_apply(struct recording *recording);

/* Finds the rows of a set without a scan of the table. */
struct label_index {
    const struct recording *recording;
    uint32_t *first; /* For each string, the first row of the set with that name, plus 1; or 0. */
    uint32_t *next;  /* For each row, the next of its set, in the same form. */
};

void label_index_init(struct label_index *index, const struct recording *recording);
void label_index_deinit(struct label_index *index);
/* The member of `set` that follows `previous`, or the first if `previous` is NULL. NULL after the last. */
const struct recording_label *label_index_get_next(const struct label_index *index, uint32_t set,
                                                   const struct recording_label *previous);

/* The pairs that every sample has: a table of struct recording_label whose `set` is 0. The caller deinits it.
 */
struct hash_table labels_find_common(const struct recording *recording);
