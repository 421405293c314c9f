/* AArch64 run-ahead interpreter: emulates a thread on a copy of its registers and records the taken branches. Define
 * memory_read_process(). Call a64_start(), then emulator_run() until it returns an enum trace_end, then
 * branch_trace_finish().
 *
 * Instructions have a fixed length and few formats, so they are executed directly from their encoding. */
#pragma once

#include "sve.h"
#include "system.h"
#include "vector.h"

#define A64_NO_CHUNK 1

INLINE __u64 a64_align_to_chunk(__u64 address)
{
    return address & -(__u64)A64_CHUNK_SIZE;
}

/* Selects the code cache chunk that contains the instruction pointer, reading it on a miss. */
NOINLINE int a64_fetch(struct emulator_state *state)
{
    if (!state)
        return TRACE_END_CODE;
    struct branch_trace *trace = &state->trace;
    if (trace->between_ranges) {
        int status = branch_trace_enter_region(trace, &state->memory);
        if (status != STEP_CONTINUE)
            return status;
    } else if (trace->ip - trace->code.start >= trace->code.size) {
        /* An address range must not extend past its region. */
        trace->ip -= 4;
        return TRACE_END_CODE;
    }
    __u64 address = a64_align_to_chunk(trace->ip), key = address + trace->code.key_bias;
    __u64 chunk = mask_index(key * 0x9e3779b97f4a7c15 >> 40, A64_CHUNK_COUNT);
    if (state->chunk_keys[chunk] != key) {
        state->chunk_keys[chunk] = 0;
        if (!memory_read_process(&state->memory, address, state->chunks[chunk], A64_CHUNK_SIZE))
            return TRACE_END_CODE;
        state->chunk_keys[chunk] = key;
    }
    state->chunk = chunk;
    state->chunk_address = address;
    return STEP_CONTINUE;
}

/* A target in another region lies in another chunk too, so a64_fetch() comes next. */
INLINE int a64_branch(struct emulator_state *state, __u64 target)
{
    return branch_trace_add_branch(&state->trace, target) ? branch_trace_begin_range(&state->trace, target)
                                                          : STEP_CONTINUE;
}

INLINE int a64_advance_ip(struct emulator_state *state)
{
    state->trace.ip += 4;
    return STEP_CONTINUE;
}

INLINE void a64_set_link_register(struct emulator_state *state)
{
    state->registers[A64_LINK] = value_from_bits(state->trace.ip + 4);
}

/* br, blr and ret, and their forms that authenticate the target. */
NOINLINE int a64_branch_to_register(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    struct value target = a64_read_rn(state, word);
    if (a64_matches(word, 0xfffffbff, 0xd65f0bff))
        target = a64_strip_pac(state, state->registers[A64_LINK]);
    else if (a64_matches(word, 0xffdff81f, 0xd61f081f) || a64_matches(word, 0xffdff800, 0xd71f0800))
        target = a64_strip_pac(state, target);
    else if (!a64_matches(word, 0xffdffc1f, 0xd61f0000) && !a64_matches(word, 0xfffffc1f, 0xd65f0000))
        return TRACE_END_INSTRUCTION;
    target = a64_untag(target);
    if (target.unknown)
        return TRACE_END_TARGET;
    if (target.bits % 4)
        return TRACE_END_FAULT;
    if (a64_get_bit(word, 21))
        a64_set_link_register(state);
    return a64_branch(state, target.bits);
}

