/* AArch64 integer instructions. Unallocated encodings end the trace, since an extension may use them. */
#pragma once

#include "emulator_state.h"

enum a64_shift {
    A64_LSL,
    A64_LSR,
    A64_ASR,
    A64_ROR,
};

/* The unused high bits of the result are undefined. */
INLINE __u64 a64_shift_bits(__u64 bits, __u64 shift, __u64 count, __u64 unused_bits)
{
    if (shift == A64_LSL)
        return bits << count;
    if (shift == A64_ASR)
        return (__s64)(bits << unused_bits) >> unused_bits >> count;
    bits &= ALL_BITS >> unused_bits;
    return shift == A64_LSR ? bits >> count : rotate_left(bits, -count, 8 - unused_bits / 8);
}

/* `option` 0 to 3 is uxtb, uxth, uxtw or uxtx; 4 to 7 are the signed forms. */
INLINE __u64 a64_extend(__u64 bits, __u64 option, __u64 shift)
{
    __u64 size = 1ull << option % 4;
    return select_bits(-(option / 4), sign_extend(bits, size), bits & get_size_mask(size)) << shift;
}

/* Sets N and Z from `result`, and C and V from `carry_overflow`. */
INLINE void a64_set_result_flags(struct emulator_state *state, struct value result, __u64 unused_bits,
                                 __u64 carry_overflow)
{
    __u64 top = result.bits << unused_bits;
    a64_set_flags(state, carry_overflow | (top >> 63) * A64_NEGATIVE | (~mask_if_nonzero(top) & A64_ZERO_FLAG),
                  mask_if_nonzero(result.unknown << unused_bits));
}

/* Bit 30 of `word` selects subtraction, and bit 29 enables setting the flags. */
INLINE struct value a64_add(struct emulator_state *state, __u64 word, struct value left, struct value right,
                            __u64 carry)
{
    __u64 unused_bits = a64_count_unused_bits(word), added = right.bits ^ -a64_get_bit(word, 30);
    struct value sum = value_from_inputs(left.bits + added + carry, (left.unknown | right.unknown) << unused_bits);
    if (a64_get_bit(word, 29)) {
        /* The carry out of the sign, and the carry into it. */
        __u64 carries = ((left.bits & added) | ((left.bits | added) & ~sum.bits)) << unused_bits >> 62;
        a64_set_result_flags(state, sum, unused_bits, carries ^ carries >> 1);
    }
    return sum;
}

/* For the forms that can name the stack pointer. */
INLINE int a64_add_with_sp(struct emulator_state *state, __u64 word, struct value right)
{
    struct value sum =
        a64_add(state, word, a64_read(state, a64_map_sp(a64_get_rn(word))), right, a64_get_bit(word, 30));
    return a64_write_sized(state, a64_get_bit(word, 29) ? a64_get_rd(word) : a64_map_sp(a64_get_rd(word)),
                           a64_count_unused_bits(word), sum);
}

INLINE int a64_add_immediate(struct emulator_state *state, __u64 word)
{
    return a64_add_with_sp(state, word, value_from_bits(a64_get_field(word, 21, 10) << 12 * a64_get_bit(word, 22)));
}

/* and, orr, eor and ands. The last never writes the stack pointer. */
INLINE int a64_execute_logic(struct emulator_state *state, __u64 word, struct value right, __u64 destination)
{
    __u64 operation = a64_get_field(word, 30, 29), unused_bits = a64_count_unused_bits(word);
    struct value left = a64_read_rn(state, word);
    struct value result = operation == 1   ? value_or(left, right)
                          : operation == 2 ? value_xor(left, right, 0)
                                           : value_and(left, right);
    if (operation == 3) {
        a64_set_result_flags(state, result, unused_bits, 0);
        destination = a64_get_rd(word);
    }
    return a64_write_sized(state, destination, unused_bits, result);
}

/* The immediate is a sequence of ones, repeated every 2 to 64 bits and rotated. */
INLINE int a64_execute_logic_immediate(struct emulator_state *state, __u64 word)
{
    __u64 ones = a64_get_field(word, 15, 10), code = a64_get_bit(word, 22) << 6 | (ones ^ 63);
    __u64 last_bit = (code | code >> 1 | code >> 2 | code >> 3 | code >> 4 | code >> 5 | code >> 6) >> 1;
    if ((ones & last_bit) == last_bit || last_bit & a64_count_unused_bits(word))
        return TRACE_END_INSTRUCTION;
    __u64 pattern = ((2ull << (ones & last_bit)) - 1) * (ALL_BITS / (ALL_BITS >> (63 - last_bit)));
    return a64_execute_logic(state, word, value_from_bits(rotate_left(pattern, -a64_get_field(word, 21, 16), 8)),
                             a64_map_sp(a64_get_rd(word)));
}

