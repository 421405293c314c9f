#include "recording/filter/decay.h"

#include <math.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define DECAYED_COUNTER "samples.decayed"

/* Factors and remainders are fixed-point numbers. */
#define FRACTION_BITS 40
#define FRACTION_MASK ((UINT64_C(1) << FRACTION_BITS) - 1)

/* Systematic rounding: the remainder carries over to the next value, so a total is exact to within 1. If the first
 * remainder is uniformly distributed, no value is biased, even a period of 1. */
static uint64_t scale_with_remainder(uint64_t value, uint64_t factor, uint64_t *remainder)
{
    unsigned __int128 product = (unsigned __int128)value * factor + *remainder;
    *remainder = product & FRACTION_MASK;
    return product >> FRACTION_BITS;
}

/* Rounds up, since a duration of 0 means that it is unknown. */
static uint64_t scale_time(uint64_t nanoseconds, uint64_t factor)
{
    return scale_with_remainder(nanoseconds, factor, &(uint64_t){FRACTION_MASK});
}

/* For each event, a first remainder that depends only on `recording`. The caller frees the array. */
static uint64_t *create_remainders(const struct recording *recording)
{
    uint64_t *remainders = xcalloc(recording->events.count, sizeof(*remainders));
    for (uint32_t event = 0; event < recording->events.count; event++)
        remainders[event] = XXH3_64bits_withSeed(&event, sizeof(event), recording->start_time) & FRACTION_MASK;
    return remainders;
}

void decay_apply(struct recording *recording, double halvings)
{
    uint64_t factor = llround(exp2(FRACTION_BITS - fmin(halvings, DECAY_MAX_HALVINGS)));
    AUTO_FREE uint64_t *sample_remainders = create_remainders(recording);
    uint64_t sample_count = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, recording->samples) {
        sample->weight.period = scale_with_remainder(sample->weight.period, factor, &sample_remainders[sample->event]);
        sample_count += sample->weight.count;
    }
    AUTO_FREE uint64_t *range_remainders = create_remainders(recording);
    HASH_TABLE_FOR_EACH (struct recording_range, range, recording->ranges) {
        range->mispredicted_period =
            scale_with_remainder(range->mispredicted_period, factor, &(uint64_t){range_remainders[range->event]});
        range->weight.period = scale_with_remainder(range->weight.period, factor, &range_remainders[range->event]);
    }
    recording->duration = scale_time(recording->duration, factor);
    HASH_TABLE_FOR_EACH (struct recording_counter, counter, recording->counters)
        if (strstr(recording_get_string(recording, counter->name), "nanoseconds"))
            counter->value = scale_time(counter->value, factor);
    recording_add_counter(recording, DECAYED_COUNTER,
                          sample_count - MIN(sample_count, recording_get_counter(recording, DECAYED_COUNTER)));
}

bool decay_is_applied(const struct recording *recording)
{
    return recording_get_counter(recording, DECAYED_COUNTER);
}
