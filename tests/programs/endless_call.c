/* `spin` exits from inside its loop, so the code after the call in `serve` never runs. With an argument, an
 * earlier call of `serve` returns. */
#include <unistd.h>

volatile unsigned sink, limit;

__attribute__((noinline)) void spin(void)
{
    for (unsigned i = 0; i != limit; i++) {
        sink++;
        if (i == 100000000)
            _exit(0);
    }
}

static inline __attribute__((always_inline)) void after_spin(void)
{
    sink = sink * 77 + 1;
}

__attribute__((noinline)) void serve(void)
{
    spin();
    after_spin();
}

int main(int count, char **arguments)
{
    if (count > 1) {
        limit = 50000000;
        serve();
    }
    limit = -1;
    serve();
    return arguments[0][0];
}
