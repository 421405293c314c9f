/* Inlined calls two levels deep, an unrolled loop, branches within one line, a line above its function, a
 * cold path, and direct and indirect calls. */
#include <stdio.h>
#include <stdlib.h>

#define INLINED static inline __attribute__((always_inline))

volatile unsigned levels_sink;

INLINED unsigned inner(unsigned value)
{
    levels_sink = value;
    return value * 2654435761U >> 7;
}

INLINED unsigned middle(unsigned value)
{
    return value & 4 ? inner(value) + inner(value + 1) : inner(value + levels_sink);
}

__attribute__((noinline)) unsigned outer(unsigned count)
{
    unsigned sum = 0;
    for (unsigned i = 0; i < count; i++)
        sum += middle(sum + i);
    return sum;
}

__attribute__((noinline)) static unsigned unrolled(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        levels_sink += i;
    if (count == 12345) {
        fprintf(stderr, "unlucky %u\n", levels_sink);
        abort();
    }
    return levels_sink;
}

unsigned (*volatile levels_steps[])(unsigned) = {outer, unrolled};

#line 200
int main(int argc, char **argv)
{
    unsigned long rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
    for (unsigned long round = 0; round < rounds; round++) {
        levels_sink = outer(argc + 1000) + levels_steps[round & 1](50);
#line 165
        levels_sink = unrolled(argc + 20);
    }
    return 0;
}
