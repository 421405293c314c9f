/* Access to a sample's registers and address space on x86-64. */
#pragma once

#include "../state.h"
#include "stack_effect_x86_64.h"

/* The bytes that a call pushes. */
#define CALL_PUSH_SIZE 8

#define USER_CODE_SEGMENT_64 0x33

INLINE bool registers_in_user_mode(const struct bpf_perf_event_data *context)
{
    __u64 segment = context->regs.cs;
    barrier_var(segment); /* The verifier allows only full-width reads of the context's registers. */
    return segment & 3;
}

/* 32-bit code is neither unwound nor traced. */
INLINE bool registers_are_native(const struct pt_regs *registers)
{
    return (__u16)registers->cs == USER_CODE_SEGMENT_64;
}

INLINE void registers_start_unwinding(const struct pt_regs *registers, struct unwind_state *state)
{
    state->registers[UNWIND_STACK_POINTER] = registers->sp;
    state->registers[UNWIND_FRAME_POINTER] = registers->bp;
    state->registers[UNWIND_AUXILIARY] = registers->bx;
    __u64 *dwarf_registers = state->registers + UNWIND_DWARF_REGISTER_0;
    dwarf_registers[0] = registers->ax;
    dwarf_registers[1] = registers->dx;
    dwarf_registers[2] = registers->cx;
    dwarf_registers[4] = registers->si;
    dwarf_registers[5] = registers->di;
    dwarf_registers[8] = registers->r8;
    dwarf_registers[9] = registers->r9;
    dwarf_registers[10] = registers->r10;
    dwarf_registers[11] = registers->r11;
    dwarf_registers[12] = registers->r12;
    dwarf_registers[13] = registers->r13;
    dwarf_registers[14] = registers->r14;
    dwarf_registers[15] = registers->r15;
    state->known = UNWIND_INITIALLY_KNOWN;
    state->saved = 0;
    state->address = registers->ip;
}

INLINE __u64 address_untag(__u64 address)
{
    return address;
}

/* Returns an ID that is never reused for another address space. */
INLINE __u64 address_space_get_id(struct mm_struct *memory)
{
    return memory->context.ctx_id;
}

/* Returns whether `word`, the 8 bytes before an address, can end in a call. */
INLINE bool code_ends_in_call(__u64 word)
{
    return x86_effect_ends_in_call(word);
}

/* Each stage of the decoder is a global function, so that the verifier adds their paths and does not multiply them. */

__noinline int code_take_prefixes(struct x86_effect_decoder *decoder)
{
    if (decoder)
        x86_effect_take_prefixes(decoder);
    return 0;
}

__noinline int code_take_opcode(struct x86_effect_decoder *decoder)
{
    if (decoder)
        x86_effect_take_opcode(decoder);
    return 0;
}

__noinline int code_take_modrm(struct x86_effect_decoder *decoder)
{
    if (decoder)
        x86_effect_take_modrm(decoder);
    return 0;
}

__noinline int code_take_immediate(struct x86_effect_decoder *decoder)
{
    if (decoder)
        x86_effect_take_immediate(decoder);
    return 0;
}

__noinline int code_classify(const struct x86_effect_decoder *decoder, struct stack_effect *effect)
{
    if (decoder && effect)
        x86_effect_classify(decoder, effect);
    return 0;
}

/* Decodes scan->code into scan->effect. */
INLINE void code_decode_effect(struct frame_scan *scan)
{
    struct x86_effect_decoder decoder = {.code = scan->code};
    code_take_prefixes(&decoder);
    code_take_opcode(&decoder);
    code_take_modrm(&decoder);
    code_take_immediate(&decoder);
    code_classify(&decoder, &scan->effect);
}
