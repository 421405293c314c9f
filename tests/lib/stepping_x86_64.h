/* The x86-64 part of tests/tools/trace_check.c: ptrace register access and emulator setup. */
#pragma once

#include <stdint.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "x86_64/interpreter.h"

#define REGISTER_COUNT 16
#define MAX_INSTRUCTION_LENGTH X86_LENGTH_LIMIT
#define MICROSECONDS_BETWEEN_TRACES 100

struct thread_state {
    uint64_t ip, registers[REGISTER_COUNT];
    uint64_t flags, fs_base;
    bool in_system_call;
};

static inline void thread_read(struct thread_state *thread, pid_t process)
{
    struct user_regs_struct real = {0};
    ptrace(PTRACE_GETREGS, process, 0, &real);
    *thread = (struct thread_state){real.rip,
                                    {real.rax, real.rcx, real.rdx, real.rbx, real.rsp, real.rbp, real.rsi, real.rdi,
                                     real.r8, real.r9, real.r10, real.r11, real.r12, real.r13, real.r14, real.r15},
                                    real.eflags,
                                    real.fs_base,
                                    (int64_t)real.orig_rax >= 0};
}

static inline bool thread_is_in_user_mode(const struct thread_state *thread, pid_t process)
{
    (void)process;
    return !thread->in_system_call;
}

static inline void emulator_load_thread(struct emulator_state *emulator, const struct thread_state *thread,
                                        pid_t process, unsigned branch_limit)
{
    (void)process;
    x86_start(emulator, thread->ip, thread->flags, branch_limit);
    for (int number = 0; number < REGISTER_COUNT; number++)
        x86_write(emulator, 8 * number, value_from_bits(thread->registers[number]));
    x86_write(emulator, X86_FS, value_from_bits(thread->fs_base));
}

static inline struct value emulator_read_register(const struct emulator_state *emulator, int number)
{
    return x86_read(emulator, 8 * number);
}

static inline void emulator_invalidate_code(struct emulator_state *emulator)
{
    memset(emulator->blocks, 0, sizeof(emulator->blocks));
}
