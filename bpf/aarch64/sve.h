/* The subset of the Scalable Vector Extension (SVE) that glibc's memcpy and memset use for short lengths: a predicate
 * for the first N bytes, and predicated byte loads and stores. */
#pragma once

#include "load_store.h"

/* Returns the number of active bytes in predicate `number`, or ALL_BITS if that is unknown. */
INLINE __u64 a64_count_active_bytes(const struct emulator_state *state, __u64 number)
{
    return state->valid_predicates >> number & 1 ? state->predicates[mask_index(number, 16)] : ALL_BITS;
}

/* whilelo, for bytes. */
INLINE int a64_execute_whilelo(struct emulator_state *state, __u64 word)
{
    __u64 unused_bits = a64_count_unused_bits(word << 19), number = a64_get_field(word, 3, 0),
          length = state->vector_length;
    struct value first = a64_read_sized(state, a64_get_rn(word), unused_bits),
                 limit = a64_read_sized(state, a64_get_rm(word), unused_bits);
    state->valid_predicates &= ~(1u << number);
    if (first.unknown | limit.unknown)
        return a64_clobber_flags(state);
    __u64 active = first.bits < limit.bits ? clamp_index(limit.bits - first.bits, length) : 0;
    state->predicates[mask_index(number, 16)] = active;
    state->valid_predicates |= 1u << number;
    return a64_set_flags(state, (active ? A64_NEGATIVE : A64_ZERO_FLAG) | (~mask_if_equal(active, length) & A64_CARRY),
                         0);
}

/* Loads or stores one lane for ld1b or st1b. `left` is the number of active bytes from `lane` onwards. */
NOINLINE int a64_load_store_sve_lane(struct emulator_state *state, __u64 word, __u64 lane, __u64 left)
{
    REQUIRE_POINTER(state);
    __u64 size = clamp_index(left, 8), address = state->address.bits + 8 * lane;
    if (a64_get_bit(word, 30)) {
        struct value stored = a64_read_sve_lane(state, a64_get_rd(word), lane);
        return size ? memory_store_slow(&state->memory, address, size, stored.bits, stored.unknown) : STEP_CONTINUE;
    }
    int status = size ? memory_load_slow(&state->memory, address, state->address.unknown, size) : STEP_CONTINUE;
    state->vectors[mask_index(a64_get_rd(word), 32)][mask_index(lane, A64_LANE_COUNT)] =
        value_mask(state->memory.loaded, get_size_mask(size) & mask_if_nonzero(size));
    return status;
}

INLINE int a64_load_store_sve(struct emulator_state *state, __u64 word)
{
    __u64 active = a64_count_active_bytes(state, a64_get_field(word, 12, 10)), stores = a64_get_bit(word, 30);
    struct value base = a64_read_base(state, word);
    state->address = a64_untag(
        value_from_inputs(base.bits + a64_get_signed_field(word, 19, 16) * state->vector_length, base.unknown));
    if (active > A64_LANE_COUNT * 8ull || base.unknown)
        return stores ? TRACE_END_STORE : a64_clobber_vector(state, a64_get_rd(word));
    int status = STEP_CONTINUE;
    for (__u64 lane = 0; lane < A64_LANE_COUNT && status == STEP_CONTINUE; lane++) {
        __u64 left = active - 8 * lane;
        status = a64_load_store_sve_lane(state, word, lane, left & ~mask_if_negative(left));
    }
    if (!stores) {
        state->valid_vectors |= 1u << a64_get_rd(word);
        state->sve_vectors |= 1u << a64_get_rd(word);
    }
    return status;
}

/* addvl and addpl can write sp. rdvl, the element counts and the lasta family write a general register. */
INLINE int a64_clobber_sve(struct emulator_state *state, __u64 word)
{
    if (a64_get_field(word, 31, 29) == 7)
        return TRACE_END_STORE;
    state->valid_vectors = state->valid_predicates = 0;
    if (a64_get_bit(word, 31))
        return STEP_CONTINUE;
    if (a64_matches(word, 0xffa0f000, 0x04205000))
        a64_write(state, a64_map_sp(a64_get_rd(word)), VALUE_UNKNOWN);
    else if (a64_matches(word, 0xff20f000, 0x04205000) || a64_matches(word, 0xff20e000, 0x0420e000) ||
             a64_matches(word, 0xff20e000, 0x0520a000) || a64_matches(word, 0xff20c000, 0x25208000))
        a64_write(state, a64_get_rd(word), VALUE_UNKNOWN);
    return a64_clobber_flags(state);
}

NOINLINE int a64_execute_sve(struct emulator_state *state, __u64 word)
{
    if (!state || !state->vector_length)
        return TRACE_END_INSTRUCTION;
    if (a64_matches(word, 0xff30ffe0, 0x0420e3e0)) /* cntb, cnth, cntw and cntd */
        return a64_write(
            state, a64_get_rd(word),
            value_from_bits((state->vector_length >> a64_get_field(word, 23, 22)) * (a64_get_field(word, 19, 16) + 1)));
    if (a64_matches(word, 0xffe0ec10, 0x25200c00))
        return a64_execute_whilelo(state, word);
    if (a64_matches(word, 0xfff0e000, 0xa400a000) || a64_matches(word, 0xfff0e000, 0xe400e000))
        return a64_load_store_sve(state, word);
    return a64_clobber_sve(state, word);
}
