/* idle_service COUNT: handles COUNT requests of about 0.2 ms each, and sleeps nine times as long after each. */
#include <stdlib.h>
#include <time.h>

enum {
    ITEM_COUNT = 2000
};

static int compare_items(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static long read_cpu_nanoseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv)
{
    static int items[ITEM_COUNT];
    for (int remaining = argc > 1 ? atoi(argv[1]) : 0; remaining > 0; remaining--) {
        long start = read_cpu_nanoseconds();
        for (int i = 0; i < ITEM_COUNT; i++)
            items[i] = rand();
        qsort(items, ITEM_COUNT, sizeof(*items), compare_items);
        nanosleep(&(struct timespec){.tv_nsec = 9 * (read_cpu_nanoseconds() - start)}, NULL);
    }
    return 0;
}
