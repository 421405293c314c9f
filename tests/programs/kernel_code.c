/* Stands for the kernel or a module: an inlined call, a call of another file, and text in several sections. */
unsigned imported(unsigned value);

volatile unsigned mixed;

static inline __attribute__((always_inline)) unsigned mix(unsigned value)
{
    mixed = value;
    return value * 2654435761U >> 7;
}

__attribute__((noinline)) unsigned hot_path(unsigned value)
{
    return imported(mix(value)) + 1;
}

#ifndef __code_model_kernel__
__attribute__((section(".init.text"))) unsigned initialize(void)
{
    return hot_path(1) + 1;
}
#endif

__attribute__((section(".text.unlikely"))) unsigned rare_path(unsigned value)
{
    return hot_path(mix(value)) + 2;
}
