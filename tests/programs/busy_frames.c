/* Usage: busy_frames ROUNDS. For AArch64: spends its time in each kind of code that unwinders find hard
 * there, so that samples land on every instruction of it. */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "known_paths.h"

static volatile int spins = 3000, signals;

static inline __attribute__((always_inline)) void spin(void)
{
    for (int i = 0; i < spins; i++)
        continue;
}

NOINLINE void on_timer(int number)
{
    spin();
    signals += number != 0;
}

/* Its return address is only ever in the link register, which a signal frame then holds. */
NOINLINE void interrupted_leaf(void)
{
    for (int before = signals; signals < before + 2;)
        continue;
}

NOINLINE void await_signals(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 60}, {0, 60}}, NULL);
    interrupted_leaf();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    AFTER_CALL;
}

NOINLINE int compared(const void *left, const void *right)
{
    int order = strcmp(left, right);
    AFTER_CALL;
    return order;
}

NOINLINE void sort(void)
{
    char words[64][4];
    for (int i = 0; i < 64; i++)
        memcpy(words[i], (char[4]){(char)('a' + i * 7 % 26), 'b'}, 4);
    qsort(words, 64, sizeof(*words), compared);
    AFTER_CALL;
}

NOINLINE void read_clock(void)
{
    /* Rounds of different length keep the samples from falling into step with them. */
    for (int i = 0; i < 300 + signals * 37 % 256; i++)
        clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
    AFTER_CALL;
}

NOINLINE void enter_kernel(void)
{
    for (int i = 0; i < 30; i++)
        getppid();
    AFTER_CALL;
}

/* A build can put this section out of a call's reach, so that the linker adds a veneer. */
NOINLINE __attribute__((section(".far"))) void far_away(void)
{
    AFTER_CALL;
}

NOINLINE void call_far(void)
{
    for (int i = 0; i < 2000; i++)
        far_away();
    AFTER_CALL;
}

NOINLINE void called_back(void)
{
    spin();
}

NOINLINE void run_jit_code(void (*jit_code)(void (*)(void)))
{
    jit_code(called_back);
    AFTER_CALL;
}

/* Handlers run on a stack whose address has a tag in its top byte. */
static void handle_timer(void)
{
    static char stack[1 << 17];
    if (prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0) ||
        sigaltstack(&(stack_t){(void *)((uintptr_t)stack | 0x2aULL << 56), 0, sizeof(stack)}, NULL))
        abort();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_ONSTACK}, NULL);
}

int main(int argc, char **argv)
{
    /* paciasp; stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; autiasp; ret */
    static const uint32_t code[] = {0xd503233f, 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd50323bf, 0xd65f03c0};
    char *jit_code = mmap(NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(jit_code, code, sizeof(code));
    __builtin___clear_cache(jit_code, jit_code + sizeof(code));
    handle_timer();
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 0; round > 0; round--) {
        await_signals();
        sort();
        read_clock();
        enter_kernel();
        call_far();
        run_jit_code((void (*)(void (*)(void)))jit_code);
    }
    return 0;
}
