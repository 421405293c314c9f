/* Gives new lines the counts that their neighbors and the target's CFG imply, and new functions those of their calls.
 */
#pragma once

#include "pgo/retarget/count_mover.h"
#include "pgo/retarget/count_table.h"
#include "pgo/retarget/location_graph.h"

/* Adds records to `moved`, and merges them. `newer_counts` has the counts of newer builds, by the definitions of the
 * target index. Where it has a function, its branch ratios replace guesses. */
void count_filler_run(struct moved_counts *moved, const struct location_map *map, const struct location_graph *graphs,
                      const struct count_table *newer_counts);
