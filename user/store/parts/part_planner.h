/* Chooses the parts to read, from their heads alone, so that each chunk counts once. No choice depends on the order of
 * the inputs. */
#pragma once

#include "recording/filter/part_filter.h"
#include "recording/provenance/chunk_set.h"
#include "store/parts/input_part.h"

/* Excludes the pending parts that are outside the time range. Also excludes a sum whose chunks are all in smaller
 * parts, if those follow the range or the half-life more exactly, and one that is mostly outside the range and overlaps
 * smaller parts inside it. */
void part_planner_select(struct input_parts *parts, struct part_filter *filter);

/* Returns disjoint pending parts that have no chunk of `counted`, in the order of `parts`. Large parts are preferred.
 * The caller frees `items`. */
struct input_part_list part_planner_choose(struct input_parts *parts, const struct provenance *counted);
