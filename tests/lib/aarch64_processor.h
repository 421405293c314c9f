/* Executes one AArch64 instruction at a time under QEMU, through aarch64_executor.s. */
#pragma once

#include <err.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXECUTOR_CODE 0x200000000000ull
#define EXECUTOR_INSTRUCTION (EXECUTOR_CODE + 12)
#define EXECUTOR_DATA (EXECUTOR_CODE + 0x2000)
#define EXECUTOR_PAGE 0x1000
#define EXECUTOR_LANES 8
#define EXECUTOR_PAC_MASK (0x7full << 48)

/* The message in both directions. */
struct processor {
    uint64_t general[32]; /* The last is the stack pointer. */
    uint64_t ip, pstate;
    uint64_t thread_pointer, signal, zero_block_id, unused;
    /* The start of the code page. */
    struct {
        uint64_t link;
        uint32_t load_link, instruction;
    } code;
    uint64_t vectors[32][EXECUTOR_LANES], predicates[16];
    uint64_t data[EXECUTOR_PAGE / 8];
};

struct executor {
    pid_t process;
    int socket;
};

static inline void executor_receive(const struct executor *executor, struct processor *state)
{
    if (read(executor->socket, state, sizeof(*state)) != sizeof(*state))
        errx(1, "qemu-aarch64 sent no complete response for instruction %#x", state->code.instruction);
}

static inline void executor_start(struct executor *executor, const char *program, struct processor *state)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
        err(1, "socketpair");
    *executor = (struct executor){fork(), sockets[0]};
    if (executor->process == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(sockets[1], STDIN_FILENO);
        execlp("qemu-aarch64", "qemu-aarch64", "-cpu", "max,pauth-impdef=on,sve-default-vector-length=64", program,
               NULL);
        err(127, "qemu-aarch64, from the package qemu-user");
    }
    close(sockets[1]);
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 30}, sizeof(struct timeval));
    executor_receive(executor, state);
}

static inline void executor_stop(const struct executor *executor)
{
    close(executor->socket);
    waitpid(executor->process, NULL, 0);
}

/* Sets the instruction, and the code before it that loads the last register. */
static inline void processor_prepare(struct processor *state, uint32_t instruction)
{
    state->code.link = state->general[30];
    state->code.load_link = 0x58ffffde;
    state->code.instruction = instruction;
}

/* Returns the signal that the instruction itself raised, or 0. */
static inline int executor_step(const struct executor *executor, struct processor *state)
{
    if (write(executor->socket, state, sizeof(*state)) != sizeof(*state))
        err(1, "qemu-aarch64");
    executor_receive(executor, state);
    return state->ip == EXECUTOR_INSTRUCTION ? state->signal : 0;
}
