/* Moves source counts to the names and locations of the target builds. Inline instances keep their context where the
 * target still has the call. The others, and lines that moved to another function, are added to top-level functions. */
#pragma once

#include "pgo/profile_result.h"
#include "pgo/retarget/location_map.h"

struct moved_counts {
    struct source_counts counts;
    /* For each instance, the function of the target index, or SOURCE_NONE for one that was copied as it was. */
    ARRAY(uint32_t) functions;
    /* For each instance, whether it continues an old one. Otherwise it has only lines from other functions. */
    ARRAY(bool) is_complete;
    struct retarget_weights weights;
};

/* With `keeps_absent`, top-level functions that no target has are copied rather than dropped, and
 * unmoved lines keep their flow-sensitive discriminators. */
void count_mover_run(struct moved_counts *moved, const struct source_counts *counts, const struct location_map *map,
                     bool keeps_absent);
void moved_counts_deinit(struct moved_counts *moved);

/* Returns the top-level instance of `function` of `target`, which it adds if it is new. */
uint32_t moved_counts_add_top_level(struct moved_counts *moved, const struct feature_index *target, uint32_t function);
