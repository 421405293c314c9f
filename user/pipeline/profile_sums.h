/* Decides which profiles are added into one file, and runs the worker of each sum. */
#pragma once

#include "pipeline/analyzer.h"
#include "recording/binary_stats.h"

/* Fills `results->sums` with their parts. Call it once the `filter` of each result is set. */
void profile_sums_plan(const struct recording *recording, const struct binary_stats *stats,
                       const struct analyzer_request *request, struct profile_results *results);

/* Sets the result of each sum from those of its parts. A part without a profile is named in the warning. Fails only for
 * a sum that `request->sum` asks for. */
struct error *profile_sums_build(const struct recording *recording, uint32_t event,
                                 const struct analyzer_request *request, struct profile_results *results);
