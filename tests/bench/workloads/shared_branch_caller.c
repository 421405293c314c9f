/* Usage: PROGRAM CALL_COUNT PER_MILLE. Between calls of choose() it runs the instruction mix that -DMIX names. */
#include <stdio.h>
#include <stdlib.h>

enum mix {
    ARITHMETIC,
    DIVISIONS,
    CACHE_MISSES
};
enum {
    TABLE_LENGTH = 1 << 23
};

#ifndef MIX
#define MIX ARITHMETIC
#endif

unsigned long choose(unsigned long value, unsigned long per_mille);

unsigned long often(unsigned long value)
{
    return value * 3 + (value >> 7);
}

unsigned long seldom(unsigned long value)
{
    return value * 5 - (value >> 9);
}

static unsigned long run_mix(enum mix mix, unsigned long value, unsigned long *table)
{
    if (mix == CACHE_MISSES)
        return value + table[(value >> 20) % TABLE_LENGTH]++;
    if (mix == DIVISIONS)
        for (int step = 0; step < 8; step++)
            value += ~value / ((value & 0xffff) + 3);
    return value ^ (value >> 11);
}

int main(int argc, char **argv)
{
    static unsigned long table[TABLE_LENGTH];

    if (argc != 3)
        return 2;
    unsigned long call_count = strtoul(argv[1], NULL, 10), per_mille = strtoul(argv[2], NULL, 10);
    unsigned long state = 1, sum = 0;

    for (unsigned long call = 0; call < call_count; call++) {
        state = state * 6364136223846793005UL + 1442695040888963407UL;
        sum = run_mix(MIX, sum + choose(state, per_mille), table);
    }
    printf("%lu\n", sum);
    return 0;
}
