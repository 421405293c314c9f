/* Usage: many_stacks DEPTH ROUNDS. Two threads each reach leaf() ROUNDS times by every sequence of DEPTH
 * calls to left() and right(). */
#include <pthread.h>
#include <stdlib.h>

#include "known_paths.h"

void left(long depth);
void right(long depth);

static inline __attribute__((always_inline)) void branch(long depth)
{
    if (depth) {
        left(depth - 1);
        right(depth - 1);
    } else {
        leaf();
    }
    AFTER_CALL;
}

NOINLINE void left(long depth)
{
    branch(depth);
}

NOINLINE void right(long depth)
{
    branch(depth);
    __asm__ volatile("nop");
}

NOINLINE void *explore(void *arguments)
{
    char **words = arguments;
    for (long round = strtol(words[2], NULL, 10); round > 0; round--)
        branch(strtol(words[1], NULL, 10));
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[2];
    for (int i = 0; argc == 3 && i < 2; i++)
        pthread_create(&threads[i], NULL, explore, argv);
    for (int i = 0; argc == 3 && i < 2; i++)
        pthread_join(threads[i], NULL);
    return argc != 3;
}
