/* Starts the interpreter from a sample's registers, on AArch64. */
#pragma once

#include "interpreter.h"
#include "registers.h"

__noinline int trace_start(struct emulator_state *state, const struct pt_regs *registers)
{
    if (!state || !registers)
        return 0;
    a64_start(state, registers->ip, registers->pstate, settings.trace_length);
#pragma unroll
    for (int number = 0; number <= A64_LINK; number++)
        state->registers[number] = value_from_bits(registers->regs[number]);
    state->registers[A64_SP] = value_from_bits(registers->sp);
    struct task_struct *task = bpf_get_current_task_btf();
    state->thread_pointer = task->thread.uw.tp_value;
    state->vector_length = task->thread.vl[0];
    state->pac_mask = address_get_pac_mask() & A64_MAX_PAC_MASK;
    state->zero_block_id = settings.zero_block_id;
    return 0;
}
