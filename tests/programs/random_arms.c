/* random_arms PERCENT ROUNDS: each round calls `taken_arm` with a probability of PERCENT, and otherwise `other_arm`. */
#include <stdlib.h>

#define SEPARATE __attribute__((noinline))

volatile unsigned long divisor = 7, sum;

SEPARATE void taken_arm(void)
{
    sum = sum / divisor + 3;
}

SEPARATE void other_arm(void)
{
    sum = sum * divisor + 5;
}

SEPARATE void choose(unsigned long draw, unsigned long percent)
{
    if (draw % 100 < percent)
        taken_arm();
    else
        other_arm();
    sum++;
}

int main(int argc, char **argv)
{
    unsigned long state = 1, percent = strtoul(argv[1], NULL, 10), rounds = strtoul(argv[argc - 1], NULL, 10);
    for (unsigned long round = 0; round < rounds; round++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        choose(state >> 33, percent);
    }
    return 0;
}
