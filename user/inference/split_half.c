#include "inference/split_half.h"

#include <math.h>

#include "inference/observed_counts.h"

#define SUFFICIENT_OVERLAP 0.9

double split_half_get_expected_distance(double samples)
{
    return samples < 1 ? samples : sqrt(M_2_PI * samples + (1 - M_2_PI) / samples);
}

double split_half_measure_overlap(const struct observed_counts *observed)
{
    double samples = 0, sample_distance = 0, traced = 0, trace_distance = 0;
    ARRAY_FOR_EACH (function, observed->functions)
        ARRAY_FOR_EACH (block, function->cfg.blocks) {
            if (!block->count)
                continue;
            const struct observed_instruction *last = &function->instructions[block->first + block->count - 1];
            traced += last->traced;
            trace_distance += fabs(last->traced - 2 * last->traced_half);
            double block_samples = 0;
            for (uint32_t i = block->first; i < block->first + block->count; i++)
                block_samples += function->instructions[i].samples;
            samples += block_samples;
            sample_distance += split_half_get_expected_distance(block_samples);
        }
    if (traced)
        return fmax(1 - sqrt(observed->weights.mixing_ratio) * trace_distance / traced, 0);
    return samples ? fmax(1 - sample_distance / samples, 0) : 0;
}

/* The relative distance, 1 - `overlap`, is inversely proportional to the square root of the sample count. */
unsigned split_half_get_duration_factor(double overlap)
{
    double ratio = (1 - fmax(overlap, 0)) / (1 - SUFFICIENT_OVERLAP);
    return ratio > 1 ? (unsigned)ceil(ratio * ratio) : 1;
}
