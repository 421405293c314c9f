/* Executes one instruction on the host processor, from an arbitrary state. A signal handler installs the state and
 * returns with the trap flag set; the handler of the resulting SIGTRAP saves the new state. */
#pragma once

#include <cpuid.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

#define TRAP_FLAG 0x100

struct processor {
    uint64_t ip, flags, general[16], masks[8];
    uint64_t vectors[32][4]; /* The low 32 bytes. */
};

/* Signal handlers take no arguments of their own. */
static struct {
    struct processor *state;
    sigjmp_buf resume;
    unsigned vector_count, lane_count, ymm_offset, mask_offset, zmm_offset;
} harness;

/* Parts of the XSAVE area. Where a part's bit is clear in the header, the part is all zeros. */
enum {
    XSAVE_HEADER = 512,
    XSAVE_SSE = 1,
    XSAVE_YMM = 2,
    XSAVE_MASKS = 5,
    XSAVE_HIGH_ZMM = 7
};

static void exchange_bytes(void *state_bytes, void *context_bytes, size_t size, bool into_context)
{
    memcpy(into_context ? context_bytes : state_bytes, into_context ? state_bytes : context_bytes, size);
}

static void exchange_state(mcontext_t *context, bool into_context)
{
    static const int general[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                    REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    struct processor *state = harness.state;
    exchange_bytes(&state->ip, &context->gregs[REG_RIP], 8, into_context);
    exchange_bytes(&state->flags, &context->gregs[REG_EFL], 8, into_context);
    for (int i = 0; i < 16; i++)
        exchange_bytes(&state->general[i], &context->gregs[general[i]], 8, into_context);

    char *area = (char *)context->fpregs;
    uint64_t *present = (uint64_t *)(area + XSAVE_HEADER);
    if (into_context)
        *present |= 1 << XSAVE_SSE | (harness.lane_count > 2) << XSAVE_YMM |
                    (harness.vector_count > 16) * (1 << XSAVE_MASKS | 1 << XSAVE_HIGH_ZMM);
    else
        memset(state->vectors, 0, sizeof(state->vectors));
    if (*present >> XSAVE_MASKS & 1)
        exchange_bytes(state->masks, area + harness.mask_offset, sizeof(state->masks), into_context);
    for (int i = 0; i < 16; i++) {
        if (*present >> XSAVE_SSE & 1)
            exchange_bytes(state->vectors[i], &context->fpregs->_xmm[i], 16, into_context);
        if (*present >> XSAVE_YMM & 1)
            exchange_bytes(state->vectors[i] + 2, area + harness.ymm_offset + 16 * i, 16, into_context);
        if (*present >> XSAVE_HIGH_ZMM & 1)
            exchange_bytes(state->vectors[16 + i], area + harness.zmm_offset + 64 * i, 32, into_context);
    }
}

static void on_signal(int signal, siginfo_t *info, void *untyped)
{
    (void)info;
    mcontext_t *context = &((ucontext_t *)untyped)->uc_mcontext;
    if (signal == SIGUSR1) {
        harness.state->flags |= TRAP_FLAG;
        exchange_state(context, true);
    } else if (signal != SIGTRAP || (uint64_t)context->gregs[REG_RIP] != harness.state->ip) {
        /* A repeated string instruction traps after each element. */
        exchange_state(context, false);
        siglongjmp(harness.resume, signal);
    }
}

static const int harness_signals[] = {SIGUSR1, SIGTRAP, SIGSEGV, SIGBUS, SIGILL, SIGFPE};
#define HARNESS_SIGNAL_COUNT (sizeof(harness_signals) / sizeof(*harness_signals))

static void processor_init(void)
{
    static char stack[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    for (size_t i = 0; i < HARNESS_SIGNAL_COUNT; i++)
        sigaction(harness_signals[i], &action, NULL);
    unsigned ignored[3];
    __cpuid_count(0xd, XSAVE_YMM, ignored[0], harness.ymm_offset, ignored[1], ignored[2]);
    __cpuid_count(0xd, XSAVE_HIGH_ZMM, ignored[0], harness.zmm_offset, ignored[1], ignored[2]);
    __cpuid_count(0xd, XSAVE_MASKS, ignored[0], harness.mask_offset, ignored[1], ignored[2]);
    harness.lane_count = __builtin_cpu_supports("avx") ? 4 : 2;
    harness.vector_count = __builtin_cpu_supports("avx512f") ? 32 : 16;
}

/* Returns SIGTRAP if the instruction completed, and otherwise the signal of its fault. */
static int processor_step(struct processor *state)
{
    harness.state = state;
    int signal = sigsetjmp(harness.resume, false);
    return signal ? signal : raise(SIGUSR1);
}
