/* Derives the unwind rule of JIT code from its instructions. The frame pointer alone would skip a caller in a prologue,
 * in an epilogue and in a function without a frame. The scan therefore follows the code to the next prologue or return,
 * and sums the changes of the stack pointer on the way. */
#pragma once

#include "mappings.h"

/* Instructions to scan in an interrupted frame, in a caller, and in the caller of a frame with a frame pointer. */
#define SCAN_LIMIT_INTERRUPTED 192
#define SCAN_LIMIT_CALLER 64
#define SCAN_LIMIT_CHAINED 8

/* The saved frame pointer and the return address. */
#define FRAME_RECORD_SIZE 16

enum scan_result {
    SCAN_CONTINUE,
    SCAN_FRAME_POINTER, /* The code has a frame pointer, or nothing shows that it has none. */
    SCAN_UNREADABLE,    /* As during the page fault on its first instruction. */
    SCAN_PROLOGUE,
    SCAN_RETURN,
    SCAN_TAIL_CALL, /* Or an endless loop. Either may also be in a function that has a frame. */
};

/* Sets scan->code to the bytes at scan->address. Returns false if they cannot be read. */
INLINE bool scan_fetch_code(struct frame_scan *scan)
{
    __u64 start = scan->address & -(__u64)SCAN_WINDOW_SIZE;
    if (start != scan->window_address) {
        if (bpf_probe_read_user(scan->window, SCAN_WINDOW_SIZE, (const void *)start))
            return false;
        if (start + SCAN_WINDOW_SIZE < scan->mapping_end)
            bpf_probe_read_user(scan->window + SCAN_WINDOW_SIZE, sizeof(scan->code),
                                (const void *)start + SCAN_WINDOW_SIZE);
        scan->window_address = start;
    }
    const __u8 *code = scan->window + mask_index(scan->address, SCAN_WINDOW_SIZE);
    scan->code = (struct code_bytes){word_load(code), word_load(code + sizeof(__u64))};
    return true;
}

/* A backward jump closes a loop, so the scan continues at an exit of the loop if it has passed one. */
INLINE enum scan_result scan_follow_jump(struct frame_scan *scan, __u64 target)
{
    if (target < scan->address && scan->loop_exit >= scan->address) {
        target = scan->loop_exit;
        scan->stack_offset = scan->loop_exit_offset;
    } else if (target < scan->address) {
        if (target == scan->loop_start)
            return SCAN_TAIL_CALL;
        scan->loop_start = target;
    }
    scan->address = target;
    return target < scan->mapping_start || target >= scan->mapping_end ? SCAN_TAIL_CALL : SCAN_CONTINUE;
}

/* Applies one instruction. Returns an enum scan_result. */
__noinline int scan_step(struct frame_scan *scan)
{
    if (!scan || scan->address >= scan->mapping_end || !scan_fetch_code(scan))
        return SCAN_FRAME_POINTER;
    code_decode_effect(scan);
    const struct stack_effect *effect = &scan->effect;
    __u64 target = scan->address + effect->target;
    __s32 slot = scan->stack_offset + effect->slot;
    scan->address += effect->length;
    scan->stack_offset += effect->amount;
    switch (effect->kind) {
    case EFFECT_NONE:
    case EFFECT_NOP:
        return SCAN_CONTINUE;
    case EFFECT_SAVE_FRAME_POINTER:
        if (!scan->has_save && !scan->has_restore) {
            scan->has_save = true;
            scan->slot = slot;
        }
        return SCAN_CONTINUE;
    case EFFECT_RESTORE_FRAME_POINTER:
        scan->has_restore = !scan->has_save || slot != scan->slot;
        scan->has_save = false;
        scan->slot = slot;
        return SCAN_CONTINUE;
    case EFFECT_SET_FRAME_POINTER:
        /* After a call that does not return, this is the prologue of another function. */
        if (scan->has_call)
            return SCAN_FRAME_POINTER;
        scan->has_prologue = true;
        scan->record_slot = scan->has_save || scan->has_restore ? scan->slot : slot;
        /* On AArch64 the frame record may lie anywhere in the frame, so only the return tells the frame's size. */
        return CALL_PUSH_SIZE ? SCAN_PROLOGUE : SCAN_CONTINUE;
    case EFFECT_CALL:
        scan->has_call = true;
        return SCAN_CONTINUE;
    case EFFECT_CONDITIONAL_JUMP:
        if (target > scan->loop_exit && target < scan->mapping_end) {
            scan->loop_exit = target;
            scan->loop_exit_offset = scan->stack_offset;
        }
        return SCAN_CONTINUE;
    case EFFECT_JUMP:
        return scan_follow_jump(scan, target);
    case EFFECT_INDIRECT_JUMP:
        return SCAN_TAIL_CALL;
    case EFFECT_RETURN:
        return SCAN_RETURN;
    default:
        return SCAN_FRAME_POINTER;
    }
}

