/* The less common x86-64 integer instructions. Architecturally undefined flags become unknown. */
#pragma once

#include "../interpreter/arithmetic.h"
#include "flags.h"

#define X86_REPEAT_LIMIT 32

INLINE struct value x86_read_source(const struct emulator_state *state)
{
    return x86_read_sized(state, state->instruction.source, state->instruction.source_size);
}

INLINE struct value x86_read_destination(const struct emulator_state *state)
{
    return x86_read_sized(state, state->instruction.destination, state->instruction.size);
}

INLINE struct value x86_read_first_input(const struct emulator_state *state)
{
    const struct x86_instruction *instruction = &state->instruction;
    __u8 slot = instruction->traits & X86_THREE_OPERANDS ? instruction->other : instruction->destination;
    return x86_read_sized(state, slot, instruction->size);
}

INLINE __u64 x86_mask_if_same_operands(const struct x86_instruction *instruction)
{
    return mask_if_equal(instruction->destination, instruction->source);
}

INLINE int x86_set_result(struct emulator_state *state, __u64 bits, __u64 unknown)
{
    state->result = (struct value){bits, unknown};
    return X86_HAS_RESULT;
}

INLINE __u64 x86_shift_bits(__u64 operation, __u64 value, __u64 count, __u64 size)
{
    if (operation == X86_SHIFT_LEFT)
        return value << count;
    return operation == X86_SHIFT_RIGHT ? value >> count : (__u64)((__s64)sign_extend(value, size) >> count);
}

NOINLINE int x86_execute_shift(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    const struct x86_instruction *instruction = &state->instruction;
    __u64 size = instruction->size, operation = instruction->operation, last_bit = (8 * size - 1) & 63;
    struct value value = x86_read_first_input(state), count = value_mask(x86_read_source(state), last_bit | 31);
    bool sets_flags = !(instruction->traits & X86_KEEPS_FLAGS);
    if (count.unknown) {
        if (sets_flags)
            state->unknown_flags = X86_ALL_FLAGS;
        return x86_set_result(state, 0, ALL_BITS);
    }
    if (operation == X86_ROTATE) {
        __u64 left = instruction->parameter ? -count.bits : count.bits;
        if (sets_flags)
            state->unknown_flags |= X86_CARRY | X86_OVERFLOW;
        return x86_set_result(state, rotate_left(value.bits, left, size), rotate_left(value.unknown, left, size));
    }
    __u64 result = x86_shift_bits(operation, value.bits, count.bits, size);
    if (sets_flags && count.bits) {
        __u64 carry = x86_shift_bits(operation, value.bits, count.bits - 1, size);
        carry >>= operation == X86_SHIFT_LEFT ? last_bit : 0;
        __u64 undefined = X86_OVERFLOW | (mask_if_negative(last_bit - count.bits) & X86_CARRY);
        x86_set_flags(state, result << count_unused_bits(size), result, carry & 1,
                      undefined | mask_if_nonzero(value.unknown));
    }
    return x86_set_result(state, result, x86_shift_bits(operation, value.unknown, count.bits, size));
}

/* Processors without BMI execute tzcnt as bsf, and compilers rely on that. Only results common to both are known. */
INLINE struct value x86_find_bit(struct emulator_state *state, struct value source)
{
    const struct x86_instruction *instruction = &state->instruction;
    __u64 is_zero = ~mask_if_nonzero(source.bits);
    state->unknown_flags = X86_ALL_FLAGS;
    if (!instruction->parameter)
        x86_change_flags(state, X86_ZERO_FLAG, is_zero, mask_if_nonzero(source.unknown));
    if (instruction->operation == X86_LOWEST_BIT)
        return value_from_bits(count_bits(~source.bits & (source.bits - 1)));
    __u64 width = get_bit_width(source.bits);
    return value_from_bits(instruction->parameter ? 8 * instruction->size - width : width - 1);
}

INLINE struct value x86_test_bit(struct emulator_state *state, struct value value, struct value number)
{
    number = value_mask(number, (8 * state->instruction.size - 1) & 63);
    __u64 bit = 1ull << number.bits, change = state->instruction.parameter;
    __u64 unknown_mask = mask_if_nonzero(number.unknown | (value.unknown & bit));
    x86_change_flags(state, X86_ALL_FLAGS & ~X86_ZERO_FLAG, value.bits >> number.bits & 1, unknown_mask | ~X86_CARRY);
    value.bits = change == X86_BIT_SET     ? value.bits | bit
                 : change == X86_BIT_CLEAR ? value.bits & ~bit
                                           : value.bits ^ bit;
    value.unknown |= unknown_mask;
    return value;
}

