// What C++ adds to debug information: a method defined far from its declaration, constructors, templates,
// static functions, lambdas and local classes. It links with inline_levels.c.
namespace shapes
{
volatile int sink;

struct Counter {
    explicit Counter(int start);
    int advance(int steps);
    int value;
};

template <typename Number> inline __attribute__((always_inline)) Number twice(Number number)
{
    sink = 1;
    return number + number;
}

template <typename Step> __attribute__((noinline)) int repeat(int count, Step step)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += step(i);
    return sum;
}

__attribute__((noinline)) static int hidden(int number)
{
    return twice(number) + sink;
}

__attribute__((noinline)) Counter::Counter(int start) : value(twice(start))
{
}

__attribute__((noinline)) int Counter::advance(int steps)
{
    value += twice(steps);
    return value;
}

int run(int count)
{
    struct Local {
        __attribute__((noinline)) static int step(int number)
        {
            return twice(number) - sink;
        }
    };
    Counter counter(count);
    auto apart = [&](int i) __attribute__((noinline))
    {
        return counter.advance(i) + hidden(i);
    };
    return repeat(count, [&](int i) { return apart(i) + Local::step(i); });
}
} // namespace shapes
