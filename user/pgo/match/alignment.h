/* Line alignment for stale profiles: finds the lines of a function that have moved since profiling.
 *
 * Most lines of a function have code, so a record that is off by a line or two still matches, and the compiler silently
 * applies it there. The shift is detectable because the neighboring blank lines, discriminators and callees match
 * better at another line offset. */
#pragma once

#include "pgo/match/source_map.h"

/* Sorts the `count` distinct `entries` of the profile, and adds the FEATURE_LINE entries that have moved to `moved`. */
void alignment_find_moved_lines(const struct source_map *map, struct source_map_entry *entries, size_t count,
                                struct hash_table *moved);
