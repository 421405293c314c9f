/* The first release of a program. Tests edit copies of it, and find its lines by their comments. */
#include <stdio.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))
#define CLAMP(value) ((value) % 16 == 3 ? slow_path(value) : fast_path(value))

volatile unsigned long sink, counters[8];

NOINLINE unsigned long often(unsigned long value)
{
    return value * 2654435761 + 11; /* often */
}

NOINLINE unsigned long seldom(unsigned long value)
{
    return (value ^ value >> 13) * 40503 + 1;
}

NOINLINE unsigned long slow_path(unsigned long value)
{
    return value / 7 + sink;
}

NOINLINE unsigned long fast_path(unsigned long value)
{
    return (value | 64) - sink;
}

NOINLINE void report_failure(unsigned long value)
{
    fprintf(stderr, "%lu\n", value);
}

__attribute__((noinline)) unsigned long choose(unsigned long round, unsigned long value)
{
    if (round % 10 != 0) {    /* condition */
        value = often(value); /* likely */
        sink = 1;
    } else {
        value = seldom(value + 3); /* unlikely */
        sink += 2;
    }
    return value;
}

static unsigned long mix(unsigned long round, unsigned long value)
{
    if (round % 4 == 1)
        counters[0] += value >> 9; /* quarter */
    return value + 77;
}

NOINLINE unsigned long update(unsigned long round, unsigned long value)
{
    counters[1] = value * 31; /* first */
    /* begin */
    if (round % 5 == 2) {
        counters[2] ^= fast_path(value << 3); /* fifth */
        counters[3] -= value & 0xff0;
    }
    if (round % 3 != 0)
        counters[4] |= slow_path(round + 1000); /* two thirds */
    counters[5] = counters[2] * 12345 + 99;
    /* end */
    value = mix(round, value);
    return CLAMP(round) + value; /* macro */
}

NOINLINE static unsigned long handle_request(unsigned long value)
{
    counters[6] += value % 1009; /* handler */
    if (value & 0x100)
        counters[7] = seldom(value - 5);
    return value ^ 0x5555;
}

unsigned long (*volatile handler)(unsigned long) = handle_request;

int main(int argc, char **argv)
{
    unsigned long value = 1, rounds = strtoul(argv[1], NULL, 10);
    for (unsigned long round = 0; round < rounds; round++) {
        value = choose(round, value);
        value = update(round, value); /* update */
        value = handler(value);       /* indirect */
        if (argc > 5)
            report_failure(value);
    }
    sink = value;
    return 0;
}
