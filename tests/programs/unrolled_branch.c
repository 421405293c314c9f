/* The branch in `scan` goes each way half of the time, but always the same way in each unrolled copy. */
#include <stdlib.h>

static volatile int sink;
volatile int values[2] = {1, 0};

__attribute__((noinline)) void on_set(int index)
{
    sink += index;
}

__attribute__((noinline)) void on_clear(int index)
{
    sink -= index;
}

static void add_twice(int value)
{
    sink += value;
    sink += value;
}

__attribute__((noinline)) void scan(void)
{
#pragma unroll
    for (int i = 0; i < 2; i++) {
        if (values[i])
            on_set(i);
        else
            on_clear(i);
        add_twice(i);
    }
}

static void inlined_unused(void)
{
    sink = 3;
}

void unused(void)
{
    sink = 2;
    inlined_unused();
}

#ifdef NEW_FUNCTION
void added(void)
{
    sink = 4;
}
#endif

int main(int argument_count, char **arguments)
{
    for (int i = atoi(arguments[argument_count - 1]); i > 0; i--)
        scan();
    return 0;
}
