/* Chooses the bias model for hardware branch records, which end at their sample. A counter of taken branches samples
 * all address ranges equally. Any other event favors those that precede costly code. */
#pragma once

#include "inference/observed_counts.h"

/* Sets the `trace_position` of `observed`, whose ranges are hardware records, and its `traced_inflows` if needed. */
void record_bias_choose(struct observed_counts *observed);
