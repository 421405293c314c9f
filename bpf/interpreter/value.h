/* Known-bits arithmetic: 64-bit values with a mask of unknown bits. */
#pragma once

#include "../portable.h"

/* Where a bit of `unknown` is set, that bit of `bits` is undefined. */
struct value {
    __u64 bits, unknown;
};

#define VALUE_UNKNOWN ((struct value){0, ALL_BITS})

INLINE struct value value_from_bits(__u64 bits)
{
    return (struct value){bits, 0};
}

/* Returns `bits`, entirely unknown if the inputs' `unknown_mask` is nonzero. */
INLINE struct value value_from_inputs(__u64 bits, __u64 unknown_mask)
{
    return (struct value){bits, mask_if_nonzero(unknown_mask)};
}

INLINE struct value value_mask(struct value value, __u64 mask)
{
    return (struct value){value.bits & mask, value.unknown & mask};
}

INLINE struct value value_add_offset(struct value base, __u64 offset)
{
    return (struct value){base.bits + offset, base.unknown};
}

INLINE struct value value_join_dwords(struct value low, struct value high)
{
    return (struct value){low.bits | high.bits << 32, low.unknown | high.unknown << 32};
}

/* A known zero in either operand gives a known zero. */
INLINE struct value value_and(struct value left, struct value right)
{
    return (struct value){left.bits & right.bits,
                          (left.unknown | right.unknown) & (left.bits | left.unknown) & (right.bits | right.unknown)};
}

INLINE struct value value_not(struct value value)
{
    return (struct value){~value.bits, value.unknown};
}

INLINE struct value value_or(struct value left, struct value right)
{
    return value_not(value_and(value_not(left), value_not(right)));
}

/* `same_register` is all ones if both operands are one register, in which case unknown bits cancel too. */
INLINE struct value value_xor(struct value left, struct value right, __u64 same_register)
{
    return (struct value){left.bits ^ right.bits, (left.unknown | right.unknown) & ~same_register};
}

INLINE struct value value_select(__u64 mask, struct value if_set, struct value if_clear)
{
    return (struct value){select_bits(mask, if_set.bits, if_clear.bits),
                          select_bits(mask, if_set.unknown, if_clear.unknown)};
}

/* Applies `function`, which may only move, copy or clear bits, to both words of `input`. */
#define VALUE_APPLY(function, input, ...)                                                                              \
    ((struct value){function((input).bits, __VA_ARGS__), function((input).unknown, __VA_ARGS__)})
