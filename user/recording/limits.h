/* The size limits of a recording. docs/limits.md gives the reasons. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

#define RECORDING_DEPTH_LIMIT 65536     /* Physical frames in a stack. */
#define RECORDING_INLINE_LIMIT 2048     /* Frames in an inline stack. */
#define RECORDING_TOTAL_LIMIT INT64_MAX /* The sum of all samples' counts, and of each event's periods. */

/* If this succeeds, no sum of the samples of `recording` can overflow. */
struct error *recording_check_limits(const struct recording *recording);
