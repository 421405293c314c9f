/* Access to a sample's registers and address space on AArch64. */
#pragma once

#include "../state.h"
#include "stack_effect_aarch64.h"

/* The bytes that a call pushes. */
#define CALL_PUSH_SIZE 0

#define PSTATE_MODE 0xf /* 0 in user mode, both 64-bit and 32-bit. */
#define PSTATE_32_BIT 0x10

#define FRAME_POINTER_NUMBER 29
#define LINK_REGISTER_NUMBER 30

INLINE bool registers_in_user_mode(const struct bpf_perf_event_data *context)
{
    __u64 state = context->regs.pstate;
    barrier_var(state); /* The verifier allows only full-width reads of the context's registers. */
    return !(state & PSTATE_MODE);
}

/* 32-bit code is neither unwound nor traced. */
INLINE bool registers_are_native(const struct pt_regs *registers)
{
    return !(registers->pstate & PSTATE_32_BIT);
}

/* Returns the pointer bits that may hold a PAC or tag in the current 64-bit process: all bits above the virtual address
 * size, which is 36 to 52 bits. */
INLINE __u64 address_get_pac_mask(void)
{
    return -bpf_get_current_task_btf()->mm->task_size;
}

INLINE void registers_start_unwinding(const struct pt_regs *registers, struct unwind_state *state)
{
    state->registers[UNWIND_STACK_POINTER] = registers->sp;
    state->registers[UNWIND_FRAME_POINTER] = registers->regs[FRAME_POINTER_NUMBER];
    state->registers[UNWIND_AUXILIARY] = registers->regs[LINK_REGISTER_NUMBER];
#pragma unroll
    for (int number = 0; number < FRAME_POINTER_NUMBER; number++)
        state->registers[UNWIND_DWARF_REGISTER_0 + number] = registers->regs[number];
    state->known = UNWIND_INITIALLY_KNOWN;
    state->saved = 0;
    state->address = registers->ip;
    state->pac_mask = address_get_pac_mask();
}

/* The processor ignores the top byte, where allocators store tags, but bpf_probe_read_user() does not. */
INLINE __u64 address_untag(__u64 address)
{
    return address << 8 >> 8;
}

/* Returns the ASID and its generation. The pair is unique, since an ASID is reused only in a later generation. */
INLINE __u64 address_space_get_id(struct mm_struct *memory)
{
    return memory->context.id.counter;
}

/* Returns whether `word`, the 8 bytes before an address, can end in a call. */
INLINE bool code_ends_in_call(__u64 word)
{
    return aarch64_effect_ends_in_call(word);
}

/* Decodes scan->code into scan->effect. */
__noinline int code_decode_effect(struct frame_scan *scan)
{
    if (scan)
        aarch64_effect_decode(scan->code, &scan->effect);
    return 0;
}
