/* Calls leaf() once from each kind of frame that unwinders find hard. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "known_paths.h"

#define ESCAPES(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#ifdef LAZY_LIBRARY
void bound_lazily(void);
#endif

static volatile int amount = 100;

NOINLINE void huge_frame(void)
{
    char buffer[1 << 20];
    leaf();
    ESCAPES(buffer);
}

NOINLINE void variable_frame(void)
{
    char *buffer = alloca(amount);
    leaf();
    ESCAPES(buffer);
}

/* With arguments on the stack too, gcc finds this frame's address through a saved pointer. */
NOINLINE void realigned_frame(long a, long b, long c, long d, long e, long f, long g, long h)
{
    _Alignas(128) char aligned[128];
    char *buffer = alloca(amount);
    leaf();
    ESCAPES(aligned);
    ESCAPES(buffer + a + b + c + d + e + f + g + h);
}

NOINLINE void on_signal(int number)
{
    leaf();
    ESCAPES(number);
}

NOINLINE void interrupted(void)
{
    static char other_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    AFTER_CALL;
}

NOINLINE int compared(const void *left, const void *right)
{
    leaf();
    return left < right;
}

NOINLINE void recursive(int depth)
{
    if (depth > 1)
        recursive(depth - 1);
    else
        leaf();
    AFTER_CALL;
}

NOINLINE void *in_thread(void *argument)
{
    leaf();
    return argument;
}

NOINLINE __attribute__((noreturn)) void call_leaf_and_exit(void)
{
    leaf();
    _exit(0);
}

/* Its return address lies beyond its own end. */
NOINLINE void ends_in_a_call(void)
{
    call_leaf_and_exit();
}

NOINLINE void before_main(void)
{
    leaf();
    AFTER_CALL;
}

__attribute__((section(".preinit_array"), used)) static void (*const preinit)(void) = before_main;

int main(void)
{
    huge_frame();
    variable_frame();
    realigned_frame(amount, amount, amount, amount, amount, amount, amount, amount);
    interrupted();
    qsort((int[]){2, 1}, 2, sizeof(int), compared);
    recursive(amount * 6);
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
#ifdef LAZY_LIBRARY
    bound_lazily();
#endif
    ends_in_a_call();
}
