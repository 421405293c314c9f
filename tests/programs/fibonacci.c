/* Recursion with two calls a level: leaf() is reached 987 times, through up to 15 frames of fibonacci(). */
#include "known_paths.h"

NOINLINE int fibonacci(int index)
{
    int number = index < 2 ? (leaf(), 1) : fibonacci(index - 1) + fibonacci(index - 2);
    AFTER_CALL;
    return number;
}

int main(void)
{
    return fibonacci(15) != 987;
}
