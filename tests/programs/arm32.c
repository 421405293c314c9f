/* A 32-bit Arm program that needs no library: it counts for a while, and exits. */
void count(void)
{
    for (volatile int i = 0; i < 10000000; i++)
        continue;
}

__asm__(".globl _start; .type _start, %function; _start: bl count; mov r0, #0; mov r7, #1; svc 0");
