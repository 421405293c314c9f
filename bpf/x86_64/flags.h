/* The x86-64 status flags, and the additions and logic that set them. AF is omitted: nothing emulated reads AF. */
#pragma once

#include "emulator_state.h"

/* `top` is the result, shifted left so that its sign is bit 63. `carry_overflow` holds CF and OF. */
INLINE void x86_set_flags(struct emulator_state *state, __u64 top, __u8 low_byte, __u64 carry_overflow, __u64 unknown)
{
    state->flags = carry_overflow | (top >> 63) * X86_SIGN | (~mask_if_nonzero(top) & X86_ZERO_FLAG);
    state->parity_source = low_byte;
    state->unknown_flags = unknown & X86_ALL_FLAGS;
}

/* Changes only the flags in `selector`, which must not include parity. */
INLINE void x86_change_flags(struct emulator_state *state, __u64 selector, __u64 flags, __u64 unknown)
{
    state->flags = select_bits(selector, flags, state->flags);
    state->unknown_flags = select_bits(selector, unknown, state->unknown_flags);
}

INLINE struct value x86_set_logic_flags(struct emulator_state *state, struct value result, __u64 unused_bits)
{
    x86_set_flags(state, result.bits << unused_bits, result.bits, 0, mask_if_nonzero(result.unknown));
    return result;
}

/* Adds, or subtracts if `subtracts` is 1, with a carry or borrow of 0 or 1. */
INLINE struct value x86_add(struct emulator_state *state, __u64 left, __u64 right, __u64 unknown_mask,
                            __u64 unused_bits, __u64 subtracts, __u64 carry)
{
    right ^= -subtracts;
    __u64 sum = left + right + (carry ^ subtracts);
    __u64 carries = ((left & right) | ((left | right) & ~sum)) << unused_bits >> 62;
    /* The carry out of the sign, and whether the carry into it differs. */
    __u64 carry_overflow = (carries >> 1 ^ subtracts) | ((carries ^ carries << 1) & X86_OVERFLOW);
    __u64 unknown = mask_if_nonzero(unknown_mask);
    x86_set_flags(state, sum << unused_bits, sum, carry_overflow, unknown);
    return (struct value){sum, unknown};
}

INLINE __u64 x86_parity_is_even(__u64 byte)
{
    return 0x9669 >> ((byte ^ byte >> 4) & 15) & 1;
}

/* Evaluates the `condition` of a jcc, setcc or cmovcc to 0 or 1. */
INLINE struct value x86_evaluate_condition(const struct emulator_state *state, __u64 condition)
{
    /* Truth tables, indexed by the four flag bits. */
    enum {
        CARRY = 0xaaaa,
        OVERFLOW = 0xcccc,
        SIGN = 0xf0f0,
        ZERO = 0xff00,
        LESS = SIGN ^ OVERFLOW
    };
#define WITH_INVERSE(truth, input_flags)                                                                               \
    {truth, input_flags},                                                                                              \
    {                                                                                                                  \
        (truth) ^ 0xffff, input_flags                                                                                  \
    }
    static const struct {
        __u16 truth, input_flags;
    } conditions[16] = {
        WITH_INVERSE(OVERFLOW, X86_OVERFLOW),
        WITH_INVERSE(CARRY, X86_CARRY),
        WITH_INVERSE(ZERO, X86_ZERO_FLAG),
        WITH_INVERSE(CARRY | ZERO, X86_CARRY | X86_ZERO_FLAG),
        WITH_INVERSE(SIGN, X86_SIGN),
        WITH_INVERSE(0, X86_PARITY),
        WITH_INVERSE(LESS, X86_SIGN | X86_OVERFLOW),
        WITH_INVERSE(LESS | ZERO, X86_SIGN | X86_OVERFLOW | X86_ZERO_FLAG),
    };
    __u64 index = mask_index(condition, 16), input_flags = conditions[index].input_flags;
    __u64 truth = conditions[index].truth >> state->flags;
    if (UNLIKELY(input_flags == X86_PARITY))
        truth ^= x86_parity_is_even(state->parity_source);
    return (struct value){truth & 1, state->unknown_flags & input_flags};
}
