/* Looks up and applies one unwind rule. Rules are compiled from DWARF call frame information (CFI), and recover the
 * canonical frame address (CFA: the caller's stack pointer), the return address and two callee-saved registers.
 * Compiles for BPF and for the host. The including file defines unwind_read(). */
#pragma once

#include "portable.h"
#include "sampler_types.h"
#include "unwind_table.h"

/* Without CFI, a CFA that is further than this above the stack pointer is rejected. */
#define MAX_INFERRED_FRAME_SIZE (8 << 20)

/* The offset of sched.sp in Go's runtime.g. */
#define GOROUTINE_STACK_POINTER 56

#define UNWIND_INITIALLY_KNOWN (~0ULL << UNWIND_STACK_POINTER)

struct unwind_state {
    __u64 known;    /* Bitmask of the registers that are recoverable. */
    __u64 saved;    /* Bitmask of those that hold their save address. Values are loaded lazily. */
    __u64 address;  /* In a caller, the return address minus one. */
    __u64 pac_mask; /* The bits of a return address that hold the pointer authentication code. */
    __u64 return_address;
    __u64 callee_kind; /* The enum unwind_kind of the rule that led here; UNWIND_SIGNAL in the sampled frame. */
    __u64 registers[UNWIND_REGISTERS];
};

/* Reads the word at `address` of the sampled process. Returns false on failure. */
static bool unwind_read(__u64 address, __u64 *word);

/* `memory` has `mask` + 1 words, plus padding for one rule, so a corrupt table causes no out-of-bounds read. */
INLINE const __u32 *unwind_get_word(const __u32 *memory, __u64 mask, __u64 position)
{
    __asm__ volatile("" : "+r"(position)); /* Keeps the mask where the verifier sees it. */
    return memory + (position & mask);
}

INLINE const struct unwind_rule *unwind_find_rule(const __u32 *memory, __u64 mask, __u32 table, __u32 offset)
{
    const struct unwind_header *header = (const void *)unwind_get_word(memory, mask, table);
    __u32 page = (offset >> UNWIND_PAGE_SHIFT) - header->first_page;
    __u64 rows = table + header->rows, row = 0;
    if (page < header->page_count) {
        const __u32 *starts = unwind_get_word(memory, mask, table + sizeof(*header) / sizeof(__u32) + page);
        /* Starts from the last row before the page, which applies until the page's first. */
        row = starts[0] - 1;
        __u64 count = starts[1] - row;
        for (int step = 0; step <= UNWIND_PAGE_SHIFT && count > 1; step++) {
            __u64 half = count / 2;
            __s64 start = *unwind_get_word(memory, mask, rows + row + half) & UNWIND_PAGE_MASK;
            row += half & ~(((__s64)(offset & UNWIND_PAGE_MASK) - start) >> 63);
            count -= half;
        }
    }
    __u64 rule = *unwind_get_word(memory, mask, rows + row) >> UNWIND_PAGE_SHIFT;
    return (const void *)unwind_get_word(memory, mask,
                                         table + header->rules + rule * (sizeof(struct unwind_rule) / sizeof(__u32)));
}

/* Sets `sum` to the base register of `value` plus its offset. */
static __attribute__((noinline)) enum stack_end unwind_add_offset(const struct unwind_state *state,
                                                                  const struct unwind_value *value, __u64 *sum)
{
    __u32 base = value->base % UNWIND_REGISTERS;
    if (!(state->known >> base & 1))
        return STACK_END_NO_RULE;
    *sum = state->registers[base];
    if ((state->saved >> base & 1) && !unwind_read(*sum, sum))
        return STACK_END_UNREADABLE;
    *sum += value->offset;
    return STACK_END_NONE;
}

INLINE enum stack_end unwind_evaluate(const struct unwind_state *state, const struct unwind_value *value, __u64 *result)
{
    enum stack_end end = unwind_add_offset(state, value, result);
    if (end || !value->load)
        return end;
    if (!unwind_read(*result, result))
        return STACK_END_UNREADABLE;
    *result += value->addend;
    return STACK_END_NONE;
}

