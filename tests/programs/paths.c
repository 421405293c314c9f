/* Usage: paths [THREADS]. Each thread calls leaf() 1000 times through by_a, 300 times through by_b, and 70
 * times through by_b and by_c. */
#include <pthread.h>
#include <stdlib.h>

#include "known_paths.h"

NOINLINE void by_a(void)
{
    leaf();
    AFTER_CALL;
}

NOINLINE void by_c(void)
{
    for (int i = 0; i < 70; i++)
        leaf();
    AFTER_CALL;
}

NOINLINE void by_b(void)
{
    for (int i = 0; i < 300; i++)
        leaf();
    by_c();
    AFTER_CALL;
}

NOINLINE void *all_paths(void *argument)
{
    for (int i = 0; i < 1000; i++)
        by_a();
    by_b();
    return argument;
}

int main(int argc, char **argv)
{
    pthread_t threads[16];
    long others = argc > 1 ? (strtol(argv[1], NULL, 10) - 1) % 16 : 0;
    for (long i = 0; i < others; i++)
        pthread_create(&threads[i], NULL, all_paths, NULL);
    all_paths(NULL);
    for (long i = 0; i < others; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