/* movn, movz and movk. */
INLINE int a64_move_wide(struct emulator_state *state, __u64 word)
{
    __u64 operation = a64_get_field(word, 30, 29), shift = 16 * a64_get_field(word, 22, 21),
          unused_bits = a64_count_unused_bits(word);
    if (operation == 1 || shift & unused_bits)
        return TRACE_END_INSTRUCTION;
    struct value result = value_from_bits(a64_get_field(word, 20, 5) << shift ^ mask_if_equal(operation, 0));
    if (operation == 3)
        result = value_select(0xffffull << shift, result, a64_read(state, a64_get_rd(word)));
    return a64_write_rd(state, word, result);
}

/* In bit field moves and extr, the sf bit, the N bit and the bit `positions` must agree on the register width. */
INLINE bool a64_has_valid_width(__u64 word, __u64 positions)
{
    return a64_get_bit(word, 31) == a64_get_bit(word, 22) && !(positions & a64_count_unused_bits(word));
}

INLINE __u64 a64_shift_field(__u64 bits, __u64 up, __u64 down, __u64 sign)
{
    return select_bits(sign, (__s64)(bits << up) >> down, bits << up >> down);
}

/* sbfm, bfm and ubfm, which also stand for shifts by a constant and for extensions. */
INLINE int a64_move_bit_field(struct emulator_state *state, __u64 word)
{
    __u64 operation = a64_get_field(word, 30, 29), unused_bits = a64_count_unused_bits(word);
    __u64 rotation = a64_get_field(word, 21, 16), top = a64_get_field(word, 15, 10);
    if (operation == 3 || !a64_has_valid_width(word, rotation | top))
        return TRACE_END_INSTRUCTION;
    __u64 up = 63 - top, down = (up + rotation) % 64 | unused_bits;
    struct value result = a64_read_rn(state, word);
    result = VALUE_APPLY(a64_shift_field, result, up, down, mask_if_equal(operation, 0));
    if (operation == 1)
        result = value_select(ALL_BITS << up >> down, result, a64_read(state, a64_get_rd(word)));
    return a64_write_rd(state, word, result);
}

/* Returns the bits from `position` upwards of the concatenation `high`:`low`, each `width` bits wide. */
INLINE struct value a64_extract_bits(struct value low, struct value high, __u64 position, __u64 width)
{
    __u64 rest = (width - 1 - position) % 64;
    return (struct value){low.bits >> position | high.bits << 1 << rest,
                          low.unknown >> position | high.unknown << 1 << rest};
}

INLINE int a64_execute_extr(struct emulator_state *state, __u64 word)
{
    __u64 position = a64_get_field(word, 15, 10), unused_bits = a64_count_unused_bits(word);
    if (!a64_matches(word, 0x60200000, 0) || !a64_has_valid_width(word, position))
        return TRACE_END_INSTRUCTION;
    return a64_write_rd(state, word,
                        a64_extract_bits(a64_read_sized(state, a64_get_rm(word), unused_bits), a64_read_rn(state, word),
                                         position, 64 - unused_bits));
}

/* adr and adrp. */
INLINE int a64_execute_adr(struct emulator_state *state, __u64 word)
{
    __u64 distance = a64_get_signed_field(word, 23, 5) * 4 + a64_get_field(word, 30, 29),
          shift = 12 * a64_get_bit(word, 31);
    return a64_write(state, a64_get_rd(word), value_from_bits(((state->trace.ip >> shift) + distance) << shift));
}

/* Data processing with an immediate, except a64_add_immediate(). */
NOINLINE int a64_execute_immediate(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    switch (a64_get_field(word, 25, 23)) {
    case 4:
        return a64_execute_logic_immediate(state, word);
    case 5:
        return a64_move_wide(state, word);
    case 6:
        return a64_move_bit_field(state, word);
    case 7:
        return a64_execute_extr(state, word);
    default:
        return a64_get_bit(word, 24) ? TRACE_END_INSTRUCTION : a64_execute_adr(state, word);
    }
}

