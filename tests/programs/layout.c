/* Code for optimizers to act on: a biased branch, a jump table, an indirect call and a nested loop, in hot
 * functions that lie pages apart. With -DSECOND, a second compile unit with a same-named static function. */
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
#define IDLE(name)                                                                                                     \
    APART void name(void)                                                                                              \
    {                                                                                                                  \
        __asm__ volatile(".rept 5000\n nop\n .endr");                                                                  \
    }

extern volatile unsigned long sink;

#ifdef SECOND

APART static unsigned long accumulate(unsigned long value)
{
    for (int i = 0; i < 3 + (int)(value & 1); i++)
        sink += value;
    return value + 1;
}

unsigned long second_accumulate(unsigned long value)
{
    return accumulate(value);
}

#else

volatile unsigned long sink;
unsigned long second_accumulate(unsigned long value) __attribute__((weak));

APART static unsigned long accumulate(unsigned long value)
{
    sink = value;
    return value * 3 + 1;
}

IDLE(idle_one)

APART unsigned long seldom(unsigned long value)
{
    return value * value + 7;
}

APART unsigned long often(unsigned long value)
{
    return accumulate(value) + 5;
}

IDLE(idle_two)

APART unsigned long choose(unsigned long round, unsigned long value)
{
    static const volatile char rare[10] = {1};
    if (rare[round % 10]) { /* Compilers guess that this is the likelier arm. */
        value = seldom(value);
        sink += 2;
    } else {
        value = often(value);
        sink = 1;
    }
    return value;
}

APART unsigned long dispatch(unsigned long round, unsigned long value)
{
    switch (round % 8) {
    case 0:
        return sink + value;
    case 1:
        return sink ^ value;
    case 2:
        return sink - value;
    case 3:
        return sink * value;
    case 4:
        return sink | value;
    case 5:
        return sink & value;
    default:
        return value + 1;
    }
}

IDLE(idle_three)

APART void bubble_sort(volatile int *numbers, int count)
{
    for (int end = count - 1; end > 0; end--) {
        sink = end;
        for (int i = 0; i < end; i++) {
            int left = numbers[i], right = numbers[i + 1];
            if (left > right) {
                numbers[i] = right;
                numbers[i + 1] = left;
            }
        }
    }
}

IDLE(idle_four)

unsigned long (*volatile step)(unsigned long round, unsigned long value) = dispatch;

int main(int argc, char **argv)
{
    unsigned long value = 1, rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : 20000000;
    for (unsigned long round = 0; round < rounds; round++) {
        value = step(round, choose(round, value));
        if (second_accumulate && round % 4 == 0)
            value = second_accumulate(value);
        if (round % 256 == 0) {
            int numbers[32];
            for (int i = 0; i < 32; i++)
                numbers[i] = i * 7 % 32;
            bubble_sort(numbers, 32);
        }
    }
    printf("%lu\n", value);
    return 0;
}

#endif
