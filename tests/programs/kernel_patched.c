/* Code with the constructs that Linux patches at boot or runs with interrupts disabled. */
#ifdef __x86_64__
#ifdef OLD_ALTERNATIVES
#define FEATURE_FIELD ".short 0x110" /* Before Linux 6.3. */
#else
#define FEATURE_FIELD ".long 0x110"
#endif
/* A paravirtual call, with an entry of .altinstructions that replaces it. */
#define DISABLE_INTERRUPTS                                                                                             \
    "1: call *sink(%%rip)\n.pushsection .altinstr_replacement, \"ax\"\n2: cli\n.popsection\n"                          \
    ".pushsection .altinstructions, \"a\"\n.long 1b - ., 2b - .\n" FEATURE_FIELD "\n.byte 6, 1\n.popsection"
#define ENABLE_INTERRUPTS "sti"
__asm__(".pushsection .text\n.globl __x86_return_thunk\n__x86_return_thunk: ret\n.popsection");
#else
#define DISABLE_INTERRUPTS "msr daifset, #3"
#define ENABLE_INTERRUPTS "msr daifclr, #3"
#endif

volatile long sink;

/* Its entry of .altinstructions comes first, so that the offset of the next entry depends on the layout. */
void disable_interrupts(void)
{
    __asm__ volatile(DISABLE_INTERRUPTS ::: "memory");
}

#define REPEAT_STORE(value) (sink = (value), sink = (value), sink = (value), sink = (value), sink = (value))

#define DEFINE_CALLER(name, call)                                                                                      \
    __attribute__((noinline)) void name(long value)                                                                    \
    {                                                                                                                  \
        call;                                                                                                          \
        REPEAT_STORE(value);                                                                                           \
    }

DEFINE_CALLER(fifth_callee, )
DEFINE_CALLER(fourth_callee, fifth_callee(value))
DEFINE_CALLER(third_callee, fourth_callee(value))
DEFINE_CALLER(second_callee, third_callee(value))
DEFINE_CALLER(masked_callee, second_callee(value))

void critical_section(long value)
{
    REPEAT_STORE(value);
    if (sink) {
        __asm__ volatile(DISABLE_INTERRUPTS ::: "memory");
        REPEAT_STORE(value + 1);
        masked_callee(value);
        REPEAT_STORE(value + 2);
        __asm__ volatile(ENABLE_INTERRUPTS ::: "memory");
        REPEAT_STORE(value + 3);
    }
    REPEAT_STORE(value + 4);
}

void static_branch(long value)
{
    REPEAT_STORE(value);
    __asm__ goto("1: nop\n.pushsection __jump_table, \"aw\"\n.balign 8\n.long 1b - ., %l0 - .\n.quad 0\n.popsection"
                 :
                 :
                 :
                 : enabled);
    REPEAT_STORE(value + 1);
    return;
enabled:
    sink = value * 7;
    sink = value * 11;
}

#ifdef __x86_64__
void clear_memory(char *destination, long size)
{
    sink = size;
    __asm__ volatile("rep stosb" : "+D"(destination), "+c"(size) : "a"(0) : "memory");
}

/* static_cpu_has() */
void feature_test(long value)
{
    __asm__ goto("jmp 1f\n.pushsection .altinstr_aux, \"ax\"\n1: testb $1, sink\njnz %l0\njmp %l1\n.popsection"
                 :
                 :
                 :
                 : present, absent);
present:
    sink = value * 7;
    return;
absent:
    REPEAT_STORE(value);
}

#define DEFINE_FUNCTION(name, body) ".type " name ", @function\n" name ": " body "\n.size " name ", . - " name "\n"
__asm__(".pushsection .text\n" DEFINE_FUNCTION("__fentry__", "ret")
            DEFINE_FUNCTION("__x86_indirect_thunk_rax", "jmp *%rax") DEFINE_FUNCTION("__SCT__hook", "jmp masked_callee")
                DEFINE_FUNCTION("call_fentry", "call __fentry__; ret")
                    DEFINE_FUNCTION("call_indirect_thunk", "call __x86_indirect_thunk_rax; ret")
                        DEFINE_FUNCTION("call_trampoline", "call __SCT__hook; ret") ".popsection");
#endif
