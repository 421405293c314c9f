/* Reduces a recording to some of its label sets. */
#pragma once

#include "recording/recording.h"

/* `is_selected` has, for each string, whether to keep the samples and ranges of the label set with that name. Also
 * removes the rows and strings that only the others refer to, and counters that are 0. All indexes change. */
void subset_keep_label_sets(struct recording *recording, const bool *is_selected);
