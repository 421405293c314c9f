/* Decodes the length and the stack effect of an x86-64 instruction. Compiles for BPF and for the host. Unlike the
 * interpreter's decoder, it needs no emulator state and has the length of every instruction. */
#pragma once

#include "stack_effect.h"

enum {
    X86_EFFECT_RSP = 4,
    X86_EFFECT_RBP = 5,
    X86_EFFECT_NO_REGISTER = 16,
    X86_EFFECT_ESCAPED = 256, /* Added to an opcode that follows 0F. */
    X86_EFFECT_VECTOR = 512,  /* Stands for any opcode of the other maps, or with a VEX or EVEX prefix. */
    X86_EFFECT_PREFIX_LIMIT = 8,
};

/* What follows each opcode of the primary and the 0F map: nothing (.); ModRM (m); an immediate of 1 (b), 2 (w), 4 (d),
 * 8 (q), 2 or 4 (z), or 2 to 8 (v) bytes; ModRM and such an immediate (B, Z), or only for `test` (t). The others are
 * prefixes (p) or invalid (x). The second terminator keeps it out of the string section, for which
 * clang emits invalid BTF. */
/* clang-format off */
static const char x86_effect_formats[2 * 256 + 2] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "xxxxxxxxxxxxxxxx" "................" "xxxmppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "qqqq....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.xxBZx.xxxbxx" "mmmmxxx.mmmmmmmm" "bbbbbbbbddxb...." "pxppx.tt......mm"
    "mmmmx.....xxxm.B" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "dddddddddddddddd" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
/* clang-format on */

struct x86_effect_decoder {
    struct code_bytes code; /* The bytes after the first `length`. */
    __u32 length, opcode, format, rex, has_size_prefix;
    /* From ModRM and SIB. `rm` is X86_EFFECT_NO_REGISTER for a memory operand, and `base` for any other. */
    __u32 reg, rm, base, has_index;
    __s32 displacement, immediate;
};

/* Consumes `count` bytes, at most 8, and returns them, sign-extended from 1 or 4 bytes. */
STACK_EFFECT_INLINE __s32 x86_effect_take(struct x86_effect_decoder *decoder, __u64 count)
{
    struct code_bytes *code = &decoder->code;
    __s32 value = count == 1 ? (__s8)code->low : (__s32)code->low;
    if (!count)
        return 0;
    code->low = code->low >> 1 >> (8 * count - 1) | code->high << (64 - 8 * count);
    code->high = code->high >> 1 >> (8 * count - 1);
    decoder->length += count;
    return value;
}

/* The stages of decoding follow, in order. */

STACK_EFFECT_INLINE void x86_effect_take_prefixes(struct x86_effect_decoder *decoder)
{
    while (decoder->length < X86_EFFECT_PREFIX_LIMIT && x86_effect_formats[decoder->code.low & 255] == 'p')
        decoder->has_size_prefix |= x86_effect_take(decoder, 1) == 0x66;
}

STACK_EFFECT_INLINE void x86_effect_take_opcode(struct x86_effect_decoder *decoder)
{
    if ((decoder->code.low & 0xf0) == 0x40)
        decoder->rex = x86_effect_take(decoder, 1);
    __u32 first = decoder->code.low & 255, second = decoder->code.low >> 8 & 255, map = 0, size = 0;
    if (first == 0x0f) {
        map = (second | 2) == 0x3a ? 2 + (second >> 1 & 1) : 1;
        size = map == 1 ? 1 : 2;
    } else if (first == 0xc5) {
        map = 1, size = 2;
    } else if (first == 0xc4 || first == 0x62) {
        map = second & 7, size = first == 0xc4 ? 3 : 4;
    }
    x86_effect_take(decoder, size);
    __u32 opcode = (x86_effect_take(decoder, 1) & 255) | (map & 1) * X86_EFFECT_ESCAPED;
    __u64 index = opcode;
    __asm__("" : "+r"(index)); /* Keeps the mask, which old verifiers need. */
    decoder->format = map < 2 ? x86_effect_formats[index % X86_EFFECT_VECTOR] : map == 3 ? 'B' : 'm';
    decoder->opcode = size < 2 ? opcode : X86_EFFECT_VECTOR;
}

