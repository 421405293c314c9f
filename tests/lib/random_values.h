/* Seeded random inputs for the interpreters. */
#pragma once

#include <stdint.h>

#include "interpreter/value.h"

static inline uint64_t random_next_word(uint64_t *state)
{
    uint64_t mixed = *state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 31) * 0xd6e8feb86659fd93;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93;
    return mixed ^ mixed >> 32;
}

static inline bool random_is_one_in(uint64_t *state, unsigned odds)
{
    return random_next_word(state) % odds == 0;
}

/* Biased toward boundary values: carries, overflows and special floating-point numbers. */
static inline uint64_t random_next_operand(uint64_t *state)
{
    uint64_t word = random_next_word(state), power = 1ull << (8 << random_next_word(state) % 4) / 2 * 2 % 64;
    switch (random_next_word(state) % 8) {
    case 0:
        return word % 3 - 1;
    case 1:
        return (power / 2 ?: 1ull << 63) + word % 3 - 1;
    case 2:
        return (int64_t)word >> random_next_word(state) % 64;
    case 3:
        return word % 70;
    case 4:
        return (word % 2 ? 0x7ff000007f800000 : 0x3ff000003f800000) ^ (word & 0x8000000080000002);
    default:
        return word;
    }
}

/* Marks random bits as unknown and corrupts them, so that any use of an unknown bit causes a mismatch. */
static inline struct value add_unknown_bits(uint64_t *state, uint64_t bits, bool has_unknown_bits)
{
    uint64_t unknown = has_unknown_bits && random_is_one_in(state, 4) ? random_next_operand(state) : 0;
    return (struct value){bits ^ (unknown & random_next_word(state)), unknown};
}
