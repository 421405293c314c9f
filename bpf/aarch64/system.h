/* AArch64 system instructions: exceptions, hints, barriers and system registers. */
#pragma once

#include "emulator_state.h"

#define A64_ZERO_BLOCK_LIMIT 512

/* Bits 19 to 5 of mrs and msr. */
enum a64_system_register {
    A64_DCZID = 0x5807,
    A64_RANDOM = 0x5920,
    A64_RESEEDED_RANDOM = 0x5921,
    A64_NZCV = 0x5a10,
    A64_FPCR = 0x5a20,
    A64_FPSR = 0x5a21,
    A64_TPIDR = 0x5e82,
};

/* A hint is a nop on processors that lack it, but some hints write a register on processors that implement them. */
INLINE int a64_execute_hint(struct emulator_state *state, __u64 hint)
{
    enum {
        XPACLRI = 7,
        PACIA1716 = 8,
        ESB = 16,
        PACIAZ = 24,
        BTI = 32,
        CHKFEAT = 40
    };
    if (hint < XPACLRI || (hint >= ESB && hint < PACIAZ) || (hint >= BTI && hint < CHKFEAT))
        return STEP_CONTINUE;
    if (hint >= BTI)
        return hint == CHKFEAT ? a64_write(state, 16, VALUE_UNKNOWN) : TRACE_END_INSTRUCTION;
    bool uses_x17 = hint >= PACIA1716 && hint < ESB;
    if (uses_x17 && hint % 2)
        return TRACE_END_INSTRUCTION;
    __u64 number = uses_x17 ? 17 : A64_LINK;
    struct value pointer = a64_read(state, number);
    return a64_write(state, number, hint & 4 ? a64_strip_pac(state, pointer) : a64_add_pac(state, pointer));
}

/* A thread writes TPIDR_EL0 directly, and the kernel saves it only at a context switch. Until then the saved value is
 * zero or predates exec, so it counts as known only if it points into writable memory. */
INLINE int a64_read_thread_pointer(struct emulator_state *state, __u64 number)
{
    const struct memory_region *region = memory_find_region(&state->memory, state->thread_pointer);
    if (!region)
        return STEP_NEEDS_REGION;
    return a64_write(state, number, value_from_inputs(state->thread_pointer, ~region->access & ACCESS_WRITE));
}

INLINE int a64_read_system_register(struct emulator_state *state, __u64 name, __u64 number)
{
    if (name == A64_TPIDR)
        return a64_read_thread_pointer(state, number);
    if (name == A64_DCZID)
        return a64_write(state, number, value_from_bits(state->zero_block_id));
    if (name == A64_NZCV)
        return a64_write(
            state, number,
            (struct value){(__u64)state->flags << A64_FLAGS_SHIFT, (__u64)state->unknown_flags << A64_FLAGS_SHIFT});
    if (name == A64_RANDOM || name == A64_RESEEDED_RANDOM)
        a64_clobber_flags(state);
    return a64_write(state, number, VALUE_UNKNOWN);
}

INLINE int a64_write_system_register(struct emulator_state *state, __u64 name, struct value value)
{
    if (name == A64_NZCV)
        return a64_set_flags(state, value.bits >> A64_FLAGS_SHIFT, value.unknown >> A64_FLAGS_SHIFT);
    if (name == A64_TPIDR)
        state->thread_pointer = value.unknown ? 0 : value.bits;
    return name == A64_TPIDR || name == A64_FPCR || name == A64_FPSR ? STEP_CONTINUE : TRACE_END_INSTRUCTION;
}

/* dc zva clears the aligned block that holds an address. */
NOINLINE int a64_zero_block(struct emulator_state *state, __u64 number)
{
    REQUIRE_POINTER(state);
    struct value address = a64_untag(a64_read(state, number));
    __u64 size = 4ull << state->zero_block_id % 32;
    if (address.unknown || size < 8 || size > A64_ZERO_BLOCK_LIMIT)
        return TRACE_END_STORE;
    state->trace.steps_left -= size / 16;
    int status = STEP_CONTINUE;
    OPAQUE(size);
    for (__u64 index = 0; index < A64_ZERO_BLOCK_LIMIT && index < size && status == STEP_CONTINUE; index += 8)
        status = memory_store_slow(&state->memory, (address.bits & -size) + index, 8, 0, 0);
    return status;
}

NOINLINE int a64_execute_system(struct emulator_state *state, __u64 word)
{
    REQUIRE_POINTER(state);
    if (a64_matches(word, 0xfffff01f, 0xd503201f))
        return a64_execute_hint(state, a64_get_field(word, 11, 5));
    if (a64_matches(word, 0xfff00000, 0xd5300000))
        return a64_read_system_register(state, a64_get_field(word, 19, 5), a64_get_rd(word));
    if (a64_matches(word, 0xfff00000, 0xd5100000))
        return a64_write_system_register(state, a64_get_field(word, 19, 5), a64_read(state, a64_get_rd(word)));
    if (a64_matches(word, 0xffffffe0, 0xd50b7420))
        return a64_zero_block(state, a64_get_rd(word));
    /* dsb and dmb; clrex and isb; sb. */
    if (a64_matches(word, 0xfffff0df, 0xd503309f) || a64_matches(word, 0xfffff07f, 0xd503305f) || word == 0xd50330ff)
        return STEP_CONTINUE;
    if (a64_matches(word, 0xffe0001f, 0xd4000001))
        return TRACE_END_SYSTEM_CALL;
    return a64_matches(word, 0xff000000, 0xd4000000) ? TRACE_END_FAULT : TRACE_END_INSTRUCTION;
}
