/* Code that the optimizer hoists or duplicates. Each marked line has a known count. */
#define NOINLINE __attribute__((noinline))

long *stack_top, *stack_end;
volatile int sink;
volatile unsigned long divisor = 3;

NOINLINE void grow_stack(long *top)
{
    stack_top = top - sink;
}

NOINLINE void report_match(void)
{
    sink++;
}

/* The load of the call's argument moves above the conditions, the second of which needs it too. */
NOINLINE void push_values(long count)
{
    if (count < 0 || stack_end - stack_top < count)
        grow_stack(stack_top); /* COLD CALL */
    sink = 0;
}

/* The loop is rotated, so its condition has two copies. */
NOINLINE void visit_items(int count)
{
    int index = 0;
    while (index < count) { /* LOOP CONDITION */
        report_match();     /* LOOP BODY */
        index += 1 + (sink < 0);
    }
}

/* The switch becomes a tree of branches. */
NOINLINE void classify_value(int value)
{
    switch (value) { /* SWITCH */
    case 10:
        sink += 1;
        break;
    case 2000:
        sink *= 3;
        break;
    case 300000:
        sink ^= 5;
        break;
    case 40000000:
        report_match();
    }
}

/* On x86-64, each division gets a branch to a 32-bit division, and the two paths join before the next branch. */
NOINLINE void divide_value(unsigned long value)
{
    sink = value / divisor / divisor / divisor; /* DIVISIONS */
}

int main(int argc, __attribute__((unused)) char **argv)
{
    static long stack[4];
    stack_top = stack;
    stack_end = stack + 3 + argc;
    for (int i = 0; i < 1000; i++) {
        push_values(argc);
        visit_items(i % 4 ? 0 : 1 + argc);
        classify_value(i + 10 * argc);
        divide_value(i);
    }
    return 0;
}