/* Sets the flags, and leaves the upper half of the product in X86_MEMORY. Returns the lower half. */
INLINE struct value x86_multiply(struct emulator_state *state, struct value left, struct value right, bool is_signed)
{
    __u64 size = state->instruction.size, sign = -(__u64)is_signed;
    __u64 first = select_bits(sign, sign_extend(left.bits, size), left.bits);
    __u64 second = select_bits(sign, sign_extend(right.bits, size), right.bits);
    __u64 low = first * second, high = low >> (8 * size & 63);
    if (size == 8)
        high = multiply_high(first, second, sign);
    __u64 sign_extension = sign & mask_if_negative(sign_extend(low, size));
    __u64 overflows = mask_if_nonzero((high ^ sign_extension) & get_size_mask(size));
    __u64 unknown = mask_if_nonzero(left.unknown | right.unknown);
    x86_set_flags(state, 0, 0, overflows & (X86_CARRY | X86_OVERFLOW), unknown | ~(X86_CARRY | X86_OVERFLOW));
    x86_write(state, X86_MEMORY, (struct value){high, unknown});
    return (struct value){low, unknown};
}

INLINE struct value x86_move_if(const struct emulator_state *state, struct value kept, struct value moved)
{
    struct value condition = x86_evaluate_condition(state, state->instruction.parameter);
    return (struct value){
        select_bits(-condition.bits, moved.bits, kept.bits),
        select_bits(-condition.bits, moved.unknown, kept.unknown) | mask_if_nonzero(condition.unknown),
    };
}

INLINE struct value x86_increment(struct emulator_state *state, struct value value)
{
    __u8 flags = state->flags, unknown_flags = state->unknown_flags;
    value =
        x86_add(state, value.bits, 1, value.unknown, state->instruction.unused_bits, state->instruction.parameter, 0);
    x86_change_flags(state, X86_CARRY, flags, unknown_flags);
    return value;
}

INLINE struct value x86_add_with_carry(struct emulator_state *state, struct value left, struct value right)
{
    const struct x86_instruction *instruction = &state->instruction;
    __u64 cancels = x86_mask_if_same_operands(instruction) & -(__u64)instruction->parameter;
    __u64 unknown_mask = ((left.unknown | right.unknown) & ~cancels) | (state->unknown_flags & X86_CARRY);
    return x86_add(state, left.bits, right.bits, unknown_mask, instruction->unused_bits, instruction->parameter,
                   state->flags & X86_CARRY);
}

/* Sets the flags as all emulated BMI instructions do, and returns `result`. */
INLINE struct value x86_set_bmi_flags(struct emulator_state *state, struct value result)
{
    x86_set_logic_flags(state, result, state->instruction.unused_bits);
    state->unknown_flags |= X86_CARRY | X86_PARITY;
    return result;
}

NOINLINE int x86_clobber(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    const struct x86_instruction *instruction = &state->instruction;
#pragma GCC unroll 8
    for (int number = 0; number < 8; number++)
        word_merge(&state->unknown[8 * number], ALL_BITS,
                   mask_if_negative((__u64)instruction->parameter << (63 - number)));
    if (instruction->traits & X86_THREE_OPERANDS)
        x86_write(state, instruction->other, VALUE_UNKNOWN);
    if (!(instruction->traits & X86_KEEPS_FLAGS))
        state->unknown_flags = X86_ALL_FLAGS;
    return x86_set_result(state, 0, ALL_BITS);
}

