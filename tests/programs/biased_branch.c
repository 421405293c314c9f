/* A branch that goes one way nine times in ten, into arms of equal cost. */
#include <stdlib.h>

volatile unsigned long biased_sink;

#define WORK(value, step) (((((value) * (step) + 1) * (value) + 2) * (value) + 3) * (value) + 4)

__attribute__((noinline)) unsigned long often(unsigned long value)
{
    return WORK(WORK(value, 3) >> 1, 5);
}

__attribute__((noinline)) unsigned long seldom(unsigned long value)
{
    return WORK(WORK(value, 7) >> 1, 9);
}

__attribute__((noinline)) unsigned long choose(unsigned long round, unsigned long value)
{
    if (round % 10 != 0) {
        value = often(value);
        biased_sink = 1;
    } else {
        value = seldom(value);
        biased_sink += 2;
    }
    return value;
}

int main(int argc, char **argv)
{
    unsigned long value = 1, rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
    for (unsigned long round = 0; round < rounds; round++)
        value = choose(round, value);
    biased_sink = value;
    return 0;
}
