/* Sorts a recording's rows into a canonical order that depends only on their content. Equal sums then give identical
 * files and profiles, whatever the order of their parts. */
#pragma once

#include "recording/recording.h"

/* `first_event` becomes event 0. All indexes change. */
void recording_sort(struct recording *recording, uint32_t first_event);
