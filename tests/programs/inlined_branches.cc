// Two 90:10 branches, in an inlined local template and in an inlined constructor.
namespace
{

volatile unsigned long sink;

#define ARM(name, number)                                                                                              \
    __attribute__((noinline)) void name(unsigned long value)                                                           \
    {                                                                                                                  \
        sink += value + (number);                                                                                      \
    }

ARM(often_in_template, 1)
ARM(seldom_in_template, 2)

} // namespace

ARM(often_in_constructor, 3)
ARM(seldom_in_constructor, 4)

template <class Number> static inline void pick(Number value)
{
    if ((value >> 33) % 10 != 0)
        often_in_template(value);
    else
        seldom_in_template(value);
    sink = 1;
}

struct Picker {
    explicit Picker(unsigned long value)
    {
        if ((value >> 40) % 10 != 0)
            often_in_constructor(value);
        else
            seldom_in_constructor(value);
        sink = 2;
    }
};

int main()
{
    unsigned long state = 1;
    for (int round = 0; round < 30000000; round++) {
        state = state * 6364136223846793005UL + 1;
        pick(state);
        Picker picker(state);
    }
}
