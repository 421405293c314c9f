/* AArch64 emulator state (known bits of registers and flags, code cache) and instruction field access. */
#pragma once

#include "../interpreter/arithmetic.h"
#include "../interpreter/branch_trace.h"

#define A64_CHUNK_SIZE 128
#define A64_CHUNK_COUNT 2048
#define A64_LANE_COUNT 8 /* Lanes have 8 bytes. Only SVE instructions use more than two. */

/* Register number 31 is the zero register, unless a64_map_sp() maps it to the stack pointer. */
enum {
    A64_LINK = 30,
    A64_ZERO = 31,
    A64_SP = 32,
};

enum a64_flag {
    A64_OVERFLOW = 1,
    A64_CARRY = 2,
    A64_ZERO_FLAG = 4,
    A64_NEGATIVE = 8,
    A64_ALL_FLAGS = 15,
};
#define A64_FLAGS_SHIFT 28 /* In PSTATE and NZCV. */

/* The pointer authentication code (PAC) lies between the address bits and bit 55. */
#define A64_MAX_PAC_MASK (ALL_BITS >> 9)

/* Must be zero-initialized, and is reused for successive traces. */
struct emulator_state {
    struct branch_trace trace;
    __u64 chunk_address; /* Address of the code in chunks[chunk]. */
    __u32 chunk;
    __u32 valid_vectors; /* Bitmask. The other registers are unknown, regardless of `vectors`. */
    __u32 sve_vectors;   /* Bitmask of the valid registers with more than two lanes. */
    __u32 valid_predicates;
    __u16 predicates[16];      /* Number of leading active bytes in each. */
    __u8 flags, unknown_flags; /* enum a64_flag */

    __u64 thread_pointer; /* TPIDR_EL0, as last saved by the kernel. */
    __u64 pac_mask;       /* The pointer bits that hold the PAC. */
    __u64 zero_block_id;  /* DCZID_EL0 */
    __u64 vector_length;  /* SVE vector length in bytes, or 0. */

    struct value address; /* Arguments and results of the NOINLINE functions. */
    struct value operands[2];
    struct value result[2]; /* Two lanes or loaded words, buffered until both are computed. */
    struct value registers[64];
    struct value vectors[32][A64_LANE_COUNT];
    struct memory memory;

    /* Direct-mapped code cache. It persists across traces, so most samples in immutable code read no instructions. */
    __u64 chunk_keys[A64_CHUNK_COUNT];
    __u32 chunks[A64_CHUNK_COUNT][A64_CHUNK_SIZE / 4];
};

/* The bytes from this offset to `memory` hold process data, and are erased after each trace. */
#define EMULATOR_DATA_OFFSET __builtin_offsetof(struct emulator_state, address)

/* Returns bits `high` down to `low` of the instruction `word`, numbered as in the Arm manual. */
INLINE __u64 a64_get_field(__u64 word, int high, int low)
{
    return word >> low & ((2ull << (high - low)) - 1);
}

INLINE __u64 a64_get_signed_field(__u64 word, int high, int low)
{
    return (__s64)(word << (63 - high)) >> (63 - high + low);
}

INLINE __u64 a64_get_bit(__u64 word, int number)
{
    return word >> number & 1;
}

INLINE bool a64_matches(__u64 word, __u32 mask, __u32 pattern)
{
    return ((__u32)word & mask) == pattern;
}

/* The four register fields of an instruction. */
INLINE __u64 a64_get_rd(__u64 word)
{
    return a64_get_field(word, 4, 0);
}

INLINE __u64 a64_get_rn(__u64 word)
{
    return a64_get_field(word, 9, 5);
}

INLINE __u64 a64_get_ra(__u64 word)
{
    return a64_get_field(word, 14, 10);
}

INLINE __u64 a64_get_rm(__u64 word)
{
    return a64_get_field(word, 20, 16);
}

INLINE __u64 a64_map_sp(__u64 number)
{
    return number + (number + 1) / 32;
}

/* Returns the number of unused high bits of the instruction's registers: 32 or 0. */
INLINE __u64 a64_count_unused_bits(__u64 word)
{
    return ~word >> 26 & 32;
}

INLINE struct value a64_read(const struct emulator_state *state, __u64 number)
{
    return state->registers[mask_index(number, 64)];
}

INLINE struct value a64_read_rn(const struct emulator_state *state, __u64 word)
{
    return a64_read(state, a64_get_rn(word));
}

INLINE struct value a64_read_rm(const struct emulator_state *state, __u64 word)
{
    return a64_read(state, a64_get_rm(word));
}

INLINE struct value a64_read_sized(const struct emulator_state *state, __u64 number, __u64 unused_bits)
{
    return value_mask(a64_read(state, number), ALL_BITS >> unused_bits);
}

INLINE int a64_write(struct emulator_state *state, __u64 number, struct value value)
{
    state->registers[mask_index(number, 64)] = value;
    state->registers[A64_ZERO] = value_from_bits(0);
    return STEP_CONTINUE;
}

