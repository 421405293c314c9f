# Calls getrandom() from the entry point, so that a complete user stack has one frame.
    .text
    .globl _start
    .type _start, @function
_start:
    mov $1000, %ebx
1:  mov $318, %eax  # getrandom
    mov $buffer, %edi
    mov $65536, %esi
    xor %edx, %edx
    syscall
    dec %ebx
    jnz 1b
    mov $231, %eax  # exit_group
    xor %edi, %edi
    syscall
    .size _start, . - _start

    .lcomm buffer, 65536
