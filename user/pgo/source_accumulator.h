/* The accumulator, the first stage of building a source profile: adds each instruction's execution count to the body
 * sample record of its source location. */
#pragma once

#include "inference/execution_counts.h"
#include "pgo/debug_coverage.h"
#include "pgo/source_counts.h"

/* What the accumulator saw of the executed code, for hints about the build. */
struct source_accumulator_findings {
    struct debug_coverage coverage; /* Weighted by executed instructions. */
    bool has_coroutines;            /* A continuation of a clang coroutine was executed. */
};

/* Returns the major version of the GCC that compiled most of the executed instructions, or 0 if GCC compiled none. */
unsigned source_accumulator_find_gcc_release(const struct execution_counts *counts, struct inline_index *index);

/* Adds `counts` to `result`, in the dialect of `result`, and merges its records. */
struct source_accumulator_findings
source_accumulator_run(struct source_counts *result, const struct execution_counts *counts, struct inline_index *index);
