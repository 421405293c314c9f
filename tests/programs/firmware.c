/* Freestanding, for any architecture: a loop with a biased branch, an inlined helper, switches, conditional
 * returns, and constants that need a literal pool. */
#define APART __attribute__((noinline))

volatile unsigned port;

static inline __attribute__((always_inline)) unsigned mix(unsigned value)
{
    return (value ^ port) * 2654435761U;
}

APART unsigned checksum(const unsigned char *data, unsigned size)
{
    unsigned sum = 0;
#pragma clang loop unroll(disable)
    for (unsigned i = 0; i < size; i++)
        sum = mix(sum + data[i]);
    return sum;
}

APART void often(void)
{
    port = 0x12345678;
}

APART void seldom(void)
{
    port = 0x76543210;
}

APART unsigned dispatch(unsigned command)
{
    switch (command) {
    case 0:
        often();
        return port;
    case 1:
        seldom();
        return port + 7;
    case 2:
        return port * port;
    case 3:
        port = 3;
        return 11;
    case 4:
        port = port >> 3;
        return 5;
    default:
        return 0;
    }
}

APART unsigned guarded(unsigned *pointer, unsigned limit)
{
    if (!pointer)
        return 1;
    if (*pointer > limit)
        return limit;
    often();
    return dispatch(*pointer) + limit;
}

APART void poll(unsigned rounds)
{
#pragma clang loop unroll(disable)
    for (unsigned i = 0; i < rounds; i++) {
        if (port & 0x70)
            often();
        else
            seldom();
        port = i;
    }
}

void reset(void)
{
    static unsigned char buffer[64];
    for (unsigned state = 0;; state++) {
        poll(100);
        port = checksum(buffer, port) + guarded(&state, port);
    }
}
