/* Decodes the stack effect of an AArch64 instruction. Compiles for BPF and for the host. */
#pragma once

#include "stack_effect.h"

enum {
    AARCH64_EFFECT_FP = 29,
    AARCH64_EFFECT_LR = 30,
    AARCH64_EFFECT_SP = 31,
};

/* The signed field of `width` bits at bit `first` of `word`. */
STACK_EFFECT_INLINE __s32 aarch64_effect_get_field(__u32 word, unsigned first, unsigned width)
{
    return (__s32)(word << (32 - first - width)) >> (32 - width);
}

STACK_EFFECT_INLINE void aarch64_effect_decode_branch(__u32 word, struct stack_effect *effect)
{
    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        effect->kind = word >> 31 ? EFFECT_CALL : EFFECT_JUMP;
        effect->target = 4 * aarch64_effect_get_field(word, 0, 26);
    } else if ((word & 0x7c000000) == 0x34000000 || word >> 24 == 0x54) { /* cbz, tbz, b.cond */
        effect->kind = EFFECT_CONDITIONAL_JUMP;
        effect->target =
            4 * (word & 1 << 25 ? aarch64_effect_get_field(word, 5, 14) : aarch64_effect_get_field(word, 5, 19));
    } else if ((word & 0xfefff000) == 0xd63f0000) { /* blr */
        effect->kind = EFFECT_CALL;
    } else if ((word & 0xfefff000) == 0xd61f0000) { /* br: tail calls go through x16 or x17. */
        effect->kind = (word >> 5 & 30) == 16 ? EFFECT_INDIRECT_JUMP : EFFECT_TABLE_JUMP;
    } else if ((word & 0xfffff000) == 0xd65f0000) {
        effect->kind = EFFECT_RETURN;
    } else if (word == 0xd503201f) {
        effect->kind = EFFECT_NOP;
    } else if (word >> 24 != 0xd5 && word != 0xd4000001) { /* Neither a system instruction nor svc. */
        effect->kind = EFFECT_TRAP;
    }
}

/* For a load or store whose base is the stack pointer. */
STACK_EFFECT_INLINE void aarch64_effect_decode_access(__u32 word, struct stack_effect *effect)
{
    if ((word & 0x3b200400) == 0x38000400) /* One register, with write-back. */
        effect->amount = aarch64_effect_get_field(word, 12, 9);
    if ((word & 0x38000000) != 0x28000000)
        return;
    __u32 size = word >> 30, indexing = word >> 23 & 3; /* 1 is post-index, and 3 is pre-index. */
    __s32 offset = aarch64_effect_get_field(word, 15, 7) * (4 << (word & 1 << 26 ? size : size / 2));
    effect->amount = indexing & 1 ? offset : 0;
    if ((word & 0xc4007c1f) == (0x80000000 | AARCH64_EFFECT_LR << 10 | AARCH64_EFFECT_FP)) {
        effect->kind = word & 1 << 22 ? EFFECT_RESTORE_FRAME_POINTER : EFFECT_SAVE_FRAME_POINTER;
        effect->slot = indexing == 1 ? 0 : offset;
    }
}

/* For add or sub with an immediate. */
STACK_EFFECT_INLINE void aarch64_effect_decode_addition(__u32 word, struct stack_effect *effect)
{
    __u32 destination = word & 31, source = word >> 5 & 31;
    __s32 amount = (word >> 10 & 0xfff) << 12 * (word >> 22 & 1);
    if (word & 1 << 30)
        amount = -amount;
    if (destination == AARCH64_EFFECT_FP && source == AARCH64_EFFECT_SP) {
        effect->kind = EFFECT_SET_FRAME_POINTER;
        effect->slot = amount;
    } else if (destination == AARCH64_EFFECT_SP && source == AARCH64_EFFECT_SP) {
        effect->amount = amount;
    } else if (destination == AARCH64_EFFECT_SP) {
        effect->kind = source == AARCH64_EFFECT_FP ? EFFECT_RESTORE_STACK_POINTER : EFFECT_WRITE_STACK_POINTER;
    }
}

STACK_EFFECT_INLINE void aarch64_effect_decode(struct code_bytes code, struct stack_effect *effect)
{
    __u32 word = code.low;
    *effect = (struct stack_effect){.length = sizeof(word)};
    /* add and sub with an extended register, logical immediates that set no flags, and SVE's addvl and addpl. */
    int may_write_stack_pointer = (word & 0x3fe00000) == 0x0b200000 || (word & 0xffa0f800) == 0x04205000 ||
                                  ((word & 0x1f800000) == 0x12000000 && (word >> 29 & 3) != 3);
    if (!(word >> 16))
        effect->kind = EFFECT_TRAP;
    else if ((word & 0x1c000000) == 0x14000000)
        aarch64_effect_decode_branch(word, effect);
    else if ((word & 0x0a0003e0) == (0x08000000 | AARCH64_EFFECT_SP << 5))
        aarch64_effect_decode_access(word, effect);
    else if ((word & 0xbf800000) == 0x91000000)
        aarch64_effect_decode_addition(word, effect);
    else if (may_write_stack_pointer && (word & 31) == AARCH64_EFFECT_SP)
        effect->kind = EFFECT_WRITE_STACK_POINTER;
}

/* Returns whether `word`, the 8 bytes before an address, ends in a call. */
STACK_EFFECT_INLINE int aarch64_effect_ends_in_call(__u64 word)
{
    return word >> 58 == 0x25 || (word >> 32 & 0xfefff000) == 0xd63f0000;
}
