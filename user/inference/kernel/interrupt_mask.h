/* Finds the kernel code that runs with interrupts disabled. A sampling interrupt that becomes pending there is
 * delivered where interrupts are enabled again, so neither place's samples measure its execution count. */
#pragma once

#include "inference/observed_counts.h"

/* How many levels of unsampled callees are added. Each round of call constraints carries counts down one level. */
#define MASKED_CALLEE_DEPTH 5

/* Sets `is_masked` for both places and for `rep` instructions, and removes their samples. Adds the functions that
 * masked code calls. Does nothing if the event is sampled by NMI. */
void interrupt_mask_apply(struct observed_counts *observed);
