/* Matches the function names of a profile with those of a source map, and tells a changed linkage name from a missing
 * function. Demangles untrusted names: call it in a worker. */
#pragma once

#include "pgo/match/profile_match.h"

/* Returns the status of each name of `profile` that has a body, and MATCH_COUNT for others. The caller frees it. */
enum match_status *name_match_compute(const struct parsed_profile *profile, const struct source_map *map);
