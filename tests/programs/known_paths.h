/* What the programs with known call paths share. Tests put a breakpoint on leaf() and count the stacks. */
#pragma once

#define NOINLINE __attribute__((noinline, used))

/* Keeps a call from becoming a jump, which would leave no frame. */
#define AFTER_CALL __asm__ volatile("" ::: "memory")

/* It needs no frame, so a frame-pointer walk would skip its caller. */
NOINLINE void leaf(void)
{
    __asm__ volatile("nop");
}
