// A function with a landing pad.
#include <cstdlib>

__attribute__((noinline)) static int check(int value)
{
    if (value % 4 == 0)
        throw value;
    return value;
}

extern "C" __attribute__((noinline)) int catches(int value)
{
    try {
        return check(value) + 1;
    } catch (int thrown) {
        return std::abs(thrown);
    }
}

int main(int argc, char **)
{
    return catches(argc) == 0;
}
