/* Finds the back edges of the traced call graph, which are its recursive calls. */
#pragma once

#include "inference/observed_counts.h"

/* Returns, for each of `observed->calls`, whether it is a back edge of a depth-first search of the traced calls.
 * Every cycle contains at least one. The caller frees the array. */
bool *recursion_find_back_edges(const struct observed_counts *observed);
