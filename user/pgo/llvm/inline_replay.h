/* Chooses the inline instances that the next build repeats.
 *
 * clang inlines every instance of a profile, and afterwards inlines hot calls as it always does. If each build were
 * profiled for the next, every round would add a level. So an instance that is large for its entry count is
 * offlined: its counts join the top-level function, its call site becomes a call, and clang decides again. */
#pragma once

#include "pgo/source_counts.h"

/* The records of `counts` must be merged, and are so afterwards. */
void inline_replay_offline_instances(struct source_counts *counts);
