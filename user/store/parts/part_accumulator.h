/* Filters decoded parts and adds them to a sum. A worker can fill an accumulator, and return it in a reply. */
#pragma once

#include "recording/filter/part_filter.h"
#include "recording/sum.h"
#include "store/parts/input_part.h"
#include "util/process/reply.h"

/* Self-referential. */
struct part_accumulator {
    struct recording sum;
    struct recording_sum adder; /* Of `sum`. */
    struct part_filter filter;
    bool omits_votes;      /* For a single recording, which is read as it is. */
    size_t untraced_count; /* Selected parts with samples but no branch traces. */
};

/* `options` must outlive the accumulator. */
void part_accumulator_init(struct part_accumulator *accumulator, const struct part_filter_options *options);
void part_accumulator_deinit(struct part_accumulator *accumulator);

/* Adds what the filter selects of `recording`, the content of `part`, and marks `part` as read. Leaves `recording`
 * valid only for recording_deinit(). `binaries`, unless it is NULL, gets the binaries of the selection. */
struct error *part_accumulator_add(struct part_accumulator *accumulator, struct input_part *part,
                                   struct recording *recording, struct recording *binaries);

void part_accumulator_write_reply(const struct part_accumulator *accumulator, FILE *output);
/* Adds the accumulator that `reply` has next. */
struct error *part_accumulator_add_reply(struct part_accumulator *accumulator, struct reply *reply);
