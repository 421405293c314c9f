/* x86-64 run-ahead interpreter: emulates a thread on a copy of its registers and records the taken branches. Define
 * memory_read_process(). Call x86_start(), then emulator_run() until it returns an enum trace_end, then
 * branch_trace_finish().
 *
 * With the kernel's return speculation mitigations, a call costs as much as emulating an instruction. The common
 * instructions are therefore inlined, and one call executes several. */
#pragma once

#include "blocks.h"
#include "vector.h"

/* Makes the next step look up the region of the instruction pointer. */
INLINE void x86_leave_code(struct emulator_state *state)
{
    state->cursor = X86_BLOCK_END;
    state->blocks[0].end[0] = X86_UNDECODED;
}

NOINLINE int x86_enter_code(struct emulator_state *state)
{
    REQUIRE_POINTER(state);
    int status = branch_trace_enter_region(&state->trace, &state->memory);
    if (status == STEP_CONTINUE)
        x86_enter_block(state, state->trace.ip);
    return status;
}

INLINE int x86_find_instruction(struct emulator_state *state)
{
    if (state->trace.between_ranges)
        return x86_enter_code(state);
    if (state->cursor % sizeof(struct x86_block) != X86_BLOCK_END)
        return x86_extend_block(state);
    x86_enter_block(state, state->trace.ip);
    return STEP_CONTINUE;
}

INLINE int x86_branch(struct emulator_state *state, __u64 target)
{
    if (!branch_trace_add_branch(&state->trace, target)) {
        x86_leave_code(state);
        return STEP_CONTINUE;
    }
    int status = branch_trace_begin_range(&state->trace, target);
    if (status == STEP_CONTINUE)
        x86_enter_block(state, target);
    return status;
}

INLINE int x86_advance_ip(struct emulator_state *state)
{
    state->trace.ip = x86_read(state, X86_NEXT_IP).bits;
    state->cursor += sizeof(struct x86_instruction);
    return STEP_CONTINUE;
}

/* Dispatches the NOINLINE operations, and those that end a trace. */
INLINE int x86_execute_other(struct emulator_state *state, __u64 operation)
{
    if (operation < X86_MOVE)
        return operation == X86_SYSTEM_CALL ? TRACE_END_SYSTEM_CALL
               : operation == X86_TRAP      ? TRACE_END_FAULT
                                            : TRACE_END_INSTRUCTION;
    if (operation >= X86_VECTOR_CLOBBER)
        return x86_execute_vector(state);
    if (operation <= X86_ROTATE)
        return x86_execute_shift(state);
    if (operation < X86_CLOBBER)
        return x86_compute(state);
    if (operation == X86_CLOBBER)
        return x86_clobber(state);
    if (operation == X86_DIVIDE)
        return x86_divide(state);
    if (operation == X86_COMPARE_EXCHANGE)
        return x86_compare_exchange(state);
    return operation >= X86_FILL ? x86_execute_string(state) : x86_compute_two_results(state);
}

/* The operations from X86_POP to X86_RETURN, except X86_JUMP_IF. */
INLINE int x86_execute_control(struct emulator_state *state, const struct x86_instruction *instruction, __u64 operation)
{
    if (operation == X86_POP || operation == X86_RETURN) {
        x86_advance(state, X86_RSP, (__u32)instruction->short_immediate);
        if (operation == X86_POP) {
            x86_write(state, instruction->destination, x86_read(state, X86_MEMORY));
            return x86_advance_ip(state);
        }
    }
    state->result = x86_read(state, instruction->source);
    if (operation == X86_PUSH || operation == X86_CALL) {
        struct value top = value_add_offset(x86_read(state, X86_RSP), -8);
        int status =
            memory_store(&state->memory, top, 8, operation == X86_CALL ? x86_read(state, X86_NEXT_IP) : state->result);
        if (UNLIKELY(status != STEP_CONTINUE))
            return status;
        word_store(&state->bits[X86_RSP], top.bits);
        if (operation == X86_PUSH)
            return x86_advance_ip(state);
    }
    if (UNLIKELY(state->result.unknown))
        return TRACE_END_TARGET;
    return x86_branch(state, state->result.bits + (x86_read(state, X86_NEXT_IP).bits & -(__u64)instruction->parameter));
}

INLINE int x86_execute_jump_if(struct emulator_state *state, const struct x86_instruction *instruction, __u64 next)
{
    struct value condition = x86_evaluate_condition(state, instruction->parameter);
    if (UNLIKELY(condition.unknown))
        return TRACE_END_CONDITION;
    return condition.bits ? x86_branch(state, next + instruction->short_immediate) : x86_advance_ip(state);
}

/* Computes state->address for the memory operand, and loads the operand of an integer instruction. */
INLINE int x86_access_memory(struct emulator_state *state, const struct x86_instruction *instruction)
{
    struct value base = x86_read(state, instruction->base), index = x86_read(state, instruction->index);
    struct value address = {base.bits + (index.bits << instruction->scale) + instruction->displacement,
                            base.unknown | index.unknown};
    state->address = address;
    if (instruction->traits & X86_LOADS && instruction->operation < X86_VECTOR_CLOBBER)
        return x86_load(state, address, instruction->source_size);
    return STEP_CONTINUE;
}

