/* Hints and warnings about one binary's profile, and the compiler flags for the build that consumes the profile. */
#pragma once

#include "binary/binary.h"
#include "pgo/profile_result.h"
#include "pgo/sample_coverage.h"
#include "pgo/source_accumulator.h"

#define BUILD_HINTS_FOR_GO                                                                                             \
    "Go built the binary, and Go takes no such profile; give `go build -pgo` the file of `export --format pprof`"

#define BUILD_HINTS_PROBE_FLAG "-fpseudo-probe-for-profiling"
/* The best in docs/figures.md, for a binary that has no pseudo-probes yet. */
#define BUILD_HINTS_RECIPE                                                                                             \
    "clang gains most with -g " BUILD_HINTS_PROBE_FLAG " -flto=thin in both the profiled and the next "                \
    "build"
#define BUILD_HINTS_COROUTINE_FLAGS "-mllvm -use-profiled-call-graph=false"

/* Whether the clang that built `binary` applies no profile to coroutines without BUILD_HINTS_COROUTINE_FLAGS. */
bool build_hints_needs_coroutine_flags(const struct binary *binary);

/* Returns the flags that `producer` needs in both the profiled and the optimized build. The caller frees them. */
char *build_hints_get_flags(enum dwarf_producer producer, const struct binary *binary);

/* The same for clang and a binary with pseudo-probes. */
char *build_hints_get_probe_flags(const struct binary *binary);

/* Adds warnings for the samples that the profile omits, and for functions whose flow is not conserved. For a
 * source profile, call build_hints_generate() first. */
void build_hints_report_coverage(const struct sample_coverage *coverage, const struct execution_counts *counts,
                                 struct profile_result *result);

/* Sets `result->error_message` if `counts` is empty; otherwise sets `flags`, `profile_option` and `warning`. */
void build_hints_generate(const struct binary *binary, const struct source_counts *counts,
                          const struct source_accumulator_findings *findings, struct profile_result *result);
