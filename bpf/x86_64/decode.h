/* Table-driven x86-64 decoder: decodes the bytes at state->window_position into state->instruction. Instructions
 * without prefixes other than REX take a fast path with few branches. */
#pragma once

#include "emulator_state.h"
#include "opcodes.h"

#define X86_LENGTH_LIMIT 15
#define X86_REX_B 1
#define X86_REX_X 2
#define X86_REX_R 4
#define X86_REX_W 8
#define X86_REX_PRESENT 0x40

/* The values of VEX's "pp" field, and the order of an X86_BY_PREFIX group. */
enum x86_selector {
    X86_SELECT_NONE,
    X86_SELECT_66,
    X86_SELECT_F3,
    X86_SELECT_F2,
};

INLINE const __u8 *x86_get_code(const struct emulator_state *state, __u64 skipped)
{
    return state->window + mask_index(state->window_position, X86_WINDOW_SIZE) + mask_index(skipped, 16);
}

INLINE const struct x86_opcode *x86_get_opcode(__u64 index)
{
    return &x86_opcodes[mask_index(index, X86_OPCODE_LIMIT)];
}

INLINE __u8 x86_get_size(const __u8 *sizes, __u64 size)
{
    return sizes[mask_index(size, X86_SIZE_LIMIT)];
}

/* `word` starts at the ModRM byte. Returns the number of bytes that follow that. */
INLINE __u64 x86_decode_address(struct x86_instruction *instruction, __u64 word, __u64 rex)
{
    __u64 mod = word >> 6 & 3, has_sib = mask_if_equal(word & 7, 4);
    __u64 sib = select_bits(has_sib, word >> 8, (word & 7) | 4 << 3);
    __u64 index = (sib & 0x38) | (rex & has_sib & X86_REX_X) << 5;
    __u64 no_base = mask_if_equal((word & 0xc0) | (sib & 7), 5);
    instruction->scale = sib >> 6 & 3;
    instruction->index = select_bits(mask_if_equal(index, X86_RSP), X86_ZERO, index);
    instruction->base =
        select_bits(no_base, select_bits(has_sib, X86_ZERO, X86_NEXT_IP), (sib & 7) << 3 | (rex & X86_REX_B) << 6);

    __u64 size = mod * mod | (no_base & 4);
    __u64 top_aligned = word >> 8 >> (has_sib & 8) << 32 << (32 - 8 * size);
    instruction->displacement = (__s64)top_aligned >> count_unused_bits(size);
    return size - has_sib;
}

/* Without a REX prefix, byte registers 4 to 7 are ah, ch, dh and bh. */
INLINE __u8 x86_map_byte_register(__u64 slot)
{
    return slot - (mask_if_equal(slot / X86_RSP, 1) & (X86_RSP - 1));
}

/* `code` follows the opcode, which ends `length` bytes into the instruction. `extra` is the register that
 * is at X86_AT_OPCODE or X86_AT_VVVV. Returns the r/m operand. */
INLINE __u8 x86_decode_operands(struct x86_instruction *instruction, const struct x86_opcode *opcode, const __u8 *code,
                                __u64 length, __u64 rex, __u64 extra, const __u8 *sizes)
{
    __u64 word = word_load(code), traits = opcode->traits;
    __u64 used = traits / X86_HAS_MODRM & 1;
    __u64 rm = (word & 7) << 3 | (rex & X86_REX_B) << 6;
    if ((word & 0xff) < used * 0xc0) {
        used += x86_decode_address(instruction, word, rex);
        rm = X86_MEMORY;
    } else {
        traits &= ~X86_MEMORY_TRAITS;
    }
    instruction->traits = traits;
    instruction->operation = opcode->operation;
    instruction->parameter = opcode->parameter;

    __u64 immediate_size = x86_get_size(sizes, opcode->immediate_size);
    __u64 immediate = word_load(code + mask_index(used, 8));
    instruction->short_immediate = sign_extend(immediate, immediate_size);
    instruction->immediate_shift = 32;
    if (UNLIKELY(immediate_size == 8)) {
        instruction->constants = immediate;
        instruction->immediate_shift = 0;
    }
    instruction->length = length + used + immediate_size;

    __u64 slots = (__u64)X86_ZERO << X86_AT_NONE | (__u64)X86_RAX << X86_AT_RAX | (__u64)X86_RCX << X86_AT_RCX |
                  (__u64)X86_IMMEDIATE << X86_AT_IMMEDIATE | (__u64)X86_ONE << X86_AT_ONE;
    slots |= ((word & 0x38) | (rex & X86_REX_R) << 4) << X86_AT_REG | rm << X86_AT_RM | extra << X86_AT_OPCODE;
    instruction->destination = slots >> opcode->destination;
    instruction->source = slots >> opcode->source;
    instruction->other = X86_IMMEDIATE;
    instruction->size = x86_get_size(sizes, opcode->size);
    instruction->source_size = x86_get_size(sizes, opcode->source_size);
    if (UNLIKELY((instruction->source_size | rex) == 1)) {
        instruction->source = x86_map_byte_register(instruction->source);
        if (instruction->size == 1)
            instruction->destination = x86_map_byte_register(instruction->destination);
    }
    return rm;
}

