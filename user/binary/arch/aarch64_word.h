/* Extracts bit fields from AArch64 instruction words, which are little-endian even in big-endian files. */
#pragma once

#include <endian.h>

#include "binary/elf/elf_file.h"

#define AARCH64_WORD 4
#define AARCH64_FRAME_POINTER 29
#define AARCH64_STACK_POINTER 31
#define AARCH64_NOP 0xd503201f

static inline uint32_t word_load(const uint8_t *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof(word));
    return le32toh(word);
}

/* Returns the instruction at `address`, or 0 (udf) if `file` has no code there. */
static inline uint32_t word_read(const struct elf_file *file, uint64_t address)
{
    const uint8_t *code = elf_file_get_code(file, address, AARCH64_WORD);
    return code ? word_load(code) : 0;
}

static inline bool word_matches(uint32_t word, uint32_t mask, uint32_t pattern)
{
    return (word & mask) == pattern;
}

static inline uint32_t word_field(uint32_t word, unsigned first, unsigned width)
{
    return word >> first & ((1U << width) - 1);
}

static inline int64_t word_signed_field(uint32_t word, unsigned first, unsigned width)
{
    return (int32_t)(word << (32 - first - width)) >> (32 - width);
}

/* Returns the address that the adr or adrp instruction `word` at `address` computes. */
static inline uint64_t word_compute_address(uint32_t word, uint64_t address)
{
    unsigned shift = 12 * word_field(word, 31, 1);
    return ((address >> shift) + word_signed_field(word, 5, 19) * 4 + word_field(word, 29, 2)) << shift;
}
