/* The profile symbol list: the functions of the profiled binaries, inlined ones included.
 *
 * clang compiles a function that the list has and the profile lacks as cold, for size. Any other function without
 * counts may be new, and is compiled as usual. So a name is listed only if the lack of counts would be evidence. */
#pragma once

#include "inference/execution_counts.h"
#include "pgo/source_counts.h"

/* Fills `counts->symbols`, unless the recording is so short that it missed a notable share of the run time. `counts`
 * must already have the counts of `executed`. */
void symbol_list_collect(struct source_counts *counts, const struct inference_input *observed,
                         const struct execution_counts *executed, struct inline_index *index);

/* Sets `sum->symbols` to those of the `part_count` parts, which have been moved and added to `sum`. A function whose
 * counts were dropped on the way is omitted. */
void symbol_list_merge(struct source_counts *sum, const struct source_counts *const *parts, size_t part_count);