INLINE __u64 x86_get_opcode_register(__u64 opcode, __u64 rex)
{
    return (opcode & 7) << 3 | (rex & X86_REX_B) << 6;
}

/* Consumes one byte and returns true if that byte is a legacy prefix. */
NOINLINE int x86_decode_legacy_prefix(struct emulator_state *state)
{
    if (!state)
        return false;
    struct x86_prefixes *prefixes = &state->prefixes;
    __u8 byte = *x86_get_code(state, prefixes->length);
    if (byte == 0x66) {
        prefixes->size_row = 2;
        if (prefixes->selector == X86_SELECT_NONE)
            prefixes->selector = X86_SELECT_66;
    } else if ((byte | 1) == 0xf3) {
        prefixes->selector = byte == 0xf3 ? X86_SELECT_F3 : X86_SELECT_F2;
    } else if ((byte | 1) == 0x65) {
        prefixes->segment = byte == 0x64 ? X86_FS : X86_UNKNOWN;
    } else if (byte == 0x67) {
        prefixes->short_address = true;
    } else if (byte != 0xf0 && (byte & 0xe7) != 0x26) {
        return false;
    }
    prefixes->length++;
    return true;
}

/* `word` starts at a VEX or EVEX prefix. Returns the position of the opcode in it. */
INLINE __u64 x86_decode_vex(struct x86_prefixes *prefixes, __u64 word)
{
    __u8 kind = word, first = word >> 8, second = word >> 16, third = word >> 24;
    if (kind == 0xc5) {
        second = first & 0x7f;
        first = (first & 0x80) | 0x61;
    }
    __u64 map = first & (kind == 0x62 ? 0x0f : 0x1f), vector_length = second >> 2 & 1;
    prefixes->vex = true;
    prefixes->rex = X86_REX_PRESENT | (~first >> 5 & 7) | (second >> 4 & X86_REX_W);
    prefixes->vvvv = ~second & 0x78;
    prefixes->selector = second & 3;
    prefixes->map = map - 1 < 3 ? X86_MAP_0F + 256 * map : X86_OPCODE_LIMIT;
    if (kind == 0x62) {
        vector_length = third >> 5 & 3;
        prefixes->evex = true;
        prefixes->mask = third & 7;
        prefixes->broadcast = third & 0x10;
        prefixes->high_reg = (__u8)~first << 3 & 0x80;
        prefixes->high_rm = (__u8)~first << 1 & 0x80;
        prefixes->high_vvvv = (__u8)~third << 4 & 0x80;
        if (!(second & 4))
            prefixes->map = X86_OPCODE_LIMIT;
    }
    prefixes->size_row = mask_if_equal(second & 3, X86_SELECT_66) & 2;
    prefixes->size_row |= vector_length << 2;
    return kind == 0x62 ? 4 : kind == 0xc4 ? 3 : 2;
}

/* Consumes the REX, VEX, EVEX and escape bytes between the legacy prefixes and the opcode. */
NOINLINE int x86_decode_map(struct emulator_state *state)
{
    if (!state)
        return 0;
    struct x86_prefixes *prefixes = &state->prefixes;
    __u64 word = word_load(x86_get_code(state, prefixes->length));
    if ((word & 0xfe) == 0xc4 || (word & 0xff) == 0x62) {
        prefixes->length += x86_decode_vex(prefixes, word);
        return 0;
    }
    if ((word & 0xf0) == X86_REX_PRESENT) {
        prefixes->rex = word;
        prefixes->length++;
        word >>= 8;
    }
    if ((word & 0xfdff) == 0x380f) {
        prefixes->map = word & 0x200 ? X86_MAP_0F3A : X86_MAP_0F38;
        prefixes->length += 2;
    } else if ((word & 0xff) == 0x0f) {
        prefixes->map = X86_MAP_0F;
        prefixes->length++;
    }
    return 0;
}

