/* Offlining: copies the counts of inline instances to top-level functions. Before release 16, GCC uses an inline
 * instance only if its early inliner repeats the inlining. Any other callee is annotated from its top-level profile,
 * which it lacks if all calls to it were inlined. */
#pragma once

#include "pgo/source_counts.h"

/* Adds each inline instance as a top-level function too. Merge the records of `counts` before and after. */
void offlining_add_functions(struct source_counts *counts);
