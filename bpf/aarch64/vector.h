/* AArch64 Advanced SIMD and floating-point instructions. Registers start unknown. The moves, logic and comparisons that
 * compilers and C libraries use to clear, copy and search memory are emulated; any other instruction clobbers its
 * outputs. Element sizes are in bytes, and a lane is half a register. */
#pragma once

#include "integer.h"

/* Bit 30 (Q) of `word` selects whether the upper lane is written or zeroed. */
INLINE int a64_write_lanes(struct emulator_state *state, __u64 word, struct value low, struct value high)
{
    return a64_write_vector(state, a64_get_rd(word), low, value_mask(high, -a64_get_bit(word, 30)));
}

INLINE int a64_write_scalar(struct emulator_state *state, __u64 word, struct value value, __u64 size)
{
    return a64_write_vector(state, a64_get_rd(word), value_mask(value, get_size_mask(size)), value_from_bits(0));
}

INLINE __u64 a64_replicate(__u64 bits, __u64 size)
{
    return (bits & get_size_mask(size)) * (ALL_BITS / get_size_mask(size));
}

/* Packs every second element into 32 bits, starting with the element at bit `shift`. */
INLINE __u64 a64_narrow(__u64 bits, __u64 size, __u64 shift)
{
    bits >>= shift;
    if (size == 1) {
        bits &= 0x00ff00ff00ff00ff;
        bits |= bits >> 8;
    }
    if (size <= 2) {
        bits &= 0x0000ffff0000ffff;
        bits |= bits >> 16;
    }
    return (__u32)bits;
}

INLINE struct value a64_narrow_lanes(struct value low, struct value high, __u64 size, __u64 shift)
{
    return value_join_dwords(VALUE_APPLY(a64_narrow, low, size, shift), VALUE_APPLY(a64_narrow, high, size, shift));
}

/* Sets all bits of each element in which `left` is at least `right`. */
INLINE __u64 a64_compare_ge(__u64 left, __u64 right, __u64 size, __u64 is_unsigned)
{
    __u64 signs = get_sign_bits(size), bias = signs & (is_unsigned - 1);
    __u64 by_low_bits = (left | signs) - (right & ~signs);
    return broadcast_signs(select_bits(left ^ right, left ^ bias, by_low_bits) & signs, size);
}

/* and, bic, orr, orn, eor, bsl, bit and bif. */
INLINE struct value a64_compute_logic(__u64 word, struct value left, struct value right, struct value old)
{
    __u64 operation = a64_get_field(word, 23, 22);
    if (!a64_get_bit(word, 29)) {
        right.bits ^= -(operation & 1);
        return operation & 2 ? value_or(left, right) : value_and(left, right);
    }
    if (!operation)
        return value_xor(left, right, mask_if_equal(a64_get_rn(word), a64_get_rm(word)));
    struct value selector = operation == 1 ? old : operation == 2 ? right : value_not(right);
    return value_or(value_and(selector, left), value_and(value_not(selector), operation == 1 ? right : old));
}

/* Bits 15 to 11 of the instructions that have two sources and one size of element. */
enum a64_vector_operation {
    A64_LOGIC = 0x03,
    A64_GREATER = 0x06,
    A64_GREATER_EQUAL = 0x07,
    A64_MAXIMUM = 0x0c,
    A64_MINIMUM = 0x0d,
    A64_ADD = 0x10,
    A64_TEST_OR_EQUAL = 0x11,
    A64_PAIRS_MAXIMUM = 0x14,
    A64_PAIRS_MINIMUM = 0x15,
    A64_PAIRS_ADD = 0x17,
};

INLINE struct value a64_compute_elementwise(__u64 word, struct value left, struct value right)
{
    __u64 size = 1ull << a64_get_field(word, 23, 22), operation = a64_get_field(word, 15, 11),
          variant = a64_get_bit(word, 29), bits;
    switch (operation) {
    case A64_GREATER:
        bits = ~a64_compare_ge(right.bits, left.bits, size, variant);
        break;
    case A64_GREATER_EQUAL:
        bits = a64_compare_ge(left.bits, right.bits, size, variant);
        break;
    case A64_MAXIMUM:
    case A64_MINIMUM:
    case A64_PAIRS_MAXIMUM:
    case A64_PAIRS_MINIMUM:
        bits =
            select_bits(a64_compare_ge(left.bits, right.bits, size, variant) ^ -(operation & 1), left.bits, right.bits);
        break;
    case A64_ADD:
    case A64_PAIRS_ADD:
        bits = add_elements(left.bits ^ -variant, right.bits, size) ^ -variant;
        break;
    case A64_TEST_OR_EQUAL:
        bits = mask_nonzero_elements(variant ? left.bits ^ right.bits : left.bits & right.bits, size) ^ -variant;
        break;
    default:
        return VALUE_UNKNOWN;
    }
    return (struct value){bits, mask_nonzero_elements(left.unknown | right.unknown, size)};
}

