/* main() calls work(), which calls hot(). With -momit-leaf-frame-pointer, a frame-pointer chain skips work(). */
volatile unsigned state;

#ifdef PADDED
__asm__(".text\n.skip 48, 0x90");
#endif

__attribute__((noinline)) void hot(void)
{
#pragma nounroll
    for (int i = 0; i < 1000; i++)
        state = state * 3 + 1;
}

__attribute__((noinline)) void work(void)
{
#pragma nounroll
    for (int i = 0; i < 20000; i++)
        hot();
}

int main(void)
{
    work();
    return 0;
}
