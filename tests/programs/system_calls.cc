// Spends its time in an inlined loop of a template, and in the kernel. -DCHANGED gives the loop other
// instructions of the same total size.
#include <unistd.h>

namespace app
{
static inline __attribute__((always_inline)) void spin(volatile int *sum)
{
    for (int i = 0; i < 300; i++) {
#ifdef CHANGED
        __asm__ volatile("movabs $1, %%r11; movabs $2, %%r11" ::: "r11");
#else
        // Each waits for the one before, so that any processor spreads samples among them.
        __asm__ volatile(".rept 5; imul %%r11, %%r11; .endr" ::: "r11");
#endif
        *sum += i;
    }
}

template <typename Function> __attribute__((noinline, aligned(256))) void work(Function call)
{
    volatile int sum = 0;
    spin(&sum);
    call();
    sum = 0;
}
} // namespace app

int main()
{
    for (int i = 0; i < 200000; i++)
        app::work<pid_t (*)()>(getppid);
    return 0;
}