/* The operations from X86_MOVE to X86_MOVE_SIGNED. */
INLINE struct value x86_compute_common(struct emulator_state *state, const struct x86_instruction *instruction,
                                       __u64 operation)
{
    struct value source = value_mask(x86_read(state, instruction->source), ALL_BITS >> instruction->source_unused_bits);
    if (operation == X86_MOVE)
        return source;
    __u64 unused_bits = instruction->source_unused_bits;
    struct value first = value_mask(x86_read(state, instruction->destination), ALL_BITS >> unused_bits);
    if (operation == X86_ADD) {
        __u64 unknown_mask = first.unknown | source.unknown;
        if (UNLIKELY(unknown_mask) && instruction->parameter & x86_mask_if_same_operands(instruction))
            unknown_mask = 0;
        return x86_add(state, first.bits, source.bits, unknown_mask, unused_bits, instruction->parameter, 0);
    }
    if (operation == X86_AND)
        source = value_and(first, source);
    else if (operation == X86_LOAD_ADDRESS)
        return value_from_inputs(state->address.bits, state->address.unknown);
    else if (operation == X86_XOR)
        source = value_xor(first, source, x86_mask_if_same_operands(instruction));
    else if (operation == X86_OR)
        source = value_or(first, source);
    else
        return (struct value){(__s64)(source.bits << unused_bits) >> unused_bits,
                              (__s64)(source.unknown << unused_bits) >> unused_bits};
    return x86_set_logic_flags(state, source, unused_bits);
}

INLINE int x86_write_result(struct emulator_state *state, const struct x86_instruction *instruction,
                            struct value result)
{
    if (instruction->traits & X86_STORES) {
        int status = memory_store(&state->memory, state->address, instruction->size, result);
        if (UNLIKELY(status != STEP_CONTINUE))
            return status;
    } else {
        x86_write_masked(state, instruction->result, ALL_BITS >> instruction->unused_bits, result);
    }
    return x86_advance_ip(state);
}

/* Executes one instruction, or fetches and decodes code. Returns a step status or an enum trace_end. */
INLINE int emulator_step(struct emulator_state *state)
{
    const struct x86_instruction *instruction = x86_get_instruction(state, state->cursor);
    __u64 operation = instruction->operation;
    if (operation == X86_UNDECODED)
        return x86_find_instruction(state);
    if (UNLIKELY(--state->trace.steps_left < 0))
        return TRACE_END_BUDGET;
    __u64 next = state->trace.ip + instruction->length;
    word_store(&state->bits[X86_NEXT_IP], next);
    if (operation == X86_JUMP_IF)
        return x86_execute_jump_if(state, instruction, next);
    word_store(&state->bits[X86_IMMEDIATE], x86_get_immediate(instruction));
    if (instruction->traits & X86_MEMORY_TRAITS) {
        int status = x86_access_memory(state, instruction);
        if (UNLIKELY(status != STEP_CONTINUE))
            return status;
    }

    struct value result;
    if (operation - X86_MOVE <= X86_MOVE_SIGNED - X86_MOVE) {
        result = x86_compute_common(state, instruction, operation);
    } else if (operation - X86_POP <= X86_RETURN - X86_POP) {
        return x86_execute_control(state, instruction, operation);
    } else if (operation == X86_NOP) {
        return x86_advance_ip(state);
    } else {
        state->instruction = *instruction;
        int status = x86_execute_other(state, operation);
        if (status != X86_HAS_RESULT)
            return status == STEP_CONTINUE ? x86_advance_ip(state) : status;
        result = state->result;
    }
    return x86_write_result(state, instruction, result);
}

#include "../interpreter/step_loop.h"

/* Initializes `state` for a trace from `ip`. The caller then sets the 16 registers and X86_FS. */
INLINE void x86_start(struct emulator_state *state, __u64 ip, __u64 rflags, __u32 branch_limit)
{
    branch_trace_start(&state->trace, ip, branch_limit);
    state->flags =
        (rflags & 1) | (rflags >> 10 & X86_OVERFLOW) | (rflags >> 5 & X86_SIGN) | (rflags >> 3 & X86_ZERO_FLAG);
    state->parity_source = ~rflags & 4;
    state->unknown_flags = 0;
    state->direction_flag = rflags >> 10 & 1;
    state->valid_vectors = state->valid_masks = 0;
    state->window_size = 0;
    x86_leave_code(state);
    memory_reset(&state->memory);
    x86_write(state, X86_IMMEDIATE, value_from_bits(0));
    x86_write(state, X86_ZERO, value_from_bits(0));
    x86_write(state, X86_ONE, value_from_bits(1));
    x86_write(state, X86_UNKNOWN, VALUE_UNKNOWN);
}
