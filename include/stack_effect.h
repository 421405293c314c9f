/* The effect of one instruction on the stack frame and on control flow. Code without CFI (call frame information) is
 * unwound by following these effects: JIT code in the BPF program, and files in user space. */
#pragma once

#include <linux/types.h>

#define STACK_EFFECT_INLINE static inline __attribute__((always_inline))

enum stack_effect_kind {
    EFFECT_NONE, /* Changes at most the stack pointer, by `amount`. */
    EFFECT_NOP,
    /* These store or load the frame pointer at `slot`. On AArch64 the link register is in the next word. */
    EFFECT_SAVE_FRAME_POINTER,
    EFFECT_RESTORE_FRAME_POINTER,
    EFFECT_SET_FRAME_POINTER,     /* To the address of `slot`. */
    EFFECT_RESTORE_STACK_POINTER, /* From the frame pointer. */
    EFFECT_LEAVE,                 /* Restores both. */
    EFFECT_WRITE_STACK_POINTER,   /* Any other change of it. */
    EFFECT_CALL,                  /* `target` is 0 if it is indirect. */
    EFFECT_CONDITIONAL_JUMP,
    /* The remaining kinds do not fall through. */
    EFFECT_JUMP,
    EFFECT_INDIRECT_JUMP, /* May be a tail call. */
    EFFECT_TABLE_JUMP,    /* An indirect jump of a form that compilers use for jump tables. */
    EFFECT_RETURN,
    EFFECT_TRAP, /* Also an invalid instruction. */
};

/* `slot` and `target` are 0 for the kinds that do not mention them. */
struct stack_effect {
    __u8 kind; /* enum stack_effect_kind */
    __u8 length;
    __s32 amount; /* Added to the stack pointer. */
    union {
        __s32 slot;   /* An offset from the stack pointer before the instruction. */
        __s32 target; /* An offset from the start of the instruction. */
    };
};

/* The next bytes of code, little-endian. The verifier checks shifts much faster than variable offsets. */
struct code_bytes {
    __u64 low, high;
};
