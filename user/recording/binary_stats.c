#include "recording/binary_stats.h"

#include "recording/kernel/kernel_frames.h"

static void add_leaf(struct binary_stats *binaries, const struct recording *recording, uint32_t stack,
                     bool is_countable)
{
    if (stack == RECORDING_NONE)
        return;
    uint32_t binary = recording_get_location(recording, recording_get_stack(recording, stack)->location)->binary;
    binaries[binary].sampled = true;
    binaries[binary].countable |= is_countable;
}

struct binary_stats *binary_stats_compute(const struct recording *recording, uint32_t event)
{
    struct binary_stats *binaries = xcalloc(recording->binaries.count, sizeof(*binaries));
    HASH_TABLE_FOR_EACH (struct recording_location, location, recording->locations) {
        binaries[location->binary].size++;
        binaries[location->binary].unnamed |= location->frame == RECORDING_NONE;
    }
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        add_leaf(binaries, recording, sample->stack, sample->event == event);
        add_leaf(binaries, recording, kernel_frames_get_user_stack(recording, sample->stack), sample->event == event);
    }
    HASH_TABLE_FOR_EACH (struct recording_range, range, recording->ranges) {
        binaries[range->binary].size++;
        binaries[range->binary].countable |= range->event == event;
    }
    return binaries;
}
