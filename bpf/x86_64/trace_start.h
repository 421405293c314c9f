/* Starts the interpreter from a sample's registers, on x86-64. */
#pragma once

#include "interpreter.h"
#include "registers.h"

__noinline int trace_start(struct emulator_state *state, const struct pt_regs *registers)
{
    if (!state || !registers)
        return 0;
    x86_start(state, registers->ip, registers->flags, settings.trace_length);
    __u64 slot = 0;
#define SET_NEXT(name) x86_write(state, 8 * slot++, value_from_bits(registers->name))
    SET_NEXT(ax), SET_NEXT(cx), SET_NEXT(dx), SET_NEXT(bx), SET_NEXT(sp), SET_NEXT(bp), SET_NEXT(si), SET_NEXT(di);
    SET_NEXT(r8), SET_NEXT(r9), SET_NEXT(r10), SET_NEXT(r11), SET_NEXT(r12), SET_NEXT(r13), SET_NEXT(r14),
        SET_NEXT(r15);
    x86_write(state, X86_FS, value_from_bits(bpf_get_current_task_btf()->thread.fsbase));
    return 0;
}
