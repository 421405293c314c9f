/* One function for each shape of control flow. All work for the same number of iterations, given as argument. */
#include <stdio.h>
#include <stdlib.h>

#define SEPARATE __attribute__((noinline))

/* Compilers size jump tables by the lines of assembly. */
#define TWELVE(line) line line line line line line line line line line line line

/* Straight code that no compiler merges with another arm or iterations into a conditional move. */
#ifdef __aarch64__
#define ADD "add %0, %0, %1"
#else
#define ADD "add %1, %0"
#endif
#define WORK(value, amount) __asm__ volatile(TWELVE(ADD "\n") : "+r"(value) : "i"(amount))

typedef long step(long);

SEPARATE long often(long value)
{
    WORK(value, 1);
    return value;
}

SEPARATE long seldom(long value)
{
    WORK(value, 2);
    return value;
}

SEPARATE __attribute__((cold)) long complain(long value)
{
    WORK(value, 3);
    return value;
}

SEPARATE long tail_call(long value)
{
    WORK(value, 4);
    return often(value);
}

SEPARATE long indirect_call(step *const *steps, long iteration)
{
    return steps[iteration % 10 == 0](iteration) + 1;
}

SEPARATE long with_cold_part(long value)
{
    if (__builtin_expect(value % 50 == 0, 0))
        value += complain(value);
    if (value < 0)
        abort();
    if (value == 1L << 60)
        exit(3);
    WORK(value, 5);
    return value;
}

SEPARATE long two_switches(long iteration)
{
    long value = iteration;
    switch (iteration % 7) {
    case 0:
        WORK(value, 10);
        break;
    case 1:
        WORK(value, 11);
        break;
    case 2:
        WORK(value, 12);
        break;
    case 3:
        WORK(value, 13);
        break;
    case 4:
        WORK(value, 14);
        break;
    case 5:
        WORK(value, 15);
        break;
    default:
        WORK(value, 16);
    }
    switch (iteration % 9) {
    case 0:
        WORK(value, 20);
        break;
    case 1:
        WORK(value, 21);
        break;
    case 2:
        WORK(value, 22);
        break;
    case 3:
        WORK(value, 23);
        break;
    case 4:
        WORK(value, 24);
        break;
    default:
        WORK(value, 25);
    }
    return value;
}

SEPARATE long computed_goto(const char *code, long value)
{
    static void *const labels[] = {&&stop, &&first, &&second, &&third};
    goto *labels[(int)*code++];
first:
    WORK(value, 30);
    goto *labels[(int)*code++];
second:
    WORK(value, 31);
third: /* Reached both from above and through the table. */
    WORK(value, 32);
    goto *labels[(int)*code++];
stop:
    return value;
}

SEPARATE long recurse(long depth)
{
    if (depth <= 0)
        return 1;
    long value = recurse(depth - 1) ^ recurse(depth - 2);
    WORK(value, 40);
    return value;
}

step *steps[] = {often, seldom};
char code[] = {1, 3, 1, 2, 3, 1, 0};

int main(int argc, char **argv)
{
    long iterations = argc > 1 ? strtol(argv[1], NULL, 10) : 0, sum = 0;
    for (long iteration = 0; iteration < iterations; iteration++)
        sum += tail_call(iteration) + indirect_call(steps, iteration) + with_cold_part(iteration) +
               two_switches(iteration) + computed_goto(code, iteration);
    printf("%ld\n", sum);
    return 0;
}
