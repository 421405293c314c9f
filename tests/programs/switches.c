/* Switches whose AArch64 jump tables differ in the size of their entries and in how they are reached. It is
 * only compiled. */
void work(long value);
long next(void);

#define CASE(number, body)                                                                                             \
    case number:                                                                                                       \
        body();                                                                                                        \
        break;
#define FOUR(first, body) CASE(first, body) CASE((first) + 1, body) CASE((first) + 2, body) CASE((first) + 3, body)
#define SIXTEEN(first, body) FOUR(first, body) FOUR((first) + 4, body) FOUR((first) + 8, body) FOUR((first) + 12, body)

/* Each case calls a function of its own, so that no compiler merges two. */
#define CALL_NUMBERED(counter)                                                                                         \
    {                                                                                                                  \
        void callee_##counter(long);                                                                                   \
        callee_##counter(next());                                                                                      \
    }
#define CALL_NEW(counter) CALL_NUMBERED(counter)
#define SHORT() CALL_NEW(__COUNTER__)
#define LONG() SHORT() SHORT() SHORT() SHORT() SHORT() SHORT() SHORT() SHORT() SHORT() SHORT()

void byte_entries(unsigned value)
{
    switch (value) {
        FOUR(3, SHORT)
    case 9:
        work(9); /* Falls through. */
        CASE(8, SHORT)
    }
}

void halfword_entries(unsigned char value)
{
    switch (value) {
        SIXTEEN(0, LONG)
    default:
        work(0);
    }
}

void without_a_bound(unsigned value)
{
    switch (value) {
        SIXTEEN(0, SHORT)
    default:
        __builtin_unreachable();
    }
}

void nested_in_a_loop(const unsigned char *code)
{
    for (; *code; code++) {
        switch (*code) {
            FOUR(1, SHORT)
        case 5:
            switch (*++code) {
                FOUR(10, SHORT)
                CASE(14, SHORT)
            }
        }
    }
}

void through_pointers(const unsigned char *code)
{
    static void *const labels[] = {&&stop, &&first, &&second};
    goto *labels[*code++];
first:
    work(1);
    goto *labels[*code++];
second:
    work(next());
    goto *labels[*code++];
stop:;
}
