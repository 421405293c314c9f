/* Adds pseudo-probe counts of different builds. Each optimizer run removes other probes, so a plain sum would make a
 * probe that one build lacks colder than its neighbors. */
#pragma once

#include "pgo/source_counts.h"

/* Like source_counts_add(), and merges the records. Where only one side of an instance has a probe, its count is
 * extrapolated by the ratio of the probes that both have. If that side did not run, the probe is omitted. */
void probe_sum_add(struct source_counts *sum, const struct source_counts *part);
