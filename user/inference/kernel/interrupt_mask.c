#include "inference/kernel/interrupt_mask.h"

/* A pending interrupt reports the instruction after the one that enables it, or after x86's sti the one after that. */
#define DELIVERY_INSTRUCTION_COUNT 2

static enum interrupt_effect get_effect(const struct observed_counts *observed, const struct cfg *cfg, uint32_t index)
{
    return patched_text_get_interrupt_effect(observed->source.kernel, &cfg->instructions.items[index]);
}

/* Clears `is_masked` in `block` wherever interrupts may be enabled, and returns whether they may be at its end. A
 * sample proves that they were. */
static bool unmask_block(const struct observed_counts *observed, struct observed_function *function,
                         struct cfg_block block, bool is_enabled)
{
    for (uint32_t i = block.first; i < block.first + block.count; i++) {
        is_enabled |= function->instructions[i].samples > 0;
        function->instructions[i].is_masked &= !is_enabled;
        enum interrupt_effect effect = get_effect(observed, &function->cfg, i);
        if (effect != INTERRUPTS_UNCHANGED)
            is_enabled = effect == INTERRUPTS_ENABLED;
    }
    return is_enabled;
}

/* A forward data-flow analysis: an instruction is masked if interrupts are disabled on every path to it. */
static void find_masked_instructions(const struct observed_counts *observed, struct observed_function *function,
                                     bool is_entry_masked)
{
    const struct cfg *cfg = &function->cfg;
    for (uint32_t i = 0; i < cfg->instructions.count; i++)
        function->instructions[i].is_masked = true;
    AUTO_FREE bool *starts_enabled = xcalloc(cfg->blocks.count, sizeof(*starts_enabled));
    starts_enabled[cfg->edges.items[CFG_ENTRY_EDGE].to] = !is_entry_masked;
    AUTO_ARRAY(uint32_t, worklist);
    for (uint32_t block = CFG_OUTSIDE_BLOCK + 1; block < cfg->blocks.count; block++)
        ARRAY_PUSH(worklist, block);
    while (worklist.count) {
        uint32_t index = worklist.items[--worklist.count];
        struct cfg_block block = cfg->blocks.items[index];
        if (!unmask_block(observed, function, block, starts_enabled[index]))
            continue;
        for (uint32_t edge = block.first_edge; edge < block.first_edge + block.edge_count; edge++) {
            uint32_t successor = cfg->edges.items[edge].to;
            if (successor != CFG_OUTSIDE_BLOCK && !starts_enabled[successor]) {
                starts_enabled[successor] = true;
                ARRAY_PUSH(worklist, successor);
            }
        }
    }
}

static void discard_samples(struct observed_instruction *instruction)
{
    instruction->samples = instruction->unpaired_samples = 0;
    instruction->is_masked = true;
}

/* Discards the samples that measure the duration of a masked region or of a repeated string instruction. */
static void discard_duration_samples(const struct observed_counts *observed, struct observed_function *function)
{
    const struct cfg *cfg = &function->cfg;
    for (uint32_t i = 0, remaining = 0; i < cfg->instructions.count; i++) {
        const struct instruction *instruction = &cfg->instructions.items[i];
        if (remaining || patched_text_is_repeated(observed->source.kernel, instruction))
            discard_samples(&function->instructions[i]);
        remaining -= remaining > 0;
        if (!instruction_is_call(instruction) && get_effect(observed, cfg, i) == INTERRUPTS_ENABLED)
            remaining = DELIVERY_INSTRUCTION_COUNT;
    }
}

/* Adds the direct callees of the masked code of `caller`, and sets their `has_masked_caller`. */
static void add_masked_callees(struct observed_counts *observed, uint32_t caller)
{
    for (uint32_t i = 0; i < observed->functions.items[caller].cfg.instructions.count; i++) {
        if (!observed->functions.items[caller].instructions[i].is_masked)
            continue;
        uint32_t callee =
            observed_counts_add_function(observed, observed_counts_find_direct_callee(observed, caller, i));
        if (callee != OBSERVED_NONE)
            observed->functions.items[callee].has_masked_caller = true;
    }
}

void interrupt_mask_apply(struct observed_counts *observed)
{
    if (observed->event != EVENT_TIME && observed->source.file->header.e_machine == EM_X86_64)
        return;
    for (uint32_t depth = 0, first = 0; depth <= MASKED_CALLEE_DEPTH; depth++) {
        uint32_t end = observed->functions.count;
        for (uint32_t i = first; i < end; i++) {
            find_masked_instructions(observed, &observed->functions.items[i], depth > 0);
            if (depth < MASKED_CALLEE_DEPTH)
                add_masked_callees(observed, i);
        }
        first = end;
    }
    ARRAY_FOR_EACH (function, observed->functions) {
        if (function->has_masked_caller)
            find_masked_instructions(observed, function, true);
        discard_duration_samples(observed, function);
    }
}
