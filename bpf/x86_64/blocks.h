/* Direct-mapped cache of decoded x86-64 instruction blocks. It persists across traces, so most samples in immutable
 * code neither read nor decode instructions. */
#pragma once

#include "decode.h"

#define X86_BLOCK_END __builtin_offsetof(struct x86_block, end)

INLINE struct x86_instruction *x86_get_instruction(struct emulator_state *state, __u64 cursor)
{
    return (void *)((__u8 *)state->blocks + mask_index(cursor, X86_BLOCK_COUNT * sizeof(struct x86_block)));
}

/* Points the cursor at the block that starts at `ip`, which must lie in state->trace.code. */
INLINE void x86_enter_block(struct emulator_state *state, __u64 ip)
{
    __u64 key = ip + state->trace.code.key_bias, index = mask_index(key * 0x9e3779b97f4a7c15 >> 40, X86_BLOCK_COUNT);
    struct x86_block *block = &state->blocks[index];
    if (block->key != key) {
        block->key = key;
        block->instructions[0].operation = X86_UNDECODED;
    }
    state->cursor = index * sizeof(*block) + __builtin_offsetof(struct x86_block, instructions);
}

INLINE bool x86_read_window(struct emulator_state *state, __u64 size)
{
    size = clamp_index(size, X86_WINDOW_SIZE);
    state->window_address = state->trace.ip;
    state->window_size = memory_read_process(&state->memory, state->trace.ip, state->window, size) ? size : 0;
    return state->window_size;
}

/* Moves the window to the instruction pointer. The next page need not be present. */
INLINE bool x86_fill_window(struct emulator_state *state)
{
    __u64 in_region = state->trace.code.start + state->trace.code.size - state->trace.ip;
    __u64 in_page = MIN_PAGE_SIZE - state->trace.ip % MIN_PAGE_SIZE;
    return x86_read_window(state, in_region) ||
           (in_page < X86_WINDOW_SIZE && in_page < in_region && x86_read_window(state, in_page));
}

/* Decodes from the cursor to the next branch, or to the end of the block or the window. */
NOINLINE int x86_extend_block(struct emulator_state *state)
{
    if (!state)
        return TRACE_END_CODE;
    __u64 position = state->trace.ip - state->window_address, cursor = state->cursor;
    if (position >= state->window_size || state->window_size - position < X86_LENGTH_LIMIT) {
        if (!x86_fill_window(state))
            return TRACE_END_CODE;
        position = 0;
    }
    /* The last byte of the region is excluded, so that no address range extends past the region. */
    __u64 limit = state->trace.code.start + state->trace.code.size - 1 - state->window_address;
    limit = limit < state->window_size ? limit : state->window_size;
    for (int count = 0; count < X86_BLOCK_LENGTH && position < limit; count++) {
        state->window_position = position;
        x86_decode(state);
        position += state->instruction.length;
        if (position > limit)
            break;
        struct x86_instruction *instruction = x86_get_instruction(state, cursor);
        *instruction = state->instruction;
        *(__u8 *)(instruction + 1) = X86_UNDECODED;
        cursor += sizeof(*instruction);
        if (position + X86_LENGTH_LIMIT > state->window_size)
            break;
        __u8 operation = state->instruction.operation;
        if (cursor % sizeof(struct x86_block) == X86_BLOCK_END || (operation >= X86_JUMP_IF && operation <= X86_RETURN))
            break;
    }
    return cursor == state->cursor ? TRACE_END_CODE : STEP_CONTINUE;
}
