/* Usage: random_stacks DEPTH MILLISECONDS. Spends its time at the end of call chains of DEPTH frames, each a
 * new random sequence of four functions. So no two samples share more than a few frames. */
#include <stdlib.h>

#include "burn.h"

typedef void step_function(long depth, unsigned long state);

static step_function step_0, step_1, step_2, step_3;

static inline __attribute__((always_inline)) void descend(long depth, unsigned long state)
{
    static step_function *const steps[] = {step_0, step_1, step_2, step_3};
    state = state * 6364136223846793005UL + 1442695040888963407UL;
    if (depth)
        steps[state >> 62](depth - 1, state);
    else
        for (volatile int i = 0; i < 50000; i++)
            continue;
    __asm__ volatile(""); /* No tail call. */
}

#define STEP(name)                                                                                                     \
    static __attribute__((noinline)) void name(long depth, unsigned long state)                                        \
    {                                                                                                                  \
        descend(depth, state);                                                                                         \
    }

STEP(step_0)
STEP(step_1)
STEP(step_2)
STEP(step_3)

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    unsigned long round = 0;
    REPEAT_FOR (strtod(argv[2], NULL))
        step_0(strtol(argv[1], NULL, 10), ++round * 0x9e3779b97f4a7c15UL);
    return 0;
}