/* The caller's registers, kept separately while the rule still reads the callee's. */
struct unwind_preserved {
    __u64 frame_pointer, third;
    __u32 known, saved;
};

INLINE void unwind_preserve(const struct unwind_state *state, const struct unwind_value *value, __u32 number,
                            __u64 *result, struct unwind_preserved *caller)
{
    if (value->base == number && !value->offset && !value->load) {
        *result = state->registers[number];
        caller->known |= state->known & 1U << number;
        caller->saved |= state->saved & 1U << number;
    } else if (!unwind_add_offset(state, value, result)) {
        caller->known |= 1U << number;
        caller->saved |= (value->load & 1U) << number;
    }
}

/* Continues on the stack of the goroutine that `rule` names. Go keeps the current one in a fixed register. */
INLINE enum stack_end unwind_enter_goroutine(struct unwind_state *state, struct unwind_rule *rule)
{
    __u64 address = 0;
    state->known |= 1ULL << rule->auxiliary.base % UNWIND_REGISTERS;
    if (unwind_evaluate(state, &rule->auxiliary, &address) || !unwind_read(address, &address) ||
        !unwind_read(address + GOROUTINE_STACK_POINTER, &state->registers[UNWIND_STACK_POINTER]))
        return STACK_END_NO_RULE;
    rule->kind = UNWIND_INFERRED;
    rule->auxiliary.base = UNWIND_UNDEFINED;
    return STACK_END_NONE;
}

/* Sets state->return_address and the CFA register by `rule`, and stays in the frame. */
INLINE enum stack_end unwind_read_return_address(struct unwind_state *state, const struct unwind_rule *rule)
{
    __u64 *cfa = &state->registers[UNWIND_CFA];
    enum stack_end end = unwind_evaluate(state, &rule->cfa, cfa);
    if (end)
        return end;
    if (rule->kind >= UNWIND_INFERRED) {
        __u64 min_cfa = state->registers[UNWIND_STACK_POINTER];
        if (rule->kind == UNWIND_BY_FRAME_POINTER)
            min_cfa += rule->cfa.offset;
        if (*cfa % sizeof(__u64) || *cfa - min_cfa > MAX_INFERRED_FRAME_SIZE)
            return STACK_END_NO_RULE;
    }
    state->known |= 1U << UNWIND_CFA;
    end = unwind_evaluate(state, &rule->return_address, &state->return_address);
    state->return_address &= ~state->pac_mask;
    return end;
}

/* Moves `state` to the caller, after unwind_read_return_address(). */
INLINE enum stack_end unwind_enter_caller(struct unwind_state *state, const struct unwind_rule *rule)
{
    __u64 cfa = state->registers[UNWIND_CFA], return_address = state->return_address;
    /* Thread libraries terminate a stack with a zero return address. Without CFI, a zero may be arbitrary data. */
    if (!return_address)
        return rule->kind >= UNWIND_INFERRED ? STACK_END_NO_RULE : STACK_END_COMPLETE;
    __u64 address = return_address - (rule->kind != UNWIND_SIGNAL);
    if (cfa == state->registers[UNWIND_STACK_POINTER] && address == state->address)
        return STACK_END_BAD_ADDRESS;

    struct unwind_preserved caller = {.known = 1U << UNWIND_STACK_POINTER};
    unwind_preserve(state, &rule->frame_pointer, UNWIND_FRAME_POINTER, &caller.frame_pointer, &caller);
    unwind_preserve(state, &rule->auxiliary, UNWIND_AUXILIARY, &caller.third, &caller);
    state->registers[UNWIND_STACK_POINTER] = cfa;
    state->registers[UNWIND_FRAME_POINTER] = caller.frame_pointer;
    state->registers[UNWIND_AUXILIARY] = caller.third;
    state->known = caller.known;
    state->saved = caller.saved;
    state->address = address;
    state->callee_kind = rule->kind;
    return STACK_END_NONE;
}