/* If opcode table entry `index` refers to a group, returns the index of the selected member, and otherwise `index`. */
NOINLINE int x86_select(__u64 index, __u64 modrm, __u64 selector)
{
    const struct x86_opcode *opcode = x86_get_opcode(index);
    __u64 operation = opcode->operation;
    if (operation < X86_BY_REG || operation > X86_BY_PREFIX)
        return index;
    __u64 members = (modrm >> 3 & 7) | (modrm & 7) << 8 | (modrm + 0x40) >> 8 << 16 | selector << 24;
    return X86_GROUPS + 8 * opcode->parameter + (__u8)(members >> 8 * (operation - X86_BY_REG));
}

INLINE __u8 x86_get_high_bit(const struct x86_prefixes *prefixes, __u64 location)
{
    return location == X86_AT_REG    ? prefixes->high_reg
           : location == X86_AT_RM   ? prefixes->high_rm
           : location == X86_AT_VVVV ? prefixes->high_vvvv
                                     : 0;
}

/* Masked instructions are emulated only on byte elements. Returns false for the others. */
INLINE bool x86_apply_mask(struct x86_instruction *instruction, const struct x86_prefixes *prefixes)
{
    bool on_bytes = !(prefixes->rex & X86_REX_W);
    __u8 test = instruction->parameter, predicate = instruction->short_immediate & 7;
    if (instruction->operation == X86_VECTOR_MOVE_BYTES) {
        instruction->parameter = prefixes->mask;
        return on_bytes || !prefixes->mask;
    }
    if (instruction->operation == X86_VECTOR_EQUAL) {
        on_bytes = instruction->parameter == 1;
        test = X86_BYTES_EQUAL;
    } else if (instruction->operation != X86_MASK_COMPARE_BYTES) {
        return !prefixes->mask;
    } else if (test == X86_BYTES_BY_IMMEDIATE) {
        if (predicate % 4)
            return false;
        test = predicate ? X86_BYTES_DIFFER : X86_BYTES_EQUAL;
    }
    instruction->operation = X86_MASK_COMPARE_BYTES;
    instruction->parameter = test + 8 * prefixes->mask;
    return on_bytes;
}

/* Applies EVEX's 32 vector registers, masks, and displacements scaled by the operand size. */
NOINLINE int x86_apply_evex(struct emulator_state *state, __u64 index, __u64 modrm)
{
    if (!state)
        return 0;
    struct x86_instruction *instruction = &state->instruction;
    const struct x86_prefixes *prefixes = &state->prefixes;
    const struct x86_opcode *opcode = x86_get_opcode(index);
    if (modrm >> 6 == 1)
        instruction->displacement = (__s8)instruction->displacement *
                                    (instruction->traits & X86_STORES ? instruction->size : instruction->source_size);
    if (instruction->operation < X86_VECTOR_CLOBBER) {
        /* Later extensions give the integer and mask instructions new meanings under EVEX. */
        if (instruction->operation != X86_CLOBBER && instruction->operation != X86_NOP)
            instruction->operation = X86_UNSUPPORTED;
        return 0;
    }
    instruction->other |= prefixes->high_vvvv;
    if (instruction->operation != X86_VECTOR_TO_INTEGER)
        instruction->destination |= x86_get_high_bit(prefixes, opcode->destination);
    if (instruction->operation != X86_VECTOR_FROM_INTEGER)
        instruction->source |= x86_get_high_bit(prefixes, opcode->source);
    if (instruction->operation >= X86_MASK_COMPARE_BYTES &&
        (prefixes->broadcast || instruction->size > 8 * X86_LANE_COUNT || !x86_apply_mask(instruction, prefixes))) {
        instruction->operation = X86_VECTOR_CLOBBER;
        instruction->parameter = 0;
    }
    return 0;
}

/* The segment base replaces a base or index register that the address does not use. */
INLINE void x86_add_segment(struct x86_instruction *instruction, __u8 segment)
{
    if (instruction->index == X86_ZERO) {
        instruction->index = segment;
        instruction->scale = 0;
    } else {
        instruction->base = instruction->base == X86_ZERO ? segment : X86_UNKNOWN;
    }
}

/* Applies the effects of the prefixes to the decoded operands. */
NOINLINE int x86_apply_prefixes(struct emulator_state *state, __u8 rm)
{
    if (!state)
        return 0;
    struct x86_instruction *instruction = &state->instruction;
    const struct x86_prefixes *prefixes = &state->prefixes;
    __u8 operation = instruction->operation;
    if (prefixes->vex) {
        instruction->traits |= X86_ZEROES_UPPER;
        instruction->other = operation >= X86_SHIFT_LEFT && operation <= X86_ROTATE ? rm : prefixes->vvvv;
    } else if (operation >= X86_VECTOR_CLOBBER) {
        instruction->other = instruction->destination;
    }
    if (prefixes->segment && operation != X86_LOAD_ADDRESS)
        x86_add_segment(instruction, prefixes->segment);
    if (prefixes->short_address)
        instruction->base = X86_UNKNOWN;
    bool other_string =
        (operation == X86_FILL || operation == X86_COPY) && (prefixes->segment | prefixes->short_address);
    if (other_string || !instruction->size || operation == X86_PREFIX || instruction->length > X86_LENGTH_LIMIT)
        instruction->operation = X86_UNSUPPORTED;
    return 0;
}