INLINE int a64_write_sized(struct emulator_state *state, __u64 number, __u64 unused_bits, struct value value)
{
    return a64_write(state, number, value_mask(value, ALL_BITS >> unused_bits));
}

/* Writes the destination register of `word`, as 32 or 64 bits according to its sf bit. */
INLINE int a64_write_rd(struct emulator_state *state, __u64 word, struct value value)
{
    return a64_write_sized(state, a64_get_rd(word), a64_count_unused_bits(word), value);
}

INLINE struct value a64_read_lane_if_valid(const struct emulator_state *state, __u64 valid, __u64 number, __u64 lane)
{
    number = mask_index(number, 32);
    struct value value = state->vectors[number][mask_index(lane, A64_LANE_COUNT)];
    value.unknown |= (valid >> number & 1) - 1;
    return value;
}

/* `lane` must be 0 or 1. */
INLINE struct value a64_read_lane(const struct emulator_state *state, __u64 number, __u64 lane)
{
    return a64_read_lane_if_valid(state, state->valid_vectors, number, lane);
}

INLINE struct value a64_read_sve_lane(const struct emulator_state *state, __u64 number, __u64 lane)
{
    return a64_read_lane_if_valid(state, state->valid_vectors & (state->sve_vectors | mask_if_negative(lane - 2)),
                                  number, lane);
}

INLINE int a64_write_vector(struct emulator_state *state, __u64 number, struct value low, struct value high)
{
    number = mask_index(number, 32);
    state->vectors[number][0] = low;
    state->vectors[number][1] = high;
    state->valid_vectors |= 1u << number;
    state->sve_vectors &= ~(1u << number);
    return STEP_CONTINUE;
}

INLINE int a64_clobber_vector(struct emulator_state *state, __u64 number)
{
    state->valid_vectors &= ~(1u << number % 32);
    return STEP_CONTINUE;
}

INLINE int a64_set_flags(struct emulator_state *state, __u64 flags, __u64 unknown)
{
    state->flags = flags & A64_ALL_FLAGS;
    state->unknown_flags = unknown & A64_ALL_FLAGS;
    return STEP_CONTINUE;
}

INLINE int a64_clobber_flags(struct emulator_state *state)
{
    return a64_set_flags(state, 0, A64_ALL_FLAGS);
}

/* Returns 1 if `condition` holds, and otherwise 0. */
INLINE struct value a64_evaluate_condition(const struct emulator_state *state, __u64 condition)
{
    /* Truth tables, indexed by the four flag bits. */
    enum {
        V = 0xaaaa,
        C = 0xcccc,
        Z = 0xf0f0,
        N = 0xff00,
        ALWAYS = 0xffff,
        SIGNS = A64_NEGATIVE | A64_OVERFLOW,
    };
    static const struct {
        __u16 truth, inverse, input_flags;
    } pairs[8] = {
        {Z, ALWAYS ^ Z, A64_ZERO_FLAG},
        {C, ALWAYS ^ C, A64_CARRY},
        {N, ALWAYS ^ N, A64_NEGATIVE},
        {V, ALWAYS ^ V, A64_OVERFLOW},
        {C & ~Z, ALWAYS ^ (C & ~Z), A64_CARRY | A64_ZERO_FLAG},
        {ALWAYS ^ N ^ V, N ^ V, SIGNS},
        {ALWAYS ^ ((N ^ V) | Z), (N ^ V) | Z, SIGNS | A64_ZERO_FLAG},
        {ALWAYS, ALWAYS, 0},
    };
    __u64 pair = mask_index(condition / 2, 8);
    __u64 truth = select_bits(-(condition & 1), pairs[pair].inverse, pairs[pair].truth);
    return (struct value){truth >> state->flags & 1, state->unknown_flags & pairs[pair].input_flags};
}

/* Linux enables Top Byte Ignore for user addresses. */
INLINE struct value a64_untag(struct value pointer)
{
    return value_mask(pointer, ALL_BITS >> 8);
}

/* Bit 55 marks a kernel address, whose PAC may occupy other bits. */
INLINE __u64 a64_mask_if_kernel_address(struct value pointer)
{
    return mask_if_negative((pointer.bits | pointer.unknown) << 8);
}

/* The keys are secret, so the PAC is unknown. This also covers processors without pointer authentication. */
INLINE struct value a64_add_pac(const struct emulator_state *state, struct value pointer)
{
    pointer.unknown |= state->pac_mask | a64_mask_if_kernel_address(pointer);
    return pointer;
}

/* Authentication is assumed to succeed, since the process crashes otherwise. */
INLINE struct value a64_strip_pac(const struct emulator_state *state, struct value pointer)
{
    pointer = value_mask(pointer, ~state->pac_mask);
    pointer.unknown |= a64_mask_if_kernel_address(pointer);
    return pointer;
}
