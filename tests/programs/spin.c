/* Usage: spin MILLISECONDS [STATUS]. Builds differ by -DWORK=NAME. */
#include <stdlib.h>

#include "burn.h"

#ifndef WORK
#define WORK work
#endif

__attribute__((noinline)) void WORK(double milliseconds)
{
    burn(milliseconds);
}

int main(int argc, char **argv)
{
    WORK(argc > 1 ? strtod(argv[1], NULL) : 0);
    return argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
}
