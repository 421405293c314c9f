/* Split-half overlap, which measures whether a binary has enough samples: the similarity of the basic block profiles
 * of two random halves of the recording, like the result of `llvm-profdata overlap`. */
#pragma once

struct observed_counts;

/* Returns the sum over basic blocks of the smaller of the two halves' shares, from 0 to 1. */
double split_half_measure_overlap(const struct observed_counts *observed);

/* Returns the factor by which to lengthen a recording with this `overlap`; 1 if the overlap is sufficient. */
unsigned split_half_get_duration_factor(double overlap);

/* Returns the approximate mean of |A - B| when `samples` samples are split at random into halves of sizes A and B. */
double split_half_get_expected_distance(double samples);
