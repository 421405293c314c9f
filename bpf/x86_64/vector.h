/* x86-64 SSE, AVX and AVX-512 instructions. Registers start unknown, and their low 32 bytes are tracked through the
 * moves, logic and comparisons that compilers use to clear, copy and search memory. */
#pragma once

#include "integer.h"

#define X86_BOTH_HALVES (1ull | 1ull << 32)

INLINE struct x86_vector *x86_get_vector(struct emulator_state *state, __u8 slot)
{
    return &state->vectors[mask_index(slot / 8, 32)];
}

INLINE struct value x86_read_lane(struct emulator_state *state, __u8 slot, __u64 lane)
{
    struct value value = x86_get_vector(state, slot)->lanes[mask_index(lane, X86_LANE_COUNT)];
    value.unknown |= (state->valid_vectors >> (slot / 8 + (lane & 2) * 16) & 1) - 1;
    return value;
}

INLINE struct value x86_read_mask(const struct emulator_state *state, __u64 number)
{
    struct value mask = state->masks[mask_index(number, 8)];
    mask.unknown |= (__u64)(state->valid_masks >> number % 8 & 1) - 1;
    return mask;
}

/* Number 0 stands for no mask. */
INLINE struct value x86_read_governing_mask(const struct emulator_state *state, __u64 number)
{
    return value_or(x86_read_mask(state, number), value_from_bits(mask_if_equal(number, 0)));
}

INLINE int x86_write_mask(struct emulator_state *state, struct value mask)
{
    __u64 number = mask_index(state->instruction.destination / 8, 8);
    state->masks[number] = mask;
    state->valid_masks |= 1 << number;
    return STEP_CONTINUE;
}

/* Returns the number of bytes in each lane of an operand of `size` bytes. */
INLINE __u64 x86_count_lane_bytes(__u64 size)
{
    return select_bits(mask_if_negative(size - 8), size, 8);
}

/* Fills one lane of `vector_source`. */
NOINLINE int x86_vector_fetch(struct emulator_state *state, __u64 lane)
{
    REQUIRE_POINTER(state);
    const struct x86_instruction *instruction = &state->instruction;
    struct value *fetched = &state->vector_source.lanes[mask_index(lane, X86_LANE_COUNT)];
    __u64 size = x86_count_lane_bytes(instruction->source_size);
    int status = STEP_CONTINUE;
    if (instruction->traits & X86_LOADS) {
        struct value address = {state->address.bits + 8 * lane, state->address.unknown};
        status = x86_load(state, address, size);
        *fetched = x86_read_sized(state, X86_MEMORY, size);
    } else if (instruction->operation == X86_VECTOR_FROM_INTEGER) {
        *fetched = x86_read_source(state);
    } else {
        *fetched = value_mask(x86_read_lane(state, instruction->source, lane), get_size_mask(size));
    }
    return status;
}

INLINE struct value x86_read_source_lane(const struct emulator_state *state, __u64 lane)
{
    return state->vector_source.lanes[mask_index(lane, X86_LANE_COUNT)];
}

INLINE struct value x86_get_dword(struct value value, __u64 selector)
{
    return (struct value){(__u32)(value.bits >> (selector & 1) * 32), (__u32)(value.unknown >> (selector & 1) * 32)};
}

