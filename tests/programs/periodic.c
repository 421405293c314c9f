/* periodic MICROSECONDS DEPTH: spends the first quarter of each period of the monotonic clock in first_quarter(), below
 * DEPTH frames, and the remainder in other_quarters(). It runs until it is killed. */
#include <stdlib.h>
#include <time.h>

static long period;

static inline __attribute__((always_inline)) int is_first_quarter(void)
{
    struct timespec time;
    for (volatile int i = 0; i < 200; i++)
        continue;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (time.tv_sec * 1000000 + time.tv_nsec / 1000) % period < period / 4;
}

__attribute__((noinline)) void first_quarter(int depth)
{
    if (depth)
        first_quarter(depth - 1);
    while (!depth && is_first_quarter())
        continue;
    __asm__ volatile(""); /* Prevents a tail call. */
}

__attribute__((noinline)) void other_quarters(void)
{
    while (!is_first_quarter())
        continue;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    for (period = atol(argv[1]);; other_quarters())
        first_quarter(atoi(argv[2]));
}
