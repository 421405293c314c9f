/* The AArch64 part of tests/tools/trace_check.c: ptrace register access and emulator setup. */
#pragma once

#include <elf.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "aarch64/interpreter.h"

#define REGISTER_COUNT 32
#define MAX_INSTRUCTION_LENGTH 4
#define MICROSECONDS_BETWEEN_TRACES 1000 /* QEMU executes fewer instructions per microsecond. */

#define SYSTEM_CALL 0xd4000001

/* Laid out as the kernel's NT_PRSTATUS. The last register is the stack pointer. */
struct thread_state {
    uint64_t registers[REGISTER_COUNT], ip, pstate;
};

static inline void read_register_set(pid_t process, long set, void *buffer, size_t size)
{
    ptrace(PTRACE_GETREGSET, process, set, &(struct iovec){buffer, size});
}

static inline void thread_read(struct thread_state *thread, pid_t process)
{
    read_register_set(process, NT_PRSTATUS, thread, sizeof(*thread));
}

/* ptrace does not report a pending system call, but the PC is then just after the svc, or at it for a restart. */
static inline bool thread_is_in_user_mode(const struct thread_state *thread, pid_t process)
{
    uint64_t adjacent_words = ptrace(PTRACE_PEEKTEXT, process, thread->ip - 4, 0);
    return (uint32_t)adjacent_words != SYSTEM_CALL && adjacent_words >> 32 != SYSTEM_CALL;
}

static inline void emulator_load_thread(struct emulator_state *emulator, const struct thread_state *thread,
                                        pid_t process, unsigned branch_limit)
{
    a64_start(emulator, thread->ip, thread->pstate, branch_limit);
    for (int number = 0; number < REGISTER_COUNT; number++)
        a64_write(emulator, a64_map_sp(number), value_from_bits(thread->registers[number]));
    read_register_set(process, NT_ARM_TLS, &emulator->thread_pointer, sizeof(emulator->thread_pointer));
    read_register_set(process, NT_ARM_PAC_MASK, &emulator->pac_mask, sizeof(emulator->pac_mask));
    int length = prctl(PR_SVE_GET_VL);
    emulator->vector_length = length < 0 ? 0 : length & PR_SVE_VL_LEN_MASK;
    __asm__("mrs %0, dczid_el0" : "=r"(emulator->zero_block_id));
}

static inline struct value emulator_read_register(const struct emulator_state *emulator, int number)
{
    return a64_read(emulator, a64_map_sp(number));
}

static inline void emulator_invalidate_code(struct emulator_state *emulator)
{
    memset(emulator->chunk_keys, 0, sizeof(emulator->chunk_keys));
}
