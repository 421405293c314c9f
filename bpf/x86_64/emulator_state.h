/* x86-64 emulator state: registers and flags with known-bits tracking, and the decoded block cache. */
#pragma once

#include "../interpreter/branch_trace.h"
#include "instruction.h"

/* A status internal to a step: state->result must still be written to the destination. */
#define X86_HAS_RESULT (STEP_NEEDS_REGION + 1)

#define X86_WINDOW_SIZE 256
#define X86_BLOCK_COUNT 1024
#define X86_BLOCK_LENGTH 10
#define X86_LANE_COUNT 4

enum x86_flag {
    X86_CARRY = 1,
    X86_OVERFLOW = 2,
    X86_SIGN = 4,
    X86_ZERO_FLAG = 8,
    X86_PARITY = 16,
    X86_ALL_FLAGS = 31,
};

/* Consecutive instructions, decoded on demand. */
struct x86_block {
    __u64 key; /* Code cache key of the first instruction. */
    struct x86_instruction instructions[X86_BLOCK_LENGTH];
    __u8 end[8]; /* X86_UNDECODED, where the next operation would be. */
};
_Static_assert(sizeof(struct x86_block) == 256, "cursors are masked");

struct x86_vector {
    struct value lanes[X86_LANE_COUNT];
};

/* The decoded prefixes of one instruction. */
struct x86_prefixes {
    __u8 length, rex, selector, size_row, segment, short_address;
    __u16 map;
    __u8 vex, vvvv;
    __u8 evex, mask, broadcast, high_reg, high_rm, high_vvvv;
} __attribute__((aligned(8)));

/* Must be zero-initialized, and is reused for successive traces. */
struct emulator_state {
    struct branch_trace trace;
    __u32 cursor;        /* Byte offset in `blocks` of the instruction at trace.ip. */
    __u8 flags;          /* enum x86_flag, without parity. */
    __u8 parity_source;  /* The low byte of the result that set the parity flag. */
    __u8 unknown_flags;  /* enum x86_flag */
    __u8 direction_flag; /* DF: string instructions decrement their pointers. */
    __u8 valid_masks;    /* A bit for each of `masks`. */

    /* Indexed by enum x86_slot. Every 8-bit index is in bounds, so accesses need no mask. */
    _Alignas(8) __u8 bits[256 + 8];
    __u8 unknown[256 + 8];

    /* Arguments and results of the NOINLINE functions. */
    struct x86_instruction instruction;
    struct value address; /* Address of the memory operand. */
    struct value result;
    struct x86_prefixes prefixes;

    /* Bit N: the low 16 bytes of register N are in `vectors`. Bit 32 + N: the next 16. */
    __u64 valid_vectors;
    __u64 window_address, window_size, window_position;
    __u8 window[X86_WINDOW_SIZE + 48]; /* Code to decode. The decoder reads whole words. */
    struct x86_vector vector_source, vector_result;
    struct value masks[8];
    struct x86_vector vectors[32];
    struct memory memory;
    /* The last block is padding, so that an instruction at any masked cursor is in bounds. */
    struct x86_block blocks[X86_BLOCK_COUNT + 1];
};

/* The bytes from this offset to `memory` hold process data, and are erased after each trace. */
#define EMULATOR_DATA_OFFSET __builtin_offsetof(struct emulator_state, bits)

INLINE struct value x86_read(const struct emulator_state *state, __u8 slot)
{
    return (struct value){word_load(&state->bits[slot]), word_load(&state->unknown[slot])};
}

INLINE struct value x86_read_sized(const struct emulator_state *state, __u8 slot, __u64 size)
{
    return value_mask(x86_read(state, slot), get_size_mask(size));
}

INLINE void x86_write(struct emulator_state *state, __u8 slot, struct value value)
{
    word_store(&state->bits[slot], value.bits);
    word_store(&state->unknown[slot], value.unknown);
}

/* A 4-byte write zeroes the upper half of the register. A 1-byte or 2-byte write preserves the other bytes. */
INLINE void x86_write_masked(struct emulator_state *state, __u8 slot, __u64 mask, struct value value)
{
    if (UNLIKELY(mask <= 0xffff)) {
        word_merge(&state->bits[slot], value.bits, mask);
        word_merge(&state->unknown[slot], value.unknown, mask);
    } else {
        x86_write(state, slot, value_mask(value, mask));
    }
}

INLINE void x86_write_sized(struct emulator_state *state, __u8 slot, __u64 size, struct value value)
{
    x86_write_masked(state, slot, get_size_mask(size), value);
}

/* Loads 1 to 8 bytes into X86_MEMORY, whose higher bytes become undefined. */
INLINE int x86_load(struct emulator_state *state, struct value address, __u64 size)
{
    struct value loaded;
    int status = memory_load(&state->memory, address, size, &loaded);
    x86_write(state, X86_MEMORY, loaded);
    return status;
}
