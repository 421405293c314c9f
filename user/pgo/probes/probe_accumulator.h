/* The accumulator for pseudo-probe profiles: gives each probe the summed execution counts of its copies. A probe that
 * the optimizer removed gets no record, so clang infers its count. */
#pragma once

#include "binary/binary.h"
#include "pgo/source_accumulator.h"

/* Returns the share of the executed instructions of LLVM's compile units that is in functions with probes. */
double probe_accumulator_measure_share(const struct execution_counts *counts, const struct binary *binary);

/* Like source_accumulator_run(), for a `result` whose dialect has probes. */
struct source_accumulator_findings
probe_accumulator_run(struct source_counts *result, const struct execution_counts *counts, const struct binary *binary);
