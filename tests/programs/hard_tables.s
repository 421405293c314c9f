// AArch64 jump tables in forms that small programs do not make compilers use.
    .text
    .type spilled, %function
spilled:
    stp x29, x30, [sp, -32]!
    adrp x1, .Lbytes
    add x1, x1, :lo12:.Lbytes
    stp x19, x1, [sp, 16]
.Lagain:
    bl work
    mov x1, 0
    cmp w0, 2
    b.hi .Ldone
    ldr x1, [sp, 24]
    ldrb w0, [x1, w0, uxtw]
    adr x1, .Lfirst
    add x0, x1, w0, sxtb 2
    br x0
.Lfirst:
    bl work
.Lsecond:
    b .Lagain
.Ldone:
    ldp x29, x30, [sp], 32
    ret
    .size spilled, . - spilled

    .type unbounded, %function
unbounded:
    adrp x1, .Lunbounded
    add x1, x1, :lo12:.Lunbounded
    adr x2, .Lone
    ldrb w0, [x1, x0]
    add x2, x2, x0, lsl 2
    br x2
.Lone:
    bl work
    mov x0, 0
.Lfallen_into:
    mov x1, 0
    ret
.Ltwo:
    mov x0, 0
    ret
    .size unbounded, . - unbounded

    .type differences, %function
differences:
    adrp x1, .Lwords
    add x1, x1, :lo12:.Lwords
    ldrsw x0, [x1, x0, lsl 2]
    adr x1, .Llast
    add x0, x0, x1
    br x0
.Lbefore:
    ret
.Llast:
    ret
    .size differences, . - differences

// What follows each table would lead into its function too.
    .section .rodata
.Lbytes:
	.byte	(.Lagain - .Lfirst) / 4
	.byte	(.Lfirst - .Lfirst) / 4
	.byte	(.Lsecond - .Lfirst) / 4
    .byte 2, 3
.Lunbounded:
	.byte	(.Lone - .Lone) / 4
	.byte	(.Lfallen_into - .Lone) / 4
	.byte	(.Ltwo - .Lone) / 4
    .byte 3, 5, 0
    .balign 4
.Lwords:
	.word	.Lbefore - .Llast
	.word	.Llast - .Llast
