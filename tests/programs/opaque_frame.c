/* main() calls leaf() through a function that only its CFI, which is in .debug_frame, can unwind. The frame pointer
 * there is still that of outer(), so following it would skip outer(). */
#include "known_paths.h"

void opaque(void);
__asm__(".pushsection .text; .cfi_sections .debug_frame; .type opaque, @function\n"
        "opaque: .cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
        "mov %rsp, %rbx; .cfi_def_cfa_register %rbx; and $-256, %rsp; .skip 256, 0x90; call leaf\n"
        "mov %rbx, %rsp; pop %rbx; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc; .size opaque, . - opaque\n"
        ".popsection");

NOINLINE void outer(void)
{
    opaque();
    AFTER_CALL;
}

int main(void)
{
    outer();
    return 0;
}
