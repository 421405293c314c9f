/* Usage: jit_frames MEMORY MILLISECONDS. Runs JIT code with each kind of frame, in that kind of memory, and writes a
 * perf map. With "interpreter", the code runs in the frame of an interpreter loop, as PHP's does. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "burn.h"
#include "known_paths.h"

#define CODE_SIZE 4096
#define ALL_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)

/* trampoline() has no frame pointer, like Python's. It calls framed(), which calls frameless() and its argument. */
__attribute__((visibility("hidden"))) extern const char trampoline[], framed[], frameless[], handler[], code_end[];
#ifdef __x86_64__
__asm__(".pushsection .rodata\n"
        "trampoline: sub $8, %rsp; call framed; add $8, %rsp; ret\n"
        "framed: push %rbp; mov %rsp, %rbp; sub $16, %rsp; call frameless; call *%rdi; leave; ret\n"
        "frameless: push %rbp; mov $8, %ebp; 1: dec %ebp; jz 2f; jmp 1b; 2: pop %rbp; ret\n"
        "handler: mov $100, %ecx; 1: dec %ecx; jnz 1b; jmp *%rsi\n"
        "code_end:\n"
        ".popsection\n"
        /* The return address of its first call stays in its frame. */
        ".pushsection .text; .globl execute_ex; .type execute_ex, @function\n"
        "execute_ex: .cfi_startproc; call 2f; sub $8, %rsp; .cfi_def_cfa_offset 16; lea 1f(%rip), %rsi; jmp *%rdi\n"
        "1: add $8, %rsp; .cfi_def_cfa_offset 8\n"
        "2: ret; .cfi_endproc; .size execute_ex, . - execute_ex\n"
        ".popsection");
#else
__asm__(".pushsection .rodata; .balign 4\n"
        "trampoline: stp x29, x30, [sp, #-32]!; mov x29, sp; bl framed; ldp x29, x30, [sp], #32; ret\n"
        "framed: stp x29, x30, [sp, #-16]!; mov x29, sp; bl frameless; blr x0; mov sp, x29; ldp x29, x30, [sp], #16\n"
        "ret\n"
        "frameless: mov x1, #8; 1: sub x1, x1, #1; cbz x1, 2f; b 1b; 2: ret\n"
        "handler:\n"
        "code_end:\n"
        ".popsection");
#endif
void execute_ex(char *code) __attribute__((weak));

NOINLINE void called_back(void)
{
    for (volatile int i = 0; i < 4; i++)
        continue;
}

NOINLINE void run_jit_code(char *code, int is_interpreted, double milliseconds)
{
    REPEAT_FOR (milliseconds) {
        for (int i = 0; i < 10000; i++) {
            if (is_interpreted)
                execute_ex(code + (handler - trampoline));
            else
                ((void (*)(void (*)(void)))code)(called_back);
        }
    }
}

static char *copy_code(char *memory)
{
    return memcpy(memory, trampoline, code_end - trampoline);
}

/* Writes the code through one mapping of `descriptor`, and returns another that is executable. */
static char *map_twice(int descriptor, int sharing)
{
    if (ftruncate(descriptor, CODE_SIZE))
        abort();
    copy_code(mmap(NULL, CODE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
    return mmap(NULL, CODE_SIZE, PROT_READ | PROT_EXEC, sharing, descriptor, 0);
}

static char *create_code(const char *kind)
{
    if (strcmp(kind, "private") == 0)
        return copy_code(mmap(NULL, CODE_SIZE, ALL_ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (strcmp(kind, "zero") == 0)
        return copy_code(mmap(NULL, CODE_SIZE, ALL_ACCESS, MAP_PRIVATE, open("/dev/zero", O_RDWR), 0));
    if (strcmp(kind, "memfd") == 0 || strcmp(kind, "private_memfd") == 0)
        return map_twice(memfd_create("jit", 0), *kind == 'm' ? MAP_SHARED : MAP_PRIVATE);
    if (*kind == '/')
        return map_twice(open(kind, O_RDWR | O_CREAT, 0600), MAP_SHARED);
    if (strcmp(kind, "system_v") == 0) {
        int id = shmget(IPC_PRIVATE, CODE_SIZE, 0700);
        char *memory = shmat(id, NULL, SHM_EXEC);
        shmctl(id, IPC_RMID, NULL);
        return copy_code(memory);
    }
    return copy_code(mmap(NULL, CODE_SIZE, ALL_ACCESS, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    char *code = create_code(argv[1]), path[64];
    __builtin___clear_cache(code, code + CODE_SIZE);
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    const char *starts[] = {trampoline, framed, frameless, handler, code_end};
    const char *names[] = {"trampoline", "framed", "frameless", "handler"};
    for (int i = 0; i < 4; i++)
        fprintf(map, "%lx %lx %s\n", (unsigned long)code + (starts[i] - trampoline), starts[i + 1] - starts[i],
                names[i]);
    fclose(map);
    puts(path);
    fflush(stdout);
    run_jit_code(code, strcmp(argv[1], "interpreter") == 0, strtod(argv[2], NULL));
    return 0;
}