/* Puts the even and the odd elements that make up one lane of a pairwise result into `operands`. */
NOINLINE int a64_gather_pairs(struct emulator_state *state, __u64 word, __u64 lane)
{
    REQUIRE_POINTER(state);
    __u64 size = 1ull << a64_get_field(word, 23, 22), number = lane ? a64_get_rm(word) : a64_get_rn(word);
    struct value low = a64_read_lane(state, number, 0);
    struct value high = a64_read_lane(state, a64_get_bit(word, 30) ? number : a64_get_rm(word), a64_get_bit(word, 30));
    state->operands[0] = size == 8 ? low : a64_narrow_lanes(low, high, size, 0);
    state->operands[1] = size == 8 ? high : a64_narrow_lanes(low, high, size, 8 * size);
    return STEP_CONTINUE;
}

/* Computes one lane of `result`. */
NOINLINE int a64_compute_lane(struct emulator_state *state, __u64 word, __u64 lane)
{
    REQUIRE_POINTER(state);
    __u64 operation = a64_get_field(word, 15, 11);
    struct value *operands = state->operands;
    if (operation >= A64_PAIRS_MAXIMUM) {
        a64_gather_pairs(state, word, lane);
    } else {
        operands[0] = a64_read_lane(state, a64_get_rn(word), lane);
        operands[1] = a64_read_lane(state, a64_get_rm(word), lane);
    }
    state->result[mask_index(lane, 2)] =
        operation == A64_LOGIC
            ? a64_compute_logic(word, operands[0], operands[1], a64_read_lane(state, a64_get_rd(word), lane))
            : a64_compute_elementwise(word, operands[0], operands[1]);
    return STEP_CONTINUE;
}

/* The 8-bit immediate of fmov, as a number of 4 or 8 bytes. */
INLINE __u64 a64_expand_float_immediate(__u64 byte, __u64 size)
{
    __u64 fraction_shift = size == 8 ? 48 : 19, half_range = 1ull << (8 * size - 2);
    __u64 exponent = byte & 0x40 ? half_range - (0x40ull << fraction_shift) : half_range;
    return (byte >> 7) * 2 * half_range | exponent | (byte & 0x3f) << fraction_shift;
}

/* One lane of the immediate of movi, mvni, orr, bic and fmov, before any inversion. */
INLINE __u64 a64_expand_lane_immediate(__u64 byte, __u64 mode, __u64 variant)
{
    if (mode < 12)
        return a64_replicate(byte << 8 * (mode / 2 % 4), mode < 8 ? 4 : 2);
    if (mode < 14)
        return a64_replicate(((byte + 1) << (8 << mode % 2)) - 1, 4);
    if (mode == 15)
        return a64_replicate(a64_expand_float_immediate(byte, 4 << variant), 4 << variant);
    byte = a64_replicate(byte, 1);
    return variant ? mask_nonzero_elements(byte & 0x8040201008040201, 1) : byte;
}

NOINLINE int a64_execute_vector_immediate(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 mode = a64_get_field(word, 15, 12), variant = a64_get_bit(word, 29);
    __u64 bits = a64_expand_lane_immediate(a64_get_field(word, 18, 16) << 5 | a64_get_rn(word), mode, variant);
    struct value immediate = value_from_bits(mode < 14 ? bits ^ -variant : bits);
    if (mode >= 12 || mode % 2 == 0)
        return a64_write_lanes(state, word, immediate, immediate);
    return a64_write_lanes(state, word, value_select(bits, immediate, a64_read_lane(state, a64_get_rd(word), 0)),
                           value_select(bits, immediate, a64_read_lane(state, a64_get_rd(word), 1)));
}

