/* Functions whose frames a frame-pointer chain can lack. With LIBRARY defined, this is the shared library. */
#define FUNCTION __attribute__((noinline)) int

int exported(int value);
int exported_leaf(int value);

#ifdef LIBRARY
static volatile int factor = 3;

static FUNCTION local_leaf(int value)
{
    return value * factor;
}

FUNCTION exported_leaf(int value)
{
    return value + factor;
}

FUNCTION exported(int value)
{
    return local_leaf(value) + 1;
}
#else
volatile int state;

FUNCTION leaf(int value)
{
    return state + value;
}

int (*volatile pointer)(int) = leaf;

FUNCTION direct(int value)
{
    return leaf(value) + 1;
}

FUNCTION tail(int value)
{
    return leaf(value + 1);
}

FUNCTION indirect(int value)
{
    return pointer(value) + 1;
}

FUNCTION distant(int value)
{
    return direct(value) + 1;
}

FUNCTION importer(int value)
{
    return exported_leaf(value) + 1;
}

int main(void)
{
    return leaf(state) + direct(state) + tail(state) + indirect(state) + distant(state) + importer(state) +
           exported(state);
}
#endif