/* Logic and additions whose second operand is a shifted or an extended register. */
NOINLINE int a64_execute_register(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 shift = a64_get_field(word, 23, 22), count = a64_get_field(word, 15, 10),
          unused_bits = a64_count_unused_bits(word);
    struct value right = a64_read_rm(state, word);
    bool adds = a64_get_bit(word, 24);
    if (adds && a64_get_bit(word, 21)) {
        if (shift || count % 8 > 4)
            return TRACE_END_INSTRUCTION;
        return a64_add_with_sp(state, word, VALUE_APPLY(a64_extend, right, count / 8, count % 8));
    }
    if (count & unused_bits || (adds && shift == A64_ROR))
        return TRACE_END_INSTRUCTION;
    right = VALUE_APPLY(a64_shift_bits, right, shift, count, unused_bits);
    right.bits ^= -a64_get_bit(word, 21);
    if (!adds)
        return a64_execute_logic(state, word, right, a64_get_rd(word));
    return a64_write_sized(state, a64_get_rd(word), unused_bits,
                           a64_add(state, word, a64_read_rn(state, word), right, a64_get_bit(word, 30)));
}

INLINE int a64_add_with_carry(struct emulator_state *state, __u64 word)
{
    struct value left = a64_read_rn(state, word);
    left.unknown |= state->unknown_flags & A64_CARRY;
    struct value sum = a64_add(state, word, left, a64_read_rm(state, word), state->flags / A64_CARRY & 1);
    return a64_write_rd(state, word, sum);
}

/* ccmp and ccmn. */
INLINE int a64_compare_if(struct emulator_state *state, __u64 word)
{
    struct value condition = a64_evaluate_condition(state, a64_get_field(word, 15, 12));
    if (condition.unknown)
        return a64_clobber_flags(state);
    if (!condition.bits)
        return a64_set_flags(state, word, 0);
    struct value right = a64_get_bit(word, 11) ? value_from_bits(a64_get_rm(word)) : a64_read_rm(state, word);
    a64_add(state, word, a64_read_rn(state, word), right, a64_get_bit(word, 30));
    return STEP_CONTINUE;
}

/* csel, csinc, csinv and csneg. If the condition is unknown, only the bits in which both operands agree are known. */
INLINE int a64_select(struct emulator_state *state, __u64 word)
{
    struct value condition = a64_evaluate_condition(state, a64_get_field(word, 15, 12));
    struct value first = a64_read_rn(state, word), second = a64_read_rm(state, word);
    __u64 increment = a64_get_bit(word, 10), unused_bits = a64_count_unused_bits(word);
    second.bits = (second.bits ^ -a64_get_bit(word, 30)) + increment;
    second.unknown |= mask_if_nonzero(second.unknown << unused_bits) & -increment;
    struct value result = value_select(-condition.bits, first, second);
    result.unknown |=
        mask_if_nonzero(condition.unknown) & (first.unknown | second.unknown | (first.bits ^ second.bits));
    return a64_write_rd(state, word, result);
}

/* Division by zero gives zero. `sign` is all ones for sdiv. */
INLINE __u64 a64_divide(__u64 dividend, __u64 divisor, __u64 size, __u64 sign)
{
    dividend = select_bits(sign, sign_extend(dividend, size), dividend);
    divisor = select_bits(sign, sign_extend(divisor, size), divisor);
    __u64 dividend_sign = sign & mask_if_negative(dividend), divisor_sign = sign & mask_if_negative(divisor);
    if (!divisor)
        return 0;
    return negate_if(dividend_sign ^ divisor_sign,
                     negate_if(dividend_sign, dividend) / negate_if(divisor_sign, divisor));
}

NOINLINE int a64_execute_two_sources(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 operation = a64_get_field(word, 15, 10), unused_bits = a64_count_unused_bits(word);
    struct value left = a64_read_sized(state, a64_get_rn(word), unused_bits),
                 right = a64_read_sized(state, a64_get_rm(word), unused_bits);
    struct value result = VALUE_UNKNOWN;
    bool is_crc = operation / 8 == 2 && (operation % 4 == 3) == !unused_bits,
         is_pacga = operation == 12 && !unused_bits;
    if (operation / 2 == 1) {
        result = value_from_inputs(a64_divide(left.bits, right.bits, 8 - unused_bits / 8, -(operation & 1)),
                                   left.unknown | right.unknown);
    } else if (operation / 4 == 2) {
        right = value_mask(right, 63 - unused_bits);
        result = VALUE_APPLY(a64_shift_bits, left, operation % 4, right.bits, unused_bits);
        result.unknown |= mask_if_nonzero(right.unknown);
    } else if (!is_crc && !is_pacga) {
        return TRACE_END_INSTRUCTION;
    }
    return a64_write_rd(state, word, result);
}