/* Returns the bytes of vector register `number` from `offset` to the end of that lane. */
INLINE struct value a64_read_element(const struct emulator_state *state, __u64 number, __u64 offset)
{
    struct value lane = a64_read_lane(state, number, offset / 8);
    return VALUE_APPLY(a64_shift_bits, lane, A64_LSR, offset % 8 * 8, 0);
}

INLINE int a64_insert(struct emulator_state *state, __u64 number, __u64 offset, __u64 size, struct value element)
{
    __u64 shift = offset % 8 * 8, mask = get_size_mask(size) << shift, if_high = -(offset / 8);
    element = VALUE_APPLY(a64_shift_bits, element, A64_LSL, shift, 0);
    return a64_write_vector(state, number, value_select(mask & ~if_high, element, a64_read_lane(state, number, 0)),
                            value_select(mask & if_high, element, a64_read_lane(state, number, 1)));
}

/* dup, ins, smov and umov. */
NOINLINE int a64_copy_element(struct emulator_state *state, __u64 word)
{
    enum {
        DUP_ELEMENT = 0,
        DUP_INTEGER = 1,
        INS_INTEGER = 3,
        SMOV = 5,
        UMOV = 7
    };
    REQUIRE_POINTER(state);
    __u64 imm5 = a64_get_rm(word), size = imm5 & -imm5 & 15, offset = (imm5 - size) / 2,
          operation = a64_get_field(word, 14, 11);
    if (!size)
        return TRACE_END_INSTRUCTION;
    if (a64_get_bit(word, 29))
        return a64_insert(state, a64_get_rd(word), offset, size,
                          a64_read_element(state, a64_get_rn(word), operation & -size));
    struct value source = operation == DUP_INTEGER || operation == INS_INTEGER
                              ? a64_read_rn(state, word)
                              : a64_read_element(state, a64_get_rn(word), offset);
    switch (operation) {
    case DUP_ELEMENT:
    case DUP_INTEGER:
        source = VALUE_APPLY(a64_replicate, source, size);
        return a64_write_lanes(state, word, source, source);
    case INS_INTEGER:
        return a64_insert(state, a64_get_rd(word), offset, size, source);
    case SMOV:
        return a64_write_sized(state, a64_get_rd(word), a64_count_unused_bits(word << 1),
                               VALUE_APPLY(sign_extend, source, size));
    case UMOV:
        return a64_write(state, a64_get_rd(word), value_mask(source, get_size_mask(size)));
    default:
        return TRACE_END_INSTRUCTION;
    }
}

INLINE struct value a64_compare_zero(struct value lane, __u64 size)
{
    return (struct value){~mask_nonzero_elements(lane.bits, size), mask_nonzero_elements(lane.unknown, size)};
}

INLINE __u64 a64_sum_bytes(__u64 bits)
{
    return ((bits & 0x00ff00ff00ff00ff) + (bits >> 8 & 0x00ff00ff00ff00ff)) * 0x0001000100010001 >> 48;
}

NOINLINE int a64_execute_vector_unary(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    struct value low = a64_read_lane(state, a64_get_rn(word), 0), high = a64_read_lane(state, a64_get_rn(word), 1);
    __u64 size = 1ull << a64_get_field(word, 23, 22), shift = a64_get_field(word, 21, 16);
    if (a64_matches(word, 0xbf3ffc00, 0x0e209800)) /* cmeq with zero */
        return a64_write_lanes(state, word, a64_compare_zero(low, size), a64_compare_zero(high, size));
    if (a64_matches(word, 0xffc0fc00, 0x0f008400) && shift >= 8) { /* shrn */
        size = shift < 16 ? 1 : shift < 32 ? 2 : 4;
        return a64_write_scalar(state, word, a64_narrow_lanes(low, high, size, 16 * size - shift), 8);
    }
    if (a64_matches(word, 0xff3ffc00, 0x0e212800)) /* xtn */
        return a64_write_scalar(state, word, a64_narrow_lanes(low, high, size, 0), 8);
    if (a64_matches(word, 0xbffffc00, 0x2e205800)) /* mvn */
        return a64_write_lanes(state, word, value_not(low), value_not(high));
    /* Compilers count the bits of an integer with cnt, and then addv or uaddlv. */
    if (a64_matches(word, 0xfffffc00, 0x0e205800))
        return a64_write_scalar(
            state, word, (struct value){count_bits_in_bytes(low.bits), mask_nonzero_elements(low.unknown, 1)}, 8);
    if (a64_matches(word, 0xfffffc00, 0x0e31b800) || a64_matches(word, 0xfffffc00, 0x2e303800))
        return a64_write_scalar(state, word, value_from_inputs(a64_sum_bytes(low.bits), low.unknown),
                                1 + a64_get_bit(word, 29));
    return a64_clobber_vector(state, a64_get_rd(word));
}

