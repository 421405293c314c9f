/* Maps the source locations of a profiled build to those of the target builds. It refines the matched lines by aligning
 * their discriminators, which shift when a macro or a condition changes. */
#pragma once

#include "pgo/retarget/line_matcher.h"

struct function_location {
    uint32_t function; /* In a feature index, or SOURCE_NONE. */
    struct source_location location;
};

/* Where a location of the target comes from. */
enum location_origin {
    LOCATION_NEW,
    LOCATION_OPTIMIZED_AWAY, /* Its source is probably unchanged, but the old build had no code for it. */
    LOCATION_MAPPED,
};

struct location_map {
    const struct feature_index *old_index, *new_index;
    const uint32_t *definitions; /* Of the target; see build_view_get_definitions(). */
    struct line_matches matches;
    struct hash_table locations;
    struct hash_table origins; /* Of the locations of the target's definitions, except the new ones. */
};

void location_map_init(struct location_map *map, struct build_view *old_view, struct build_view *new_view,
                       struct target_scope scope);
void location_map_deinit(struct location_map *map);

/* `function` is of the old index, or SOURCE_NONE. The result's is SOURCE_NONE if the location has no counterpart. */
struct function_location location_map_find(const struct location_map *map, uint32_t function,
                                           struct source_location location);

enum location_origin location_map_get_origin(const struct location_map *map, struct function_location location);
