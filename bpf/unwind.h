/* Stack unwinder: collects the callers of the sampled frame, using the tables that user space compiles from CFI. */
#pragma once

#include "frame_scan.h"
#include "locate.h"
#include "registers.h"

/* When NMI handlers run long, the kernel permanently lowers the host's perf_event_max_sample_rate. */
#define NMI_UNWIND_NANOSECONDS 200000
#define FRAMES_BETWEEN_CLOCK_READS 32

/* A single value holds all unwind tables. User space sets its size. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} tables SEC(".maps");

/* A stack may lie in any mapping, and a wrong frame pointer may point anywhere. */
INLINE bool unwind_read(__u64 address, __u64 *word)
{
    struct sample *sample = bpf_map_lookup_elem(&samples, &(__u32){0});
    if (!sample)
        return false;
    address = address_untag(address);
    if (address < sample->stack_start || address >= sample->stack_end) {
        const struct mapping *mapping = mapping_find(sample, address);
        if (!mapping || mapping->is_restricted)
            return false;
        sample->stack_start = mapping->start;
        sample->stack_end = mapping->end;
    }
    return sample->stack_end - address >= sizeof(*word) &&
           bpf_probe_read_user(word, sizeof(*word), (const void *)address) == 0;
}

INLINE bool unwind_is_jit_code(const struct sample *sample)
{
    return sample->located_table == UNWIND_TABLE_JIT || sample->located_table == UNWIND_TABLE_NOT_ELF;
}

/* Sets sample->rule for the file `offset` in sample->located_table. Returns STACK_END_NONE, or the reason why there is
 * no rule. */
__noinline int unwind_look_up_rule(struct sample *sample, __u32 offset)
{
    const __u32 *memory = bpf_map_lookup_elem(&tables, &(__u32){0});
    if (!sample || !memory)
        return STACK_END_NO_RULE;
    __u32 table = sample->located_table;
    if (table < UNWIND_TABLE_FIRST_POSITION)
        return table == UNWIND_TABLE_NO_SPACE ? STACK_END_TABLE_NO_SPACE : STACK_END_TABLE_NOT_LOADED;
    sample->rule = *unwind_find_rule(memory, settings.table_words - 1, table, offset);
    if (sample->rule.kind == UNWIND_ROOT)
        return STACK_END_COMPLETE;
    return sample->rule.kind == UNWIND_MISSING ? STACK_END_NO_RULE : STACK_END_NONE;
}

/* The steps of unwind_step.h for sample->rule. */

__noinline int unwind_switch_stack(struct sample *sample)
{
    return sample ? unwind_enter_goroutine(&sample->unwinder, &sample->rule) : STACK_END_NO_RULE;
}

__noinline int unwind_evaluate_rule(struct sample *sample)
{
    return sample ? unwind_read_return_address(&sample->unwinder, &sample->rule) : STACK_END_NO_RULE;
}

__noinline int unwind_apply_rule(struct sample *sample)
{
    return sample ? unwind_enter_caller(&sample->unwinder, &sample->rule) : STACK_END_NO_RULE;
}

enum return_address_kind {
    RETURN_ADDRESS_INVALID,
    RETURN_ADDRESS_IN_CODE,
    RETURN_ADDRESS_AFTER_CALL, /* Or after code that cannot be read, as a forked process has not yet mapped it. */
};

/* Returns the enum return_address_kind of the unwinder's return address. */
__noinline int unwind_classify_return_address(struct sample *sample)
{
    __u64 address = sample ? sample->unwinder.return_address : 0, word = 0;
    const struct mapping *mapping = address ? mapping_find(sample, address - 1) : NULL;
    if (!mapping || !(mapping->flags & VM_EXEC))
        return RETURN_ADDRESS_INVALID;
    __u64 start = address - mapping->start < sizeof(word) ? mapping->start : address - sizeof(word);
    if (mapping->is_restricted || bpf_probe_read_user(&word, sizeof(word), (const void *)start))
        return RETURN_ADDRESS_AFTER_CALL;
    word <<= count_unused_bits(address - start);
    return code_ends_in_call(word) ? RETURN_ADDRESS_AFTER_CALL : RETURN_ADDRESS_IN_CODE;
}

/* PHP's JIT code lies in shared memory and has no frames: the interpreter loop of the executable jumps to it. Sets
 * sample->rule to that of the loop and returns 1 if the current frame can be such code. */
__noinline int unwind_look_up_interpreter_rule(struct sample *sample)
{
    const __u32 *memory = bpf_map_lookup_elem(&tables, &(__u32){0});
    const struct mapping *mapping = sample ? mapping_find(sample, sample->unwinder.address) : NULL;
    if (!memory || !mapping || !(mapping->flags & VM_MAYSHARE) ||
        !locate_address(sample, bpf_get_current_task_btf()->mm->start_code) ||
        sample->located_table < UNWIND_TABLE_FIRST_POSITION)
        return 0;
    const struct unwind_header *header =
        (const void *)unwind_get_word(memory, settings.table_words - 1, sample->located_table);
    if (!header->interpreter_offset || unwind_look_up_rule(sample, header->interpreter_offset))
        return 0;
    sample->rule.kind = UNWIND_INFERRED;
    return 1;
}

