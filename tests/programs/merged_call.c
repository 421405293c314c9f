/* clang merges the two indirect calls of dispatch() into one, which then has no line. */
#include <stdlib.h>

static volatile unsigned sink;

static unsigned common_target(unsigned value)
{
    return value * 2654435761U >> 7;
}

static unsigned rare_target(unsigned value)
{
    return value ^ sink;
}

static unsigned halve(unsigned value)
{
    sink = value;
    return value / 2;
}

__attribute__((noinline)) unsigned dispatch(unsigned (*step)(unsigned), unsigned value)
{
    unsigned result;
    if (value % 8) {
        sink++;
        result = step(value * 3 + sink);
    } else {
        result = step(halve(value) - 5);
    }
    return result + 1;
}

int main(int argc, char **argv)
{
    unsigned (*volatile steps[])(unsigned) = {common_target, rare_target};
    for (long round = argc > 1 ? strtol(argv[1], NULL, 10) : 0; round > 0; round--)
        sink = dispatch(steps[round % 64 == 0], round);
    return 0;
}
