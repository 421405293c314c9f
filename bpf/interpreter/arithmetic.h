/* Arithmetic that BPF lacks: rotation, bit counts, wide products, SIMD, float comparison. Sizes are in bytes. */
#pragma once

#include "value.h"

INLINE __u64 rotate_left(__u64 value, __u64 count, __u64 size)
{
    __u64 last_bit = 8 * size - 1;
    return value << (count & last_bit) | value >> (-count & last_bit);
}

INLINE __u64 count_bits_in_bytes(__u64 value)
{
    value -= value >> 1 & 0x5555555555555555;
    value = (value & 0x3333333333333333) + (value >> 2 & 0x3333333333333333);
    return (value + (value >> 4)) & 0x0f0f0f0f0f0f0f0f;
}

INLINE __u64 count_bits(__u64 value)
{
    return count_bits_in_bytes(value) * 0x0101010101010101 >> 56;
}

/* Returns the number of significant bits in `value`. */
INLINE __u64 get_bit_width(__u64 value)
{
#pragma GCC unroll 6
    for (int shift = 1; shift < 64; shift *= 2)
        value |= value >> shift;
    return count_bits(value);
}

/* Returns the upper half of the 128-bit product. `sign` is all ones if the factors are signed. */
INLINE __u64 multiply_high(__u64 left, __u64 right, __u64 sign)
{
    __u64 middle = (left >> 32) * (__u32)right + ((__u64)(__u32)left * (__u32)right >> 32);
    __u64 second_middle = (__u32)left * (right >> 32) + (__u32)middle;
    return (left >> 32) * (right >> 32) + (middle >> 32) + (second_middle >> 32) -
           (sign & ((mask_if_negative(left) & right) + (mask_if_negative(right) & left)));
}

INLINE __u64 negate_if(__u64 mask, __u64 value)
{
    return (value ^ mask) - mask;
}

/* Returns a word with the sign bit of each element set. `size` is 1, 2, 4 or 8. */
INLINE __u64 get_sign_bits(__u64 size)
{
    return size == 1   ? 0x8080808080808080
           : size == 2 ? 0x8000800080008000
           : size == 4 ? 0x8000000080000000
                       : 0x8000000000000000;
}

/* Sets all bits of each element whose sign is among `signs`. */
INLINE __u64 broadcast_signs(__u64 signs, __u64 size)
{
    return signs | (signs - (signs >> ((8 * size - 1) & 63)));
}

/* Sets all bits of each element that is not zero. */
INLINE __u64 mask_nonzero_elements(__u64 word, __u64 size)
{
    __u64 signs = get_sign_bits(size);
    return broadcast_signs((((word & ~signs) + ~signs) | word) & signs, size);
}

INLINE __u64 add_elements(__u64 left, __u64 right, __u64 size)
{
    __u64 signs = get_sign_bits(size);
    return ((left & ~signs) + (right & ~signs)) ^ ((left ^ right) & signs);
}

enum float_order {
    FLOAT_LESS,
    FLOAT_EQUAL,
    FLOAT_GREATER,
    FLOAT_UNORDERED,
    FLOAT_UNKNOWN,
};

/* Returns an enum float_order. `size` is 4 or 8. The order of subnormals depends on an unknown control register. */
INLINE __u64 compare_floats(struct value left, struct value right, __u64 size)
{
    __u64 unused_bits = count_unused_bits(size);
    __u64 min_normal = 1ull << (52 + (size & 4) / 4 * 3), infinity = (1ull << 63) - min_normal;
    __u64 left_magnitude = left.bits << unused_bits << 1 >> 1, right_magnitude = right.bits << unused_bits << 1 >> 1;
    if ((left.unknown | right.unknown) << unused_bits || left_magnitude - 1 < min_normal - 1 ||
        right_magnitude - 1 < min_normal - 1)
        return FLOAT_UNKNOWN;
    if (mask_if_negative((infinity - left_magnitude) | (infinity - right_magnitude)))
        return FLOAT_UNORDERED;
    __s64 first = negate_if(mask_if_negative(left.bits << unused_bits), left_magnitude);
    __s64 second = negate_if(mask_if_negative(right.bits << unused_bits), right_magnitude);
    return first == second ? FLOAT_EQUAL : first < second ? FLOAT_LESS : FLOAT_GREATER;
}