INLINE enum return_address_kind unwind_try_rule(struct sample *sample)
{
    return unwind_evaluate_rule(sample) ? RETURN_ADDRESS_INVALID : unwind_classify_return_address(sample);
}

/* Sets and evaluates sample->rule for JIT code. */
INLINE enum return_address_kind unwind_try_jit_rules(struct sample *sample)
{
    if (unwind_look_up_interpreter_rule(sample) && unwind_try_rule(sample) == RETURN_ADDRESS_AFTER_CALL)
        return RETURN_ADDRESS_AFTER_CALL;
    enum scan_result result = scan_frame(sample);
    if (result == SCAN_UNREADABLE)
        return RETURN_ADDRESS_INVALID;
    result = scan_set_rule(sample, result);
    enum return_address_kind kind = unwind_try_rule(sample);
    /* A scan can pass a call that does not return, and a jump may stay in its function. */
    if ((result == SCAN_RETURN && kind == RETURN_ADDRESS_INVALID) ||
        (result == SCAN_TAIL_CALL && kind != RETURN_ADDRESS_AFTER_CALL)) {
        scan_set_rule(sample, SCAN_FRAME_POINTER);
        return unwind_try_rule(sample);
    }
    return kind;
}

/* Returns whether the frame that was just located can be a caller although no call precedes its address. The kernel
 * pushes such an address for a signal. So does an interpreter that is JIT code, whose frame pointer must be valid. */
INLINE bool unwind_allows_missing_call(struct sample *sample)
{
    if (unwind_is_jit_code(sample)) {
        scan_set_rule(sample, SCAN_FRAME_POINTER);
        return unwind_try_rule(sample) != RETURN_ADDRESS_INVALID;
    }
    int end = unwind_look_up_rule(sample, FRAME_OFFSET(sample->frame));
    return end == STACK_END_COMPLETE || (!end && sample->rule.kind == UNWIND_SIGNAL);
}

INLINE bool unwind_has_timed_out(struct sample *sample)
{
    if (sample->depth % FRAMES_BETWEEN_CLOCK_READS || !(settings.nmi_events >> sample->event & 1))
        return false;
    __u64 now = bpf_ktime_get_ns();
    if (sample->depth == FRAMES_BETWEEN_CLOCK_READS)
        sample->deadline = now + NMI_UNWIND_NANOSECONDS;
    return now > sample->deadline;
}

/* Appends one caller to sample->frames. Returns STACK_END_NONE, or the reason why unwinding stops. */
__noinline int unwind_caller(struct sample *sample)
{
    if (!sample || unwind_has_timed_out(sample))
        return STACK_END_TIME;
    int end = STACK_END_NONE;
    enum return_address_kind kind = RETURN_ADDRESS_AFTER_CALL;
    if (unwind_is_jit_code(sample)) {
        kind = unwind_try_jit_rules(sample);
    } else {
        end = unwind_look_up_rule(sample, FRAME_OFFSET(sample->frame));
        if (!end && sample->rule.kind == UNWIND_GOROUTINE)
            end = unwind_switch_stack(sample);
        if (end)
            return end;
        if (sample->rule.kind >= UNWIND_INFERRED)
            kind = unwind_try_rule(sample);
        else
            end = unwind_evaluate_rule(sample);
    }
    if (!end)
        end = kind == RETURN_ADDRESS_INVALID ? STACK_END_NO_RULE : unwind_apply_rule(sample);
    if (end)
        return end;
    sample->frame = locate_address(sample, sample->unwinder.address);
    if (!sample->frame)
        return STACK_END_BAD_ADDRESS;
    if (kind == RETURN_ADDRESS_IN_CODE && !unwind_allows_missing_call(sample))
        return STACK_END_NO_RULE;
    sample->frames[mask_index(sample->depth++, DEPTH_LIMIT)] = sample->frame;
    return STACK_END_NONE;
}

static long unwind_callback(__u32 index, struct sample **sample)
{
    (void)index;
    __u32 end = unwind_caller(*sample);
    (*sample)->end = end;
    return mask_loop_result(end != STACK_END_NONE);
}

/* Requires that sample->frames[0] is the leaf frame, located at `leaf_address`. */
INLINE void unwind_stack(struct sample *sample, __u64 leaf_address)
{
    sample->end = STACK_END_NONE;
    if (use_find_vma || !registers_are_native(&sample->registers)) {
        sample->end = STACK_END_LEAF_ONLY;
        return;
    }
    if (settings.depth > 1) {
        /* A precise event reports an earlier instruction than the one that the registers belong to. */
        sample->frame =
            leaf_address == sample->registers.ip ? sample->frames[0] : locate_address(sample, sample->registers.ip);
        sample->stack_end = 0;
        registers_start_unwinding(&sample->registers, &sample->unwinder);
        sample->unwinder.callee_kind = UNWIND_SIGNAL;
        struct sample *context = sample;
        if (sample->frame)
            bpf_loop((is_auxiliary_sample(sample) ? AUXILIARY_DEPTH : settings.depth) - 1, unwind_callback, &context,
                     0);
        else
            sample->end = STACK_END_BAD_ADDRESS;
    }
    if (sample->end == STACK_END_NONE)
        sample->end = STACK_END_DEPTH;
}
