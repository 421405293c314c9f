// A generator that is created once and resumed argv[1] times. Each resume runs a loop with a 9 to 1 branch.
#include <coroutine>
#include <cstdlib>

volatile unsigned sink;

struct generator {
    struct promise_type {
        unsigned value;
        generator get_return_object()
        {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend() noexcept
        {
            return {};
        }
        std::suspend_always final_suspend() noexcept
        {
            return {};
        }
        std::suspend_always yield_value(unsigned yielded) noexcept
        {
            value = yielded;
            return {};
        }
        void return_void() noexcept
        {
        }
        void unhandled_exception() noexcept
        {
        }
    };
    std::coroutine_handle<promise_type> handle;
};

__attribute__((noinline)) void on_likely_path(unsigned value) noexcept
{
    sink = value;
}

__attribute__((noinline)) void on_unlikely_path(unsigned value) noexcept
{
    sink = ~value;
}

__attribute__((noinline)) generator generate(unsigned iteration_count)
{
    for (;;) {
        for (unsigned i = 0; i < iteration_count; i++) {
            if (i % 10)
                on_likely_path(i);
            else
                on_unlikely_path(i + 1);
        }
        co_yield iteration_count;
    }
}

int main(int, char **arguments)
{
    generator values = generate(std::atoi(arguments[2]));
    for (int remaining = std::atoi(arguments[1]); remaining; remaining--)
        values.handle.resume();
    values.handle.destroy();
}
