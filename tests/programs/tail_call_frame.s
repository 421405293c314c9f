# Code without CFI, laid out as by gcc -Os. `dispatch` branches inside a small frame, removes it, and jumps to `target`,
# whose larger frame could be mistaken for the stack arguments of a call that does not return.
    .text
    .globl _start
    .type _start, @function
_start:
    call dispatch
    mov $231, %eax  # exit_group
    xor %edi, %edi
    syscall
    .size _start, . - _start

    .type dispatch, @function
dispatch:
    sub $24, %rsp
    test %rsp, %rsp
    jz 1f
    add $24, %rsp
    jmp target
1:  add $24, %rsp
    ret
    .size dispatch, . - dispatch

    .type target, @function
target:
    sub $264, %rsp
    call prepare
    test %rsp, %rsp
    jz 1f
    call leaf
1:  add $264, %rsp
    ret
    .size target, . - target

    .type prepare, @function
prepare:
    ret
    .size prepare, . - prepare

    .type leaf, @function
leaf:
    ret
    .size leaf, . - leaf
