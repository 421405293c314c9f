/* kernel_entries COUNT: two processes each call getppid() 3 x COUNT times from `often`, and COUNT times from `seldom`.
 */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile unsigned long sum;

__attribute__((noinline)) static void often(int count)
{
    for (int i = 0; i < 3 * count; i++)
        sum += getppid();
}

__attribute__((noinline)) static void seldom(int count)
{
    for (int i = 0; i < count; i++)
        sum ^= getppid();
}

int main(int argc, char **argv)
{
    int count = argc > 1 ? atoi(argv[1]) : 0;
    fork();
    often(count);
    seldom(count);
    wait(NULL);
    return 0;
}