INLINE struct value x86_compute_lane(struct emulator_state *state, __u64 lane)
{
    const struct x86_instruction *instruction = &state->instruction;
    struct value source = x86_read_source_lane(state, lane), other = x86_read_lane(state, instruction->other, lane);
    __u64 parameter = instruction->parameter, pair = lane & 2;
    __u64 same_register = mask_if_equal(instruction->source | (instruction->traits & X86_LOADS), instruction->other);
    switch (instruction->operation) {
    case X86_VECTOR_MOVE_BYTES: {
        /* Masked-off bytes are preserved or zeroed. Both cases are treated as unknown. */
        struct value mask = x86_read_governing_mask(state, parameter);
        __u64 masked_off = (__u8)((~mask.bits | mask.unknown) >> 8 * lane);
        source.unknown |= mask_nonzero_elements(masked_off * 0x0101010101010101 & 0x8040201008040201, 1);
        return source;
    }
    case X86_MASK_COMPARE_BYTES:
        source =
            parameter % 8 < X86_BYTES_DISJOINT ? value_xor(source, other, same_register) : value_and(source, other);
        return (struct value){mask_nonzero_elements(source.bits, 1) ^ ((parameter & 1) - 1),
                              mask_nonzero_elements(source.unknown, 1)};
    case X86_VECTOR_MERGE:
        return lane ? other : value_or(source, value_mask(other, ~get_size_mask(instruction->source_size)));
    case X86_VECTOR_SHUFFLE:
        parameter >>= (lane & 1) * 2;
        return parameter & X86_SOURCE_LOW ? x86_read_source_lane(state, pair + (parameter & 1))
                                          : x86_read_lane(state, instruction->other, pair + (parameter & 1));
    case X86_VECTOR_SHUFFLE_DWORDS:
        parameter = x86_get_immediate(instruction) >> (lane & 1) * 4;
        return value_join_dwords(
            x86_get_dword(x86_read_source_lane(state, pair + (parameter >> 1 & 1)), parameter),
            x86_get_dword(x86_read_source_lane(state, pair + (parameter >> 3 & 1)), parameter >> 2));
    case X86_VECTOR_INTERLEAVE_DWORDS:
        return value_join_dwords(x86_get_dword(x86_read_lane(state, instruction->other, pair), lane),
                                 x86_get_dword(x86_read_source_lane(state, pair), lane));
    case X86_VECTOR_XOR:
        return value_xor(source, other, same_register);
    case X86_VECTOR_AND:
        return value_and(source, other);
    case X86_VECTOR_OR:
        return value_or(source, other);
    case X86_VECTOR_ADD:
        return (struct value){add_elements(source.bits, other.bits, parameter),
                              mask_nonzero_elements(source.unknown | other.unknown, parameter)};
    case X86_VECTOR_EQUAL:
        source = value_xor(source, other, same_register);
        return (struct value){~mask_nonzero_elements(source.bits, parameter),
                              mask_nonzero_elements(source.unknown, parameter)};
    default:
        return source;
    }
}

/* Computes one lane, and stores it or leaves it in `vector_result`. */
NOINLINE int x86_vector_compute(struct emulator_state *state, __u64 lane)
{
    REQUIRE_POINTER(state);
    struct value result = x86_compute_lane(state, lane);
    state->vector_result.lanes[mask_index(lane, X86_LANE_COUNT)] = result;
    if (!(state->instruction.traits & X86_STORES))
        return STEP_CONTINUE;
    struct value address = {state->address.bits + 8 * lane, state->address.unknown};
    return memory_store(&state->memory, address, x86_count_lane_bytes(state->instruction.size), result);
}

INLINE __u64 x86_get_byte_signs(const struct value *lanes, bool of_unknown)
{
    __u64 signs = 0;
#pragma GCC unroll 4
    for (int lane = 0; lane < X86_LANE_COUNT; lane++) {
        __u64 bytes = of_unknown ? lanes[lane].unknown : lanes[lane].bits;
        signs |= (bytes & 0x8080808080808080) * 0x0002040810204081 >> 56 << 8 * lane;
    }
    return signs;
}

/* comiss, comisd and their quiet forms. */
NOINLINE int x86_compare_float(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    __u64 order = compare_floats(x86_read_lane(state, state->instruction.destination, 0),
                                 x86_read_source_lane(state, 0), state->instruction.size);
    state->flags = order == FLOAT_UNORDERED ? X86_ZERO_FLAG | X86_CARRY
                   : order == FLOAT_EQUAL   ? X86_ZERO_FLAG
                   : order == FLOAT_LESS    ? X86_CARRY
                                            : 0;
    state->parity_source = order != FLOAT_UNORDERED;
    state->unknown_flags = order == FLOAT_UNKNOWN ? X86_ALL_FLAGS : 0;
    return STEP_CONTINUE;
}

