/* The state of frame_scan.h, which is a part of each CPU's sample. */
#pragma once

#include "stack_effect.h"

#define SCAN_WINDOW_SIZE 128

struct frame_scan {
    __u64 address;                    /* Of the next instruction. */
    __u64 mapping_start, mapping_end; /* No code outside them is read. */
    __u64 loop_start;                 /* The target of the last backward jump. */
    __u64 loop_exit;                  /* The furthest target of a conditional jump so far. */
    __u64 window_address;
    /* Offsets from the frame's current stack pointer: the stack pointer at `address` and at `loop_exit`, and where the
     * frame pointer is stored or loaded. */
    __s32 stack_offset, loop_exit_offset, slot;
    __s32 record_slot; /* With `has_prologue`, the offset that the frame pointer will point to. */
    __u8 result;       /* enum scan_result */
    __u8 has_call, has_prologue;
    __u8 has_save;    /* The frame pointer will be stored at `slot`. */
    __u8 has_restore; /* The caller's frame pointer is at `slot`. */
    struct code_bytes code;
    struct stack_effect effect;
    __u8 window[SCAN_WINDOW_SIZE + sizeof(struct code_bytes)] __attribute__((aligned(8)));
};