/* Decodes any instruction. */
NOINLINE int x86_decode_prefixed(struct emulator_state *state)
{
    if (!state)
        return 0;
    struct x86_prefixes *prefixes = &state->prefixes;
    *prefixes = (struct x86_prefixes){0};
    for (int count = 0; count < X86_LENGTH_LIMIT - 4 && x86_decode_legacy_prefix(state); count++)
        continue;
    x86_decode_map(state);

    const __u8 *code = x86_get_code(state, prefixes->length);
    __u64 index = prefixes->map < X86_OPCODE_LIMIT ? prefixes->map + code[0] : X86_UNDEFINED_OPCODE;
    /* With REX.B, F3 90 is `pause` on Intel's processors, but others exchange rax and r8. An F2 prefix may
     * hide an earlier F3. No compiler emits either. */
    if (index == X86_NOP_OPCODE && prefixes->selector >= X86_SELECT_F3 && prefixes->rex & X86_REX_B)
        index = X86_UNDEFINED_OPCODE;
    for (int depth = 0; depth < 3 && x86_get_opcode(index)->operation >= X86_BY_REG; depth++)
        index = x86_select(index, code[1], prefixes->selector);
    __u64 extra = select_bits(-(__u64)prefixes->vex, prefixes->vvvv, x86_get_opcode_register(code[0], prefixes->rex));
    const __u8 *sizes = x86_sizes[mask_index(prefixes->size_row | (prefixes->rex / X86_REX_W & 1), 16)];
    __u8 rm = x86_decode_operands(&state->instruction, x86_get_opcode(index), code + 1, prefixes->length + 1,
                                  prefixes->rex, extra, sizes);
    x86_apply_prefixes(state, rm);
    return prefixes->evex ? x86_apply_evex(state, index, code[1]) : 0;
}

/* Returns false if the instruction needs x86_decode_prefixed(). */
INLINE bool x86_decode_plain(struct emulator_state *state)
{
    const __u8 *code = x86_get_code(state, 0);
    __u64 word = word_load(code);
    __u64 has_rex = mask_if_equal(word & 0xf0, X86_REX_PRESENT), rex = word & has_rex & 0xff;
    word >>= has_rex & 8;
    __u64 escaped = mask_if_equal(word & 0xff, 0x0f);
    word >>= escaped & 8;

    const struct x86_opcode *opcode = x86_get_opcode((word & 0xff) | (escaped & X86_MAP_0F));
    if (opcode->operation == X86_BY_REG)
        opcode = x86_get_opcode(X86_GROUPS + 8 * opcode->parameter + (word >> 11 & 7));
    if (UNLIKELY(opcode->operation >= X86_VECTOR_CLOBBER))
        return false;
    __u64 length = mask_index(1 - has_rex - escaped, 4);
    x86_decode_operands(&state->instruction, opcode, code + length, length, rex, x86_get_opcode_register(word, rex),
                        x86_sizes[mask_index(rex / X86_REX_W, 2)]);
    return true;
}

NOINLINE int x86_decode(struct emulator_state *state)
{
    if (!state)
        return 0;
    if (!x86_decode_plain(state))
        x86_decode_prefixed(state);
    struct x86_instruction *instruction = &state->instruction;
    __u64 discards = mask_if_equal(instruction->traits & X86_NO_RESULT, X86_NO_RESULT);
    instruction->result = select_bits(discards, X86_MEMORY, instruction->destination);
    instruction->unused_bits = count_unused_bits(instruction->size);
    instruction->source_unused_bits = count_unused_bits(instruction->source_size);
    if (instruction->operation == X86_POP || instruction->operation == X86_RETURN) {
        instruction->traits |= X86_LOADS;
        instruction->base = X86_RSP;
        instruction->index = X86_ZERO;
        instruction->scale = instruction->displacement = 0;
        instruction->short_immediate =
            8 + (instruction->source == X86_IMMEDIATE ? (__u16)instruction->short_immediate : 0);
        instruction->source = X86_MEMORY;
    }
    return 0;
}