STACK_EFFECT_INLINE void x86_effect_take_modrm(struct x86_effect_decoder *decoder)
{
    __u32 format = decoder->format;
    decoder->reg = decoder->rm = decoder->base = X86_EFFECT_NO_REGISTER;
    if (format != 'm' && format != 'B' && format != 'Z' && format != 't')
        return;
    __u32 modrm = x86_effect_take(decoder, 1) & 255, mod = modrm >> 6, base = modrm & 7;
    decoder->reg = (modrm >> 3 & 7) | (decoder->rex & 4) << 1;
    if (mod == 3) {
        decoder->rm = base | (decoder->rex & 1) << 3;
        return;
    }
    if (base == X86_EFFECT_RSP) {
        __u32 sib = x86_effect_take(decoder, 1);
        decoder->has_index = ((sib >> 3 & 7) | (decoder->rex & 2) << 2) ^ X86_EFFECT_RSP;
        base = sib & 7;
    }
    int is_absolute = !mod && base == X86_EFFECT_RBP;
    if (!is_absolute && !decoder->has_index)
        decoder->base = base | (decoder->rex & 1) << 3;
    decoder->displacement = x86_effect_take(decoder, is_absolute ? 4 : mod * mod);
}

STACK_EFFECT_INLINE __u32 x86_effect_get_immediate_size(const struct x86_effect_decoder *decoder)
{
    __u32 is_wide = decoder->rex & 8, size = decoder->has_size_prefix && !is_wide ? 2 : 4;
    switch (decoder->format | 0x20) {
    case 'b':
        return 1;
    case 'w':
        return 2;
    case 'd':
        return 4;
    case 'q':
        return 8;
    case 'z':
        return size;
    case 'v':
        return is_wide ? 8 : size;
    case 't':
        return decoder->reg & 6 ? 0 : decoder->opcode & 1 ? size : 1;
    default:
        return 0;
    }
}

STACK_EFFECT_INLINE void x86_effect_take_immediate(struct x86_effect_decoder *decoder)
{
    decoder->immediate = x86_effect_take(decoder, x86_effect_get_immediate_size(decoder));
}

/* For mov and lea, which set `destination` to `source` plus `offset`. */
STACK_EFFECT_INLINE void x86_effect_classify_move(__u32 destination, __u32 source, __s32 offset,
                                                  struct stack_effect *effect)
{
    if (destination == X86_EFFECT_RBP && source == X86_EFFECT_RSP) {
        effect->kind = EFFECT_SET_FRAME_POINTER;
        effect->slot = offset;
    } else if (destination == X86_EFFECT_RSP && source == X86_EFFECT_RSP) {
        effect->amount = offset;
    } else if (destination == X86_EFFECT_RSP) {
        effect->kind = source == X86_EFFECT_RBP ? EFFECT_RESTORE_STACK_POINTER : EFFECT_WRITE_STACK_POINTER;
    }
}

/* For an instruction with 64-bit operands. */
STACK_EFFECT_INLINE void x86_effect_classify_wide(const struct x86_effect_decoder *decoder, struct stack_effect *effect)
{
    __u32 opcode = decoder->opcode, reg = decoder->reg, rm = decoder->rm;
    __u32 destination = opcode & 2 ? reg : rm;
    if ((opcode | 2) == 0x8b && reg == X86_EFFECT_RBP && decoder->base == X86_EFFECT_RSP) {
        effect->kind = opcode & 2 ? EFFECT_RESTORE_FRAME_POINTER : EFFECT_SAVE_FRAME_POINTER;
        effect->slot = decoder->displacement;
    } else if ((opcode | 2) == 0x8b) {
        x86_effect_classify_move(destination, opcode & 2 ? rm : reg, 0, effect);
    } else if (opcode == 0x8d) {
        x86_effect_classify_move(reg, decoder->base, decoder->displacement, effect);
    } else if ((opcode | 2) == 0x83 && rm == X86_EFFECT_RSP) {
        /* `reg` selects add (0), sub (5), cmp (7) or another operation. */
        if (reg == 0 || reg == 5)
            effect->amount = reg ? -(__u32)decoder->immediate : (__u32)decoder->immediate;
        else if (reg != 7)
            effect->kind = EFFECT_WRITE_STACK_POINTER;
    } else if ((opcode < 0x38 && destination == X86_EFFECT_RSP) ||
               (opcode == 0x87 && (reg == X86_EFFECT_RSP || rm == X86_EFFECT_RSP))) {
        effect->kind = EFFECT_WRITE_STACK_POINTER;
    }
}