/* b.cond, cbz, cbnz, tbz and tbnz. A single known set bit proves that a register is nonzero. */
INLINE int a64_branch_if(struct emulator_state *state, __u64 word)
{
    struct value taken;
    __u64 distance = a64_get_signed_field(word, 23, 5);
    if (a64_get_bit(word, 30)) {
        taken = a64_evaluate_condition(state, a64_get_field(word, 3, 0));
    } else {
        __u64 mask = ALL_BITS >> a64_count_unused_bits(word);
        if (a64_get_bit(word, 25)) {
            mask = 1ull << (32 * a64_get_bit(word, 31) + a64_get_field(word, 23, 19));
            distance = a64_get_signed_field(word, 18, 5);
        }
        struct value tested = value_mask(a64_read(state, a64_get_rd(word)), mask);
        __u64 if_set = mask_if_nonzero(tested.bits & ~tested.unknown);
        taken = (struct value){(~if_set ^ word >> 24) & 1, tested.unknown & ~if_set};
    }
    if (UNLIKELY(taken.unknown))
        return TRACE_END_CONDITION;
    return taken.bits ? a64_branch(state, state->trace.ip + 4 * distance) : a64_advance_ip(state);
}

/* b and bl. */
INLINE int a64_branch_always(struct emulator_state *state, __u64 word)
{
    if (a64_get_bit(word, 31))
        a64_set_link_register(state);
    return a64_branch(state, state->trace.ip + 4 * a64_get_signed_field(word, 25, 0));
}

/* Executes any instruction except a branch. Bits 28 to 25 of `word` select the group. */
INLINE int a64_execute(struct emulator_state *state, __u64 word)
{
    /* A call would double the cost of the most frequent instructions: mov, and add, sub, cmp, ldr, str (immediate). */
    if (a64_matches(word, 0x7fe0ffe0, 0x2a0003e0))
        return a64_write_rd(state, word, a64_read_rm(state, word));
    if (a64_matches(word, 0x1f800000, 0x11000000))
        return a64_add_immediate(state, word);
    if (a64_matches(word, 0x3f800000, 0x39000000))
        return a64_load_store_at_offset(state, word);
    if (a64_get_bit(word, 27)) {
        if (!a64_get_bit(word, 25))
            return a64_load_store(state, word);
        return a64_get_bit(word, 26) ? a64_execute_vector(state, word) : a64_execute_integer(state, word);
    }
    if (a64_get_bit(word, 28))
        return a64_get_bit(word, 26) ? a64_execute_system(state, word) : a64_execute_immediate(state, word);
    if (a64_get_field(word, 26, 25) == 2)
        return a64_execute_sve(state, word);
    return a64_get_field(word, 31, 16) ? TRACE_END_INSTRUCTION : TRACE_END_FAULT;
}

/* Executes one instruction, or fetches code. Returns a step status or an enum trace_end. */
INLINE int emulator_step(struct emulator_state *state)
{
    __u64 ip = state->trace.ip;
    if (a64_align_to_chunk(ip) != state->chunk_address)
        return a64_fetch(state);
    if (UNLIKELY(--state->trace.steps_left < 0))
        return TRACE_END_BUDGET;
    __u64 word = state->chunks[mask_index(state->chunk, A64_CHUNK_COUNT)][mask_index(ip / 4, A64_CHUNK_SIZE / 4)];
    if (a64_get_field(word, 28, 26) == 5) {
        if (a64_get_field(word, 30, 29) == 1 || a64_get_field(word, 31, 24) == 0x54)
            return a64_branch_if(state, word);
        if (a64_get_field(word, 30, 29) == 0)
            return a64_branch_always(state, word);
        if (a64_get_field(word, 31, 25) == 0x6b)
            return a64_branch_to_register(state, word);
    }
    int status = a64_execute(state, word);
    return status == STEP_CONTINUE ? a64_advance_ip(state) : status;
}

#include "../interpreter/step_loop.h"

/* Initializes `state` for a trace from `ip`. The caller then sets the 31 registers, A64_SP, `thread_pointer`,
 * `pac_mask`, `zero_block_id` and `vector_length`. */
INLINE void a64_start(struct emulator_state *state, __u64 ip, __u64 pstate, __u32 branch_limit)
{
    branch_trace_start(&state->trace, ip, branch_limit);
    memory_reset(&state->memory);
    a64_set_flags(state, pstate >> A64_FLAGS_SHIFT, 0);
    state->chunk_address = A64_NO_CHUNK;
    state->valid_vectors = state->valid_predicates = 0;
}
