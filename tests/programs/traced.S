/* The code that traced.c has traced. The global labels name where its address ranges begin and end. */
#define LABEL(name) .globl name; name:

    .text
#ifdef __aarch64__
    .arch armv8.5-a
LABEL(start)          br x1

/* Counts down in memory, and calls a function each time. */
LABEL(loop)           stp x0, x30, [sp, -16]!
LABEL(again)          bl callee
LABEL(returned)       ldr x0, [sp]
                      subs x0, x0, 1
                      str x0, [sp]
LABEL(back)           b.ne again
                      ldp x0, x30, [sp], 16
LABEL(loop_end)       b finish
LABEL(callee)         ret

LABEL(load)           ldr w0, [x0]
LABEL(load_immediate) add w0, w0, 0
LABEL(load_branch)    cbnz w0, finish
LABEL(load_end)       b finish

LABEL(canary)         mrs x1, tpidr_el0
                      cmp x0, x1
LABEL(canary_branch)  b.eq finish
                      udf 0

LABEL(wild_store)     mrs x0, cntvct_el0
                      and x0, x0, 8
                      sub x1, sp, 16
LABEL(wild_store_end) str w0, [x1, x0]
                      b finish

/* Through a tagged pointer, sets a word, clears its block, and adds 1 twice. */
LABEL(extensions)     bti j
                      paciasp
                      stp x29, x30, [sp, -16]!
                      movk x0, 0x5a00, lsl 48
LABEL(signing_call)   bl signing
LABEL(signed_return)  ldp x29, x30, [sp], 16
                      autiasp
                      cmp w2, 1
LABEL(extensions_end) b.eq finish
                      udf 0
LABEL(signing)        pacibsp
                      mov w1, 1
                      str w1, [x0]
                      dc zva, x0
                      ldaddal w1, w2, [x0]
                      ldaddal w1, w2, [x0]
LABEL(signing_end)    retab

LABEL(finish)         mov x8, 172
LABEL(finish_end)     svc 0
                      ret
#else
LABEL(start)          jmp *%rsi

LABEL(loop)           push %rdi
LABEL(again)          call callee
LABEL(returned)       decq (%rsp)
LABEL(back)           jnz again
                      pop %rdi
LABEL(loop_end)       jmp finish
LABEL(callee)         ret

LABEL(load)           mov (%rdi), %eax
LABEL(load_immediate) or $0, %eax
LABEL(load_branch)    jnz finish
LABEL(load_end)       jmp finish

LABEL(canary)         cmp %fs:0x28, %rdi
LABEL(canary_branch)  je finish
                      ud2

LABEL(wild_store)     rdtsc
                      and $8, %eax
LABEL(wild_store_end) mov %eax, -16(%rsp,%rax)

LABEL(finish)         mov $39, %eax
LABEL(finish_end)     syscall
                      ret
#endif

    .section .note.GNU-stack, "", %progbits