/* The operations from X86_MOVE_IF to X86_CLEAR_LOWEST_BIT. */
NOINLINE int x86_compute(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    const struct x86_instruction *instruction = &state->instruction;
    struct value result = x86_read_first_input(state), source = x86_read_source(state);
    __u64 size = instruction->size, unused_bits = instruction->unused_bits;
    switch (instruction->operation) {
    case X86_MOVE_IF:
        result = x86_move_if(state, result, source);
        break;
    case X86_SET_IF:
        result = x86_move_if(state, value_from_bits(0), value_from_bits(1));
        result.unknown &= 1;
        break;
    case X86_ADD_WITH_CARRY:
        result = x86_add_with_carry(state, result, source);
        break;
    case X86_INCREMENT:
        result = x86_increment(state, result);
        break;
    case X86_NEGATE:
        result = x86_add(state, 0, result.bits, result.unknown, unused_bits, 1, 0);
        break;
    case X86_NOT:
        result = value_not(result);
        break;
    case X86_MULTIPLY:
        result = x86_multiply(state, result, source, true);
        break;
    case X86_BIT_TEST:
        result = x86_test_bit(state, result, source);
        break;
    case X86_LOWEST_BIT:
    case X86_HIGHEST_BIT:
        result = x86_find_bit(state, source);
        if (source.bits && !source.unknown)
            break;
        /* The destination may be left unmodified, including its upper half. */
        x86_write(state, instruction->destination, VALUE_UNKNOWN);
        return STEP_CONTINUE;
    case X86_COUNT_BITS:
        result = value_from_inputs(count_bits(source.bits), source.unknown);
        x86_set_flags(state, result.bits, 1, 0, result.unknown);
        break;
    case X86_SWAP_BYTES:
        result.bits = __builtin_bswap64(source.bits) >> unused_bits;
        /* bswap of a 2-byte register is undefined. */
        result.unknown = __builtin_bswap64(source.unknown) >> unused_bits | mask_if_equal(size, 2);
        break;
    case X86_BROADCAST_SIGN:
        result = (struct value){mask_if_negative(source.bits << unused_bits),
                                mask_if_negative(source.unknown << unused_bits)};
        x86_write_sized(state, X86_RDX, size, result);
        break;
    case X86_AND_NOT:
        result = x86_set_bmi_flags(state, value_and(value_not(result), source));
        break;
    case X86_KEEP_LOW_BITS:
        source = value_mask(source, (__u8)result.bits < 64 ? (1ull << (__u8)result.bits) - 1 : ALL_BITS);
        result = x86_set_bmi_flags(state, value_from_inputs(source.bits, source.unknown | (__u8)result.unknown));
        break;
    default:
        result = x86_set_bmi_flags(state, value_from_inputs(source.bits & (source.bits - 1), source.unknown));
        break;
    }
    return x86_set_result(state, result.bits, result.unknown);
}

/* Returns the slot of the upper half of a product or a dividend. */
INLINE __u8 x86_get_high_slot(__u64 size)
{
    return select_bits(mask_if_equal(size, 1), X86_RAX + 1, X86_RDX);
}

/* A dividend that needs more than 64 bits gives unknown results. */
NOINLINE int x86_divide(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    __u64 size = state->instruction.size, sign = -(__u64)state->instruction.parameter;
    struct value divisor = x86_read_source(state), low = x86_read_sized(state, X86_RAX, size);
    struct value high = x86_read_sized(state, x86_get_high_slot(size), size);
    __u64 unknown_mask = divisor.unknown | low.unknown | high.unknown, dividend = low.bits;
    if (size == 8) {
        unknown_mask |= high.bits ^ (sign & mask_if_negative(low.bits));
    } else {
        dividend |= high.bits << (8 * size & 63);
        dividend = select_bits(sign, sign_extend(dividend, 2 * size), dividend);
        divisor.bits = select_bits(sign, sign_extend(divisor.bits, size), divisor.bits);
    }
    if (!(divisor.bits | divisor.unknown))
        return TRACE_END_FAULT;
    __u64 quotient = 0, remainder = 0;
    if (!unknown_mask) {
        __u64 dividend_sign = sign & mask_if_negative(dividend), divisor_sign = sign & mask_if_negative(divisor.bits);
        quotient = negate_if(dividend_sign, dividend) / negate_if(divisor_sign, divisor.bits);
        __u64 negative = dividend_sign ^ divisor_sign;
        if (quotient > (get_size_mask(size) >> (sign & 1)) - negative)
            return TRACE_END_FAULT;
        quotient = negate_if(negative, quotient);
        remainder = dividend - quotient * divisor.bits;
    }
    state->unknown_flags = X86_ALL_FLAGS;
    x86_write_sized(state, x86_get_high_slot(size), size, value_from_inputs(remainder, unknown_mask));
    return x86_set_result(state, quotient, mask_if_nonzero(unknown_mask));
}

