/* Weights a recording by its age, for --half-life. */
#pragma once

#include "recording/recording.h"

/* Weights stop halving here, at a millionth, so that a binary which only old recordings have still gets a profile. */
#define DECAY_MAX_HALVINGS 20

/* Multiplies the periods of samples and ranges by 2^-halvings, and also the duration and the counters of nanoseconds,
 * so that rates are unchanged. Sample counts stay as they are. */
void decay_apply(struct recording *recording, double halvings);

/* Whether decay_apply() was called on `recording`, or on a part of it. */
bool decay_is_applied(const struct recording *recording);
