/* Call paths that a profile made of caller-callee pairs gets wrong. With an argument, d>b>e runs ten times as
 * often. The comments give the calls of leaf(); there are 1000 in all. */
#include <stdlib.h>

#include "known_paths.h"

#define INLINED static inline __attribute__((always_inline))

typedef void step(void);

volatile int call_graph_sink;

INLINED void leaves(int count)
{
#pragma clang loop unroll(disable)
    for (int i = 0; i < count; i++)
        leaf(); /* The one call of leaf. */
    AFTER_CALL;
}

/* Each calls the next step if there is one. */
#define STEP(name)                                                                                                     \
    NOINLINE void name(step *const *next, int count)                                                                   \
    {                                                                                                                  \
        if (*next)                                                                                                     \
            ((__typeof__(name) *)*next)(next + 1, count);                                                              \
        else                                                                                                           \
            leaves(count);                                                                                             \
        AFTER_CALL;                                                                                                    \
    }

STEP(a)
STEP(b)
STEP(c)
STEP(d)
STEP(e)

#define PATH(...) ((step *const[]){__VA_ARGS__, NULL})
#define THEN(name) ((step *)(name))

NOINLINE void direct(int depth)
{
    leaves(10);
    if (depth > 1)
        direct(depth - 1);
    AFTER_CALL;
}

NOINLINE int compare(const void *left, const void *right)
{
    leaves(50);
    return *(const int *)left - *(const int *)right;
}

int main(int argc, char **argv)
{
    (void)argv;
    int pair[] = {2, 1};
    a(PATH(THEN(b), THEN(c)), 400);
    a(PATH(THEN(c), THEN(b)), 200);
    d(PATH(THEN(b), THEN(e)), argc > 1 ? 1000 : 100);
    e(PATH(THEN(d), THEN(e), THEN(d), THEN(e)), 50);
    direct(20);                             /* 200 */
    qsort(pair, 2, sizeof(*pair), compare); /* 50 */
    call_graph_sink = pair[0];
    return 0;
}
