/* Seeded random x86-64 instructions, spread evenly over all opcodes of all encodings. Many are invalid. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "random_values.h"

#define ENCODING_SIZE 32

static inline uint8_t *put_legacy_prefixes(uint64_t *state, uint8_t *next)
{
    static const uint8_t common[] = {0x66, 0x66, 0xf2, 0xf3}, all[] = {0x66, 0x67, 0xf0, 0x2e, 0x3e, 0x64, 0x65, 0xf3};
    while (random_is_one_in(state, 16) && random_is_one_in(state, 2) && (uintptr_t)next % 8 < 6)
        *next++ = all[random_next_word(state) % sizeof(all)];
    if (random_is_one_in(state, 2))
        *next++ = common[random_next_word(state) % sizeof(common)];
    if (random_is_one_in(state, 2))
        *next++ = 0x40 | random_next_word(state) % 16;
    return next;
}

/* `bytes` must be aligned to 8. */
static inline void random_next_encoding(uint64_t *state, uint8_t bytes[ENCODING_SIZE])
{
    for (int i = 0; i < ENCODING_SIZE; i += 8)
        memcpy(bytes + i, &(uint64_t){random_next_word(state)}, 8);
    bytes[random_next_word(state) % 8] = 0;
    unsigned kind = random_next_word(state) % 10, map = random_is_one_in(state, 2) ? 1 : 2 + random_is_one_in(state, 2);
    uint8_t no_vvvv = random_is_one_in(state, 2) ? 0x78 : 0, *opcode = bytes;
    if (kind < 6) {
        opcode = put_legacy_prefixes(state, bytes);
        if (kind >= 3)
            *opcode++ = 0x0f;
        if (kind == 5)
            *opcode++ = random_is_one_in(state, 2) ? 0x38 : 0x3a;
    } else if (kind == 6) {
        *opcode++ = 0xc5;
        *opcode++ |= no_vvvv;
    } else {
        *opcode++ = kind == 7 ? 0xc4 : 0x62;
        *opcode++ = (random_next_word(state) & (kind == 7 ? 0xe0 : 0xf0)) | map;
        *opcode++ |= no_vvvv | (kind == 7 ? 0 : 4);
        if (kind != 7)
            *opcode++ = (random_next_word(state) & (random_is_one_in(state, 2) ? 0x68 : 0xff)) | (no_vvvv & 8);
    }
    opcode[0] = random_next_word(state);
    if (random_is_one_in(state, 3))
        opcode[1] |= 0xc0;
}

struct reference_instruction {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static inline bool reference_decode(struct reference_instruction *reference, const uint8_t *bytes, size_t size)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, false);
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &reference->instruction, reference->operands));
}

/* Returns 0 to 15 if `part` is part of a general register, and otherwise -1. */
static inline int get_general_register_number(ZydisRegister part)
{
    ZydisRegister enclosing = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
    return enclosing >= ZYDIS_REGISTER_RAX && enclosing <= ZYDIS_REGISTER_R15 ? (int)(enclosing - ZYDIS_REGISTER_RAX)
                                                                              : -1;
}

static inline const char *reference_format(const struct reference_instruction *reference, char text[256])
{
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterFormatInstruction(&formatter, &reference->instruction, reference->operands,
                                    reference->instruction.operand_count_visible, text, 256, ZYDIS_RUNTIME_ADDRESS_NONE,
                                    NULL);
    return text;
}
