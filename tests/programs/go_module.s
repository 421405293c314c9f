# A frameless leaf below two functions with frame pointers, without CFI, and with the runtime tables of Go 1.26,
# or of Go 1.27 if the symbol GO_1_27 is defined. The leaf's loop is an inlined call.
    .text
    .globl _start
    .type _start, @function
_start:
    xor %ebp, %ebp
    push %rbp
    mov %rsp, %rbp
    call caller
    mov $231, %eax  # exit_group
    xor %edi, %edi
    syscall
    .size _start, . - _start

    .type caller, @function
caller:
    push %rbp
    mov %rsp, %rbp
    call leaf
    pop %rbp
.Lcaller_return:
    ret
    .size caller, . - caller

    .type leaf, @function
leaf:
    mov $200000000, %ecx
1:  imul %eax, %eax
    dec %ecx
    jnz 1b
.Lleaf_return:
    ret
    .size leaf, . - leaf

# Never called. It gives the fuzzer a function that switches stacks.
.Lswitch_stack:
    mov %rdi, %rsp
    call *%rdx
    mov %rbx, %rsp
    ret
.Ltext_end:

    .section .go.buildinfo, "a"
    .byte 0

    .section .go.module, "aw"
    .balign 8
    .quad .Lheader, .Lnames
    .skip 160
    .quad _start
    .skip 112
.ifdef GO_1_27  # types, typedesclen, etypes, itaboffset, itabsize
    .quad .Ltypes, 8, .Ltypes + 16, 8, 8
.else           # types, etypes
    .quad .Ltypes, .Ltypes + 16
.endif
    .quad .Ltypes, .Linline_tree  # rodata, gofunc

    .section .rodata
.Ltypes:
    .skip 16

    .section .gopclntab, "a"
.Lheader:
    .long 0xfffffff1
    .byte 0, 0, 1, 8
    .quad 3, 1, 0, .Lnames - .Lheader, .Lunit_files - .Lheader, .Lfile_names - .Lheader, .Lpc_tables - .Lheader
    .quad .Lfunctions - .Lheader
.Lnames:
    .asciz "main.caller"
.Lleaf_name:
    .asciz "main.leaf"
.Linlined_name:
    .asciz "main.inlined"
.Lswitch_name:
    .asciz "runtime.systemstack"
.Lunit_files:
    .long 0
.Lfile_names:
    .asciz "main.go"
.Lpc_tables:
    .byte 0
.Lcaller_frame_sizes:  # 0, 8 and 0
    .uleb128 2, 1, 16, .Lcaller_return - caller - 1, 15, 1, 0
.Lzeros:
    .uleb128 2, .Ltext_end - leaf, 0
.Linline_indexes:  # 0, and -1 at the return
    .uleb128 2, .Lleaf_return - leaf, 1, 1, 0
.Llines:
    .uleb128 2 * 8, .Ltext_end - leaf, 0
    .balign 8
.Lfunctions:
    .long caller - _start, .Lcaller - .Lfunctions, leaf - _start, .Lleaf - .Lfunctions
    .long .Lswitch_stack - _start, .Lswitch - .Lfunctions, .Ltext_end - _start
.Lcaller:
    .long caller - _start, 0, 0, 0, .Lcaller_frame_sizes - .Lpc_tables, 0, .Llines - .Lpc_tables, 0, 0, 0, 0
.Lleaf:
    .long leaf - _start, .Lleaf_name - .Lnames, 0, 0, .Lzeros - .Lpc_tables, .Lzeros - .Lpc_tables
    .long .Llines - .Lpc_tables, 3, 0, 0, 4 << 24
    .long 0, 0, .Linline_indexes - .Lpc_tables  # pcdata
    .long -1, -1, -1, 0                         # funcdata
.Lswitch:
    .long .Lswitch_stack - _start, .Lswitch_name - .Lnames, 0, 0, .Lzeros - .Lpc_tables, 0, .Llines - .Lpc_tables
    .long 0, 0, 0, 2 << 8
.Linline_tree:
    .long 0, .Linlined_name - .Lnames, .Lleaf_return - leaf, 1
