/* Sequence alignment by sparse dynamic programming: finds the order-preserving chain of item pairs with the highest
 * score. Edits are rare, so each change of the shift between the two positions has a cost. */
#pragma once

#include "pgo/alignment/sequence.h"

/* `AUTO_FREE struct sequence_alignment` frees it. */
struct sequence_alignment {
    uint32_t *matches; /* For each old item, the index of a new item, or SEQUENCE_NONE. */
    float score;       /* Of the pairs, less the costs of the edits. */
    float similarity;  /* The mean over the items of both sequences, where an unmatched item has 0. */
};

/* With `is_anchored`, the first positions are expected to be equal, and the last ones to correspond; and items other
 * than probes may also be matched out of order. Otherwise the alignment is local. */
struct sequence_alignment sequence_alignment_compute(const struct sequence *old_items, const struct sequence *new_items,
                                                     bool is_anchored);

/* `positions` has the new position of each old item, or SEQUENCE_NONE. Assigns one to the items that have none but lie
 * between two with equal shifts: those that were edited in place, and those for which the new build has no code.
 * `is_claimed` has a flag for each new item, which is set for each one that is used. */
void sequence_alignment_interpolate(const struct sequence *old_items, const struct sequence *new_items,
                                    uint32_t *positions, bool *is_claimed);