INLINE void x86_advance(struct emulator_state *state, __u8 slot, __u64 distance)
{
    struct value value = x86_read(state, slot);
    x86_write(state, slot, value_from_inputs(value.bits + distance, value.unknown));
}

/* One element of stos or movs. */
NOINLINE int x86_execute_string_element(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    __u64 size = state->instruction.size;
    bool copies = state->instruction.operation == X86_COPY;
    int status = copies ? x86_load(state, x86_read(state, X86_RSI), size) : STEP_CONTINUE;
    if (status == STEP_CONTINUE)
        status = memory_store(&state->memory, x86_read(state, X86_RDI), size,
                              x86_read(state, copies ? X86_MEMORY : X86_RAX));
    if (status != STEP_CONTINUE)
        return status;
    x86_advance(state, X86_RDI, size);
    if (copies)
        x86_advance(state, X86_RSI, size);
    x86_advance(state, X86_RCX, -(__u64)state->instruction.parameter);
    state->trace.steps_left -= state->instruction.parameter;
    return STEP_CONTINUE;
}

NOINLINE int x86_execute_string(struct emulator_state *state)
{
    if (!state || state->direction_flag)
        return TRACE_END_INSTRUCTION;
    struct value count = state->instruction.parameter ? x86_read(state, X86_RCX) : value_from_bits(1);
    if (count.unknown)
        return TRACE_END_STORE;
    if (count.bits > X86_REPEAT_LIMIT)
        return TRACE_END_BUDGET;
    int status = STEP_CONTINUE;
    OPAQUE(count.bits);
    for (__u64 index = 0; index < X86_REPEAT_LIMIT && index < count.bits && status == STEP_CONTINUE; index++)
        status = x86_execute_string_element(state);
    return status;
}

/* Other threads are not modelled, so the lock prefix changes nothing. */
NOINLINE int x86_compare_exchange(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    const struct x86_instruction *instruction = &state->instruction;
    struct value found = x86_read_destination(state), source = x86_read_source(state);
    struct value expected = x86_read_sized(state, X86_RAX, instruction->size);
    if (x86_add(state, expected.bits, found.bits, expected.unknown | found.unknown, instruction->unused_bits, 1, 0)
            .unknown) {
        x86_write(state, X86_RAX, VALUE_UNKNOWN);
        source = VALUE_UNKNOWN;
    } else if (expected.bits == found.bits) {
        return x86_set_result(state, source.bits, source.unknown);
    } else {
        x86_write_sized(state, X86_RAX, instruction->size, found);
        source = found;
    }
    if (instruction->traits & X86_STORES)
        return x86_set_result(state, source.bits, source.unknown);
    /* Processors differ in whether a failed exchange clears the upper half of a register. */
    x86_write(state, instruction->destination & ~7, VALUE_UNKNOWN);
    return STEP_CONTINUE;
}

/* X86_MULTIPLY_WIDE, X86_EXCHANGE, X86_EXCHANGE_ADD and X86_LEAVE. */
NOINLINE int x86_compute_two_results(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    const struct x86_instruction *instruction = &state->instruction;
    struct value first = x86_read_destination(state), result = x86_read_source(state);
    __u64 size = instruction->size;
    if (instruction->operation == X86_LEAVE) {
        struct value frame = x86_read(state, X86_RBP);
        int status = memory_load_slow(&state->memory, frame.bits, frame.unknown, 8);
        if (status == STEP_CONTINUE) {
            x86_write(state, X86_RSP, value_from_inputs(frame.bits + 8, frame.unknown));
            x86_write(state, X86_RBP, state->memory.loaded);
        }
        return status;
    }
    if (instruction->operation == X86_MULTIPLY_WIDE) {
        result = x86_multiply(state, first, result, instruction->parameter);
        x86_write_sized(state, x86_get_high_slot(size), size, x86_read(state, X86_MEMORY));
    } else {
        if (instruction->parameter & x86_mask_if_same_operands(instruction))
            return STEP_CONTINUE;
        if (instruction->operation == X86_EXCHANGE_ADD)
            result =
                x86_add(state, first.bits, result.bits, first.unknown | result.unknown, instruction->unused_bits, 0, 0);
        x86_write_sized(state, instruction->source, size, first);
    }
    return x86_set_result(state, result.bits, result.unknown);
}