/* ext, on 128-bit registers. */
NOINLINE int a64_execute_ext(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 skipped = a64_get_bit(word, 14), position = 8 * a64_get_field(word, 13, 11);
    struct value middle = a64_read_lane(state, skipped ? a64_get_rm(word) : a64_get_rn(word), !skipped);
    return a64_write_lanes(state, word,
                           a64_extract_bits(a64_read_lane(state, a64_get_rn(word), skipped), middle, position, 64),
                           a64_extract_bits(middle, a64_read_lane(state, a64_get_rm(word), skipped), position, 64));
}

/* Conversions between general and vector registers. Only fmov is emulated. */
NOINLINE int a64_convert(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 form = a64_get_field(word, 31, 17) << 17, operation = a64_get_field(word, 18, 16),
          is_upper = form == 0x9eae0000;
    if (form == 0x1e260000 || form == 0x9e660000 || is_upper) {
        struct value source = a64_read_rn(state, word);
        if (operation % 2 == 0)
            return a64_write_rd(state, word, a64_read_lane(state, a64_get_rn(word), is_upper));
        return is_upper ? a64_insert(state, a64_get_rd(word), 8, 8, source)
                        : a64_write_scalar(state, word, source, 4 << a64_get_bit(word, 31));
    }
    if (form == 0x1e7e0000) /* fjcvtzs */
        a64_clobber_flags(state);
    if (operation / 2 != 1 && operation != 7)
        a64_write(state, a64_get_rd(word), VALUE_UNKNOWN);
    return a64_clobber_vector(state, a64_get_rd(word));
}

NOINLINE int a64_execute_float(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    __u64 size = 4ull << a64_get_bit(word, 22);
    struct value source = a64_read_lane(state, a64_get_rn(word), 0);
    if (a64_matches(word, 0xffa0fc07, 0x1e202000)) { /* fcmp and fcmpe */
        __u64 order = compare_floats(
            source, a64_get_bit(word, 3) ? value_from_bits(0) : a64_read_lane(state, a64_get_rm(word), 0), size);
        __u64 flags = order == FLOAT_LESS      ? A64_NEGATIVE
                      : order == FLOAT_EQUAL   ? A64_ZERO_FLAG | A64_CARRY
                      : order == FLOAT_GREATER ? A64_CARRY
                                               : A64_CARRY | A64_OVERFLOW;
        return a64_set_flags(state, flags, mask_if_equal(order, FLOAT_UNKNOWN));
    }
    if (a64_matches(word, 0xff203c00, 0x1e202000) || a64_matches(word, 0xff200c00, 0x1e200400)) /* Other comparisons */
        return a64_clobber_flags(state);
    if (a64_matches(word, 0xffbffc00, 0x1e204000)) /* fmov */
        return a64_write_scalar(state, word, source, size);
    if (a64_matches(word, 0xffa01fe0, 0x1e201000))
        return a64_write_scalar(state, word,
                                value_from_bits(a64_expand_float_immediate(a64_get_field(word, 20, 13), size)), size);
    return a64_clobber_vector(state, a64_get_rd(word));
}

NOINLINE int a64_execute_vector(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    if (a64_matches(word, 0x5f000000, 0x1e000000))
        return a64_get_bit(word, 21) && a64_get_field(word, 15, 10) ? a64_execute_float(state, word)
                                                                    : a64_convert(state, word);
    if (a64_matches(word, 0x9ff80c00, 0x0f000400))
        return a64_execute_vector_immediate(state, word);
    if (a64_matches(word, 0x9fe08400, 0x0e000400))
        return a64_copy_element(state, word);
    if (a64_matches(word, 0xffe08400, 0x6e000000))
        return a64_execute_ext(state, word);
    if (!a64_matches(word, 0x9f200400, 0x0e200400))
        return a64_execute_vector_unary(state, word);
    a64_compute_lane(state, word, 0);
    a64_compute_lane(state, word, 1);
    return a64_write_lanes(state, word, state->result[0], state->result[1]);
}
