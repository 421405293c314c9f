/* The kernel types that differ by architecture, for AArch64. */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    struct {
        __s64 counter;
    } id;
    void *vdso;
} mm_context_t;

struct thread_struct {
    struct {
        unsigned long tp_value; /* TPIDR_EL0, as of the last switch away from the task. */
    } uw;
    unsigned int vl[2]; /* The vector lengths of SVE and SME, in bytes. 0 where there is none. */
};

#pragma clang attribute pop

/* The kernel's user_pt_regs, with which its pt_regs begins. Part of the ABI, so it needs no relocation. */
struct pt_regs {
    __u64 regs[31];
    __u64 sp, ip, pstate;
};