STACK_EFFECT_INLINE void x86_effect_classify(const struct x86_effect_decoder *decoder, struct stack_effect *effect)
{
    __u32 opcode = decoder->opcode, extension = opcode == 0xff ? decoder->reg & 7 : 0;
    *effect = (struct stack_effect){.length = decoder->length};
    if (decoder->format == 'x' || decoder->format == 'p' || decoder->length > 15) {
        *effect = (struct stack_effect){.kind = EFFECT_TRAP, .length = 1};
    } else if (opcode >> 4 == 5) { /* push, pop */
        effect->amount = opcode & 8 ? 8 : -8;
        if ((opcode & 7) == X86_EFFECT_RBP && !(decoder->rex & 1)) {
            effect->kind = opcode & 8 ? EFFECT_RESTORE_FRAME_POINTER : EFFECT_SAVE_FRAME_POINTER;
            effect->slot = opcode & 8 ? 0 : -8;
        }
    } else if ((opcode | 2) == 0x6a || opcode == 0x9c || extension == 6) {
        effect->amount = -8;
    } else if (opcode == 0x8f || opcode == 0x9d) {
        effect->amount = 8;
    } else if (opcode >> 4 == 7 || opcode >> 2 == 0xe0 >> 2 || opcode >> 4 == (X86_EFFECT_ESCAPED + 0x80) >> 4) {
        effect->kind = EFFECT_CONDITIONAL_JUMP;
        effect->target = decoder->length + decoder->immediate;
    } else if (opcode >> 2 == 0xe8 >> 2) {
        effect->kind = opcode == 0xe8 ? EFFECT_CALL : EFFECT_JUMP;
        effect->target = decoder->length + decoder->immediate;
    } else if (extension == 2) {
        effect->kind = EFFECT_CALL;
    } else if (extension == 4) {
        effect->kind = decoder->has_index ? EFFECT_TABLE_JUMP : EFFECT_INDIRECT_JUMP;
    } else if ((opcode | 1) == 0xc3) {
        effect->kind = EFFECT_RETURN;
    } else if (opcode == 0xc9) {
        effect->kind = EFFECT_LEAVE;
        effect->amount = 8;
    } else if (opcode == 0x90 || opcode == X86_EFFECT_ESCAPED + 0x1f) {
        effect->kind = EFFECT_NOP;
    } else if (decoder->rex & 8) {
        x86_effect_classify_wide(decoder, effect);
    }
}

/* Returns whether `word`, the 8 bytes before an address, can end in a call. */
STACK_EFFECT_INLINE int x86_effect_ends_in_call(__u64 word)
{
    /* The opcode, and ModRM without the register, in each length of "call r/m" from 2 to 7 bytes. */
    __u32 two = word >> 48, three = word >> 40 & 0xffff, four = word >> 32 & 0xffff, six = word >> 16 & 0xffff,
          seven = word >> 8 & 0xffff;
    return (word >> 24 & 255) == 0xe8 || (two & 0xf8ff) == 0xd0ff || (two & 0xf8ff) == 0x10ff ||
           (three & 0xf8ff) == 0x50ff || three == 0x14ff || four == 0x54ff || six == 0x15ff ||
           (six & 0xf8ff) == 0x90ff || (seven & 0x7fff) == 0x14ff;
}
