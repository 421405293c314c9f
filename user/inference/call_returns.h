/* Finds calls that were on sampled stacks but never returned during the recording, such as the call to a main loop.
 * Flow conservation would otherwise give the code after such a call the count of the call. */
#pragma once

#include "inference/program_inference.h"

/* Returns, for each of `observed->calls`, whether it never returned. The caller frees the array. */
bool *call_returns_find_unreturned(const struct observed_counts *observed, const struct program_inference *inference);