INLINE int x86_vector_clobber(struct emulator_state *state)
{
    const struct x86_instruction *instruction = &state->instruction;
    if (instruction->traits & X86_STORES)
        return memory_clobber(&state->memory, state->address.bits, state->address.unknown, instruction->size);
    state->valid_masks = 0;
    state->valid_vectors &= ~(X86_BOTH_HALVES << instruction->destination / 8);
    if (instruction->parameter & X86_WRITES_OTHER)
        state->valid_vectors &= ~(X86_BOTH_HALVES << instruction->other / 8);
    if (instruction->parameter & X86_WRITES_FLAGS)
        state->unknown_flags = X86_ALL_FLAGS;
    return STEP_CONTINUE;
}

/* Writes state->vector_result to the destination. Without VEX the upper half is preserved, and treated as unknown. */
INLINE void x86_vector_commit(struct emulator_state *state)
{
    const struct x86_instruction *instruction = &state->instruction;
    __u64 number = instruction->destination / 8;
    *x86_get_vector(state, instruction->destination) = state->vector_result;
    state->valid_vectors &= ~(X86_BOTH_HALVES << number);
    state->valid_vectors |= (instruction->traits & X86_ZEROES_UPPER ? X86_BOTH_HALVES : 1) << number;
}

NOINLINE int x86_mask_commit(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    const struct value *lanes = state->vector_result.lanes;
    struct value passed = {x86_get_byte_signs(lanes, false), x86_get_byte_signs(lanes, true)};
    return x86_write_mask(state, value_and(passed, x86_read_governing_mask(state, state->instruction.parameter / 8)));
}

NOINLINE int x86_execute_vector(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    const struct x86_instruction *instruction = &state->instruction;
    if (instruction->operation == X86_VECTOR_CLOBBER)
        return x86_vector_clobber(state);
    if (instruction->operation == X86_VECTOR_ZERO_UPPER) {
        state->valid_vectors &= ~((instruction->size == 16 ? 1ull << 32 : X86_BOTH_HALVES) * 0xffff);
        return STEP_CONTINUE;
    }

    if (instruction->operation == X86_MASK_FROM_INTEGER)
        return x86_write_mask(state, x86_read_source(state));
    if (instruction->operation == X86_MASK_TO_INTEGER) {
        state->result = x86_read_mask(state, instruction->source / 8);
        return X86_HAS_RESULT;
    }

    state->vector_source = state->vector_result = (struct x86_vector){0};
    int status = STEP_CONTINUE;
    for (int lane = 0; lane < X86_LANE_COUNT && 8 * lane < instruction->source_size && status == STEP_CONTINUE; lane++)
        status = x86_vector_fetch(state, lane);
    if (status != STEP_CONTINUE)
        return status;
    const struct value *source = state->vector_source.lanes;
    if (instruction->operation == X86_VECTOR_TO_INTEGER)
        return x86_set_result(state, source->bits, source->unknown);
    if (instruction->operation == X86_VECTOR_BYTE_SIGNS)
        return x86_set_result(state, x86_get_byte_signs(source, false), x86_get_byte_signs(source, true));
    if (instruction->operation == X86_VECTOR_COMPARE_FLOAT)
        return x86_compare_float(state);

    for (int lane = 0; lane < X86_LANE_COUNT && 8 * lane < instruction->size && status == STEP_CONTINUE; lane++)
        status = x86_vector_compute(state, lane);
    if (instruction->operation == X86_MASK_COMPARE_BYTES)
        return x86_mask_commit(state);
    if (!(instruction->traits & X86_STORES))
        x86_vector_commit(state);
    return status;
}