INLINE __u64 a64_swap_bits(__u64 bits, __u64 low_ones, int distance)
{
    return (bits & low_ones) << distance | (bits >> distance & low_ones);
}

/* `operation` 0 to 3 is rbit, rev16, rev32 or rev. */
INLINE __u64 a64_reverse(__u64 bits, __u64 operation, __u64 unused_bits)
{
    if (operation == 1)
        return a64_swap_bits(bits, 0x00ff00ff00ff00ff, 8);
    bits = __builtin_bswap64(bits);
    if (operation)
        return operation == 2 ? rotate_left(bits, 32, 8) : bits;
    bits = a64_swap_bits(a64_swap_bits(bits, 0x5555555555555555, 1), 0x3333333333333333, 2);
    return a64_swap_bits(bits, 0x0f0f0f0f0f0f0f0f, 4) >> unused_bits;
}

/* clz, or cls if `of_sign` is 1. */
INLINE __u64 a64_count_leading_bits(__u64 bits, __u64 of_sign, __u64 unused_bits)
{
    bits ^= -of_sign & mask_if_negative(bits << unused_bits);
    return 64 - unused_bits - get_bit_width(bits & ALL_BITS >> unused_bits) - of_sign;
}

NOINLINE int a64_execute_one_source(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 operation = a64_get_field(word, 20, 10), unused_bits = a64_count_unused_bits(word);
    struct value source = a64_read_sized(state, a64_get_rn(word), unused_bits),
                 result = a64_read(state, a64_get_rd(word));
    if (operation < 3 || (operation == 3 && !unused_bits))
        result = VALUE_APPLY(a64_reverse, source, operation, unused_bits);
    else if (operation / 2 == 2)
        result = value_from_inputs(a64_count_leading_bits(source.bits, operation & 1, unused_bits), source.unknown);
    else if (a64_matches(word, 0xfffff000, 0xdac10000) || a64_matches(word, 0xfffff3e0, 0xdac123e0))
        result = a64_add_pac(state, result);
    else if (a64_matches(word, 0xfffff000, 0xdac11000) || a64_matches(word, 0xfffff3e0, 0xdac133e0) ||
             a64_matches(word, 0xfffffbe0, 0xdac143e0))
        result = a64_strip_pac(state, result);
    else
        return TRACE_END_INSTRUCTION;
    return a64_write_rd(state, word, result);
}

/* madd and msub, their forms that widen 32-bit factors, smulh and umulh. */
NOINLINE int a64_multiply(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 form = a64_get_field(word, 22, 21), is_unsigned = a64_get_bit(word, 23),
          unused_bits = a64_count_unused_bits(word);
    bool is_high = form == 2;
    if (a64_get_field(word, 30, 29) || form == 3 || (form ? unused_bits : is_unsigned) ||
        (is_high && a64_get_field(word, 15, 10) != A64_ZERO))
        return TRACE_END_INSTRUCTION;
    struct value left = a64_read_rn(state, word), right = a64_read_rm(state, word);
    if (form == 1) {
        left = VALUE_APPLY(a64_extend, left, 6 - 4 * is_unsigned, 0);
        right = VALUE_APPLY(a64_extend, right, 6 - 4 * is_unsigned, 0);
    }
    __u64 product = is_high ? multiply_high(left.bits, right.bits, is_unsigned - 1) : left.bits * right.bits;
    struct value added = a64_read(state, a64_get_ra(word));
    return a64_write_rd(state, word,
                        value_from_inputs(added.bits + negate_if(-a64_get_bit(word, 15), product),
                                          (left.unknown | right.unknown | added.unknown) << unused_bits));
}

/* The instructions that read the flags. */
NOINLINE int a64_execute_flag_reader(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    if (a64_matches(word, 0x3fe00800, 0x1a800000))
        return a64_select(state, word);
    if (a64_matches(word, 0x3fe00410, 0x3a400000))
        return a64_compare_if(state, word);
    return a64_matches(word, 0x1fe0fc00, 0x1a000000) ? a64_add_with_carry(state, word) : TRACE_END_INSTRUCTION;
}

INLINE int a64_execute_integer(struct emulator_state *state, __u64 word)
{
    if (!a64_get_bit(word, 28))
        return a64_execute_register(state, word);
    if (a64_get_bit(word, 24))
        return a64_multiply(state, word);
    if (!a64_matches(word, 0x3fe00000, 0x1ac00000))
        return a64_execute_flag_reader(state, word);
    return a64_get_bit(word, 30) ? a64_execute_one_source(state, word) : a64_execute_two_sources(state, word);
}