static long scan_callback(__u32 index, struct frame_scan **scan)
{
    (void)index;
    __u32 result = scan_step(*scan);
    (*scan)->result = result;
    return mask_loop_result(result != SCAN_CONTINUE);
}

/* Sets sample->rule for the `result` of a scan, and returns the result that applies. */
__noinline int scan_set_rule(struct sample *sample, int result)
{
    if (!sample)
        return SCAN_FRAME_POINTER;
    const struct frame_scan *scan = &sample->scan;
    __s32 cfa = scan->stack_offset + CALL_PUSH_SIZE;
    if (result == SCAN_PROLOGUE)
        cfa = scan->record_slot + FRAME_RECORD_SIZE > 0 ? scan->record_slot + FRAME_RECORD_SIZE : 0;
    __s32 frame_pointer_slot = scan->has_restore ? cfa - scan->slot : 0, return_address_slot = CALL_PUSH_SIZE;
    if (!CALL_PUSH_SIZE && frame_pointer_slot)
        return_address_slot = frame_pointer_slot - sizeof(__u64);
    /* A runtime may extend a frame for the arguments of a call, so a step by the frame pointer gives only a lower bound
     * of the stack pointer. */
    bool is_chained = scan->has_restore && sample->unwinder.callee_kind == UNWIND_BY_FRAME_POINTER;
    if (result == SCAN_FRAME_POINTER || (is_chained && frame_pointer_slot == FRAME_RECORD_SIZE)) {
        sample->rule = unwind_make_rule(UNWIND_BY_FRAME_POINTER, UNWIND_FRAME_POINTER, FRAME_RECORD_SIZE, sizeof(__u64),
                                        FRAME_RECORD_SIZE);
        return SCAN_FRAME_POINTER;
    }
    sample->rule =
        unwind_make_rule(UNWIND_INFERRED, UNWIND_STACK_POINTER, cfa, return_address_slot, frame_pointer_slot);
    return result;
}

/* Scans the code of the unwinder's current frame. Returns an enum scan_result. */
__noinline int scan_frame(struct sample *sample)
{
    const struct mapping *mapping = sample ? mapping_find(sample, sample->unwinder.address) : NULL;
    if (!mapping || mapping->is_restricted)
        return SCAN_UNREADABLE;
    struct frame_scan *scan = &sample->scan;
    __u64 callee_kind = sample->unwinder.callee_kind;
    scan->has_call = callee_kind != UNWIND_SIGNAL;
    scan->address = sample->unwinder.address + scan->has_call;
    scan->mapping_start = mapping->start;
    scan->mapping_end = mapping->end;
    scan->loop_start = scan->loop_exit = scan->window_address = 0;
    scan->stack_offset = scan->has_save = scan->has_restore = scan->has_prologue = 0;
    if (scan->address >= scan->mapping_end || !scan_fetch_code(scan))
        return SCAN_UNREADABLE;
    __u32 limit = callee_kind == UNWIND_SIGNAL             ? SCAN_LIMIT_INTERRUPTED
                  : callee_kind == UNWIND_BY_FRAME_POINTER ? SCAN_LIMIT_CHAINED
                                                           : SCAN_LIMIT_CALLER;
    bpf_loop(limit, scan_callback, &scan, 0);
    if (sample->scan.has_prologue && sample->scan.result != SCAN_RETURN)
        return SCAN_PROLOGUE;
    return sample->scan.result ?: SCAN_FRAME_POINTER;
}
