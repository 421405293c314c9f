/* The run summary of a finished output directory: each binary's share and profile, and the compiler flags to use. */
#pragma once

#include "pgo/profile_result.h"
#include "recording/recording.h"

/* If `results` is NULL, prints only the totals, as for each interval of continuous mode. */
void run_summary_print(const char *directory, const struct recording *recording, const struct profile_results *results);
