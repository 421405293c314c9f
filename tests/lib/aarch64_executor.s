// Executes single AArch64 instructions for aarch64_processor.h, which describes the messages on descriptor 0.
// The code after each instruction is undefined or unmapped, which raises a signal. The handler reports the
// registers and starts the next instruction, and never returns.
    .equ CODE, 0x200000000000
    .equ STATE_SIZE, 2496
    .equ STATE, CODE + 0x2000 - STATE_SIZE
    .equ MESSAGE_SIZE, STATE_SIZE + 0x1000
    .equ SP_OFFSET, 248
    .equ PSTATE_OFFSET, 264
    .equ THREAD_POINTER_OFFSET, 272
    .equ SIGNAL_OFFSET, 280
    .equ ZERO_BLOCK_ID_OFFSET, 288
    .equ CODE_OFFSET, 304
    .equ VECTORS_OFFSET, 320
    .equ PREDICATES_OFFSET, VECTORS_OFFSET + 32 * 64
    .equ CONTEXT_REGISTERS, 184
    .equ STACK_SIZE, 0x40000

    .arch armv8-a+sve

    .macro move_vectors, instruction
    add x0, x19, VECTORS_OFFSET
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    \instruction z\n, [x0, \n, mul vl]
    .endr
    add x0, x19, PREDICATES_OFFSET
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    \instruction p\n, [x0, \n, mul vl]
    .endr
    .endm

    .globl _start
_start:
    ldr x0, =CODE
    mov x1, 0x3000
    mov x2, 7 // Readable, writable and executable.
    mov x3, 0x32 // Private, fixed and anonymous.
    mov x4, -1
    mov x5, 0
    mov x8, 222 // mmap
    svc 0
    adr x0, stack_description
    mov x1, 0
    mov x8, 132 // sigaltstack
    svc 0
    .irp signal, 4, 5, 7, 8, 11
    mov x0, \signal
    adr x1, action
    mov x2, 0
    mov x3, 8
    mov x8, 134 // rt_sigaction
    svc 0
    .endr
    udf 0

handle:
    ldr x19, =STATE
    str x0, [x19, SIGNAL_OFFSET]
    mrs x0, tpidr_el0
    str x0, [x19, THREAD_POINTER_OFFSET]
    mrs x0, dczid_el0
    str x0, [x19, ZERO_BLOCK_ID_OFFSET]
    mov x0, x19
    add x1, x2, CONTEXT_REGISTERS
    mov x3, THREAD_POINTER_OFFSET
    bl copy
    move_vectors str
    mov x8, 64 // write
    bl exchange
    mov x8, 63 // read
    bl exchange

    ldr x0, =CODE
    add x1, x19, CODE_OFFSET
    mov x3, 16
    bl copy
    ldr x0, [x19, THREAD_POINTER_OFFSET]
    msr tpidr_el0, x0
    ldr x0, [x19, PSTATE_OFFSET]
    msr nzcv, x0
    ldr x0, [x19, SP_OFFSET]
    mov sp, x0
    move_vectors ldr
    mov x30, x19
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29
    ldr x\n, [x30, 8 * \n]
    .endr
    ldr x30, =CODE + 8
    ret

// Copies x3 bytes from x1 to x0, and advances both.
copy:
    ldr x4, [x1], 8
    str x4, [x0], 8
    subs x3, x3, 8
    b.ne copy
    ret

// Reads or writes one message with system call x8, and exits on a short count.
exchange:
    mov x0, 0
    mov x1, x19
    mov x2, MESSAGE_SIZE
    svc 0
    cmp x0, x2
    b.ne 1f
    ret
1:  mov x8, 93 // exit
    svc 0

    .balign 8
action:
    .quad handle, 0x48000004, 0, 0 // SA_NODEFER, SA_ONSTACK and SA_SIGINFO.
stack_description:
    .quad stack, 0, STACK_SIZE
    .lcomm stack, STACK_SIZE
