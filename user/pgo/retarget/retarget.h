/* Adds the source counts of several builds, each first moved to the names and locations of newer code. The stages:
 *   1. feature_extractor: describe each source location of each build by its columns, callees and instructions.
 *   2. line_matcher, location_map: align the old locations with the new ones.
 *   3. count_mover: move the counts, and drop those that have no counterpart.
 *   4. count_filler: infer the counts of new lines and functions. */
#pragma once

#include "binary/binary.h"
#include "pgo/retarget/count_mover.h"

struct retarget_build {
    struct source_counts counts;
    struct feature_index features; /* Empty if the build is not moved. */
    struct target_scope scope;     /* With a `binary_limit` of 0, the counts are added as they are. */
};

struct retarget_request {
    struct retarget_build *builds; /* The newest first. */
    size_t build_count;
    const struct binary *targets;
    size_t target_count;
    const char *old_source, *new_source; /* Both directories, or NULL. Without targets they alone give the new lines. */
    bool keeps_absent;                   /* As for count_mover_run(). */
};

/* Adds the builds to `sum`, whose dialect the targets are read in. Sets `warning` to a message
 * that the caller frees, or to NULL. */
struct error *retarget_add_builds(struct source_counts *sum, const struct retarget_request *request,
                                  struct retarget_weights *weights, char **warning);
