/* The kernel types that differ by architecture, for x86-64. */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    __u64 ctx_id;
    void *vdso;
} mm_context_t;

struct thread_struct {
    unsigned long fsbase;
};

#pragma clang attribute pop

/* Part of the kernel's ABI, so it needs no relocation. */
struct pt_regs {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax;
    __u64 ip, cs, flags, sp, ss;
};
