/* Checks the address ranges of hardware branch records against the code. A range is only right if the hardware
 * recorded every taken branch, and `perf script` text does not tell whether it did. */
#pragma once

#include "binary/cfg/cfg.h"
#include "recording/recording.h"

/* Sums of range counts. */
struct range_check {
    double total, impossible;
    double jumps; /* The possible ranges that end in a jump, rather than in a call or return. */
};

/* Adds `range`, whose ends are in the instructions `first` and `last` of `cfg`; `first` is CFG_NONE if it is in
 * another function. Returns whether the code can execute the range. */
bool range_check_add(struct range_check *check, const struct recording_range *range, const struct cfg *cfg,
                     uint32_t first, uint32_t last);

/* Whether the records omit some types of branch, are call stacks, or come from another build. */
bool range_check_has_failed(const struct range_check *check);
