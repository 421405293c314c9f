/* Decides from the sample count and the split-half overlap whether a binary's profile has enough samples. */
#pragma once

#include "pgo/profile_result.h"

/* With fewer user-mode samples a profile is noise, even if its split-half overlap is high by chance. */
#define PROFILE_MIN_SAMPLES 20

/* Returns the factor by which to lengthen the recording; 1 if there are enough samples. */
unsigned profile_quality_get_duration_factor(const struct profile_result *result, uint64_t sample_count);

/* Formats "enough samples: split-half overlap 95%", or why there are too few. The caller frees the result. */
char *profile_quality_describe(const struct profile_result *result, uint64_t sample_count);
