/* Aggregates the address ranges of branch traces. A sample has dozens, for which a BPF hash map would cost more than
 * the trace itself. This hash table uses linear probing in an array shared by all CPUs: it needs no helper call, and
 * the cache misses of several ranges overlap. */
#pragma once

#include "count.h"

#define RANGE_PROBE_LIMIT 32

/* Entry count of each generation. User space resets it when draining. */
__u32 range_count[2];

/* Generation 0, followed by generation 1. */
MMAPABLE_ARRAY(ranges, struct range_entry);

/* The values that one sample adds to each of its address ranges. */
struct range_increment {
    __u64 period, counts;
    __u32 scope, generation;
};

INLINE void range_increment_init(struct range_increment *increment, const struct sample *sample)
{
    __u64 in_half = bpf_get_prandom_u32() & 1;
    *increment =
        (struct range_increment){sample->trace_period, RANGE_COUNTS(1, in_half), sample->scope, sample->generation};
}

INLINE __u32 range_hash(const struct range_entry *range)
{
    __u64 mixed = (range->first * 0x9e3779b97f4a7c15 + range->target + (range->extent << 20)) * 0xd6e8feb86659fd93;
    return (mixed >> 32) * settings.range_capacity >> 32;
}

INLINE struct range_entry *range_get_slot(const struct range_increment *increment, __u32 position)
{
    __u32 index = increment->generation * settings.range_capacity + position;
    return bpf_map_lookup_elem(&ranges, &index);
}

/* `extent` is written last and read first, so a slot that another CPU is filling never matches. `range` then gets a
 * second slot, and user space sums the two. A CPU that reorders the accesses may see such a slot without its target. At
 * worst, a trace that ended in this range is then counted as having branched out of it. */
INLINE bool range_matches(const volatile struct range_entry *slot, const struct range_entry *range)
{
    __u64 difference = slot->extent ^ range->extent;
    difference |= slot->first ^ range->first;
    difference |= slot->target ^ range->target;
    barrier_var(difference);
    return !difference;
}

INLINE void range_add(struct range_entry *slot, const struct range_increment *increment)
{
    __sync_fetch_and_add(&slot->period, increment->period);
    __sync_fetch_and_add(&slot->counts, increment->counts);
}

/* Adds `increment` to the slot of `range`, claiming a free slot if necessary. Returns 0 if probing finds none. */
__noinline int range_probe(const struct range_increment *increment, const struct range_entry *range)
{
    if (!increment || !range)
        return 0;
    __u32 position = range_hash(range);
    struct range_entry *slot;
    for (int probes = 0;; probes++, position++) {
        slot = range_get_slot(increment, position % settings.range_capacity);
        if (!slot || probes == RANGE_PROBE_LIMIT)
            return 0;
        if (range_matches(slot, range))
            break;
        if (!slot->first && !__sync_val_compare_and_swap(&slot->first, 0, range->first)) {
            slot->target = range->target;
            barrier();
            slot->extent = range->extent;
            count_new_entry(&range_count[mask_index(increment->generation, 2)], settings.range_capacity);
            break;
        }
    }
    range_add(slot, increment);
    return 1;
}
