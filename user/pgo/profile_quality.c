#include "pgo/profile_quality.h"

#include <sys/param.h>

#include "inference/split_half.h"

unsigned profile_quality_get_duration_factor(const struct profile_result *result, uint64_t sample_count)
{
    unsigned overlap_factor = split_half_get_duration_factor(result->split_half_overlap);
    unsigned sample_count_factor = howmany(PROFILE_MIN_SAMPLES, sample_count ?: 1);
    return MAX(overlap_factor, sample_count_factor);
}

char *profile_quality_describe(const struct profile_result *result, uint64_t sample_count)
{
    unsigned factor = profile_quality_get_duration_factor(result, sample_count);
    if (factor == 1)
        return string_format("enough samples: split-half overlap %.0f%%", 100 * result->split_half_overlap);
    if (sample_count < PROFILE_MIN_SAMPLES)
        return string_format("not enough samples: only %u; record at least %u times as long", (unsigned)sample_count,
                             factor);
    return string_format("not enough samples: split-half overlap %.0f%%; record %u times as long",
                         100 * result->split_half_overlap, factor);
}
