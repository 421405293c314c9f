/* traced MODE [ARGUMENT]: runs code whose branches are known. A breakpoint on `start` begins each trace, and
 * the global labels name where its address ranges begin and end. */
#include <err.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define TIMES 100
#define MEMFD_SECRET_NUMBER 447
#define REGION_SIZE (64 << 10)

#ifdef __aarch64__
#define READ_CANARY "mrs %0, tpidr_el0"
#define IMMEDIATE_BYTE 1 /* Of `load_immediate`. */
#define IMMEDIATE_ONE 4
/* "mov w1, N" or "mov $N, %al", a branch over a nop if that is zero, and a jump to the argument. */
#define JIT_CODE 0x01, 0, 0x80, 0x52, 0x41, 0, 0, 0x34, 0x1f, 0x20, 0x03, 0xd5, 0, 0, 0x1f, 0xd6
#else
#define READ_CANARY "mov %%fs:0x28, %0"
#define IMMEDIATE_BYTE 2
#define IMMEDIATE_ONE 1
#define JIT_CODE 0xb0, 0, 0x84, 0xc0, 0x74, 1, 0x90, 0xff, 0xe7
#endif

/* These are in traced.S. `start` jumps to `code`, which gets the first argument. Each such code ends in a
 * system call, and so does its trace. */
void start(const void *argument, const void *code);
extern const char loop[], load[], load_immediate[], canary[], wild_store[], finish[];
extern const char extensions[] __attribute__((weak)); /* Only on AArch64. */

static sigjmp_buf recovery;

static void recover(int signal)
{
    siglongjmp(recovery, signal);
}

static void repeat(const void *argument, const void *code)
{
    for (volatile int i = 0; i < TIMES; i++)
        if (!sigsetjmp(recovery, 1))
            start(argument, code);
}

static void *page_of(const void *address)
{
    return (void *)((unsigned long)address & -4096UL);
}

/* The kernel maps the vDSO's data as it does a device's memory. */
static const void *vdso_data(void)
{
    clock_gettime(CLOCK_MONOTONIC_COARSE, &(struct timespec){0});
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096] = "";
    while (fgets(line, sizeof(line), maps) && !strstr(line, "[vvar]"))
        continue;
    fclose(maps);
    const volatile char *data = (const char *)strtoul(line, NULL, 16);
    (void)*data;
    return (const void *)data;
}

/* The same file and offset as before, but other bytes. */
static void patch_own_code(const int *zero)
{
    repeat(zero, load);
    mprotect(page_of(load_immediate), 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
    ((volatile char *)load_immediate)[IMMEDIATE_BYTE] = IMMEDIATE_ONE;
    __builtin___clear_cache((char *)load_immediate, (char *)load_immediate + 4);
    mprotect(page_of(load_immediate), 8192, PROT_READ | PROT_EXEC);
    repeat(zero, load);
}

/* As a debugger does, which changes no mapping. */
static void poke_own_code(const int *zero)
{
    int memory = open("/proc/self/mem", O_RDWR);
    repeat(zero, load);
    if (pwrite(memory, &(char){IMMEDIATE_ONE}, 1, (off_t)(load_immediate + IMMEDIATE_BYTE)) != 1)
        err(1, "/proc/self/mem");
    repeat(zero, load);
}

static void rewrite_generated_code(void)
{
    unsigned char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (unsigned char bytes[] = {JIT_CODE}; bytes[1] < 2; bytes[1]++) {
        memcpy(code, bytes, sizeof(bytes));
        __builtin___clear_cache((char *)code, (char *)code + sizeof(bytes));
        repeat(finish, code);
    }
}

/* Maps memory of a `kind`: "memfd_secret", or anonymous memory that is excluded from core dumps and is
 * "locked", "wiped" on fork, or only "undumped". */
static void *map_region(const char *kind)
{
    int descriptor = strcmp(kind, "memfd_secret") == 0 ? (int)syscall(MEMFD_SECRET_NUMBER, 0) : -2;
    if (descriptor == -1 || (descriptor >= 0 && ftruncate(descriptor, REGION_SIZE)))
        err(1, "memfd_secret");
    void *region = mmap(NULL, REGION_SIZE, PROT_READ | PROT_WRITE,
                        descriptor >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, descriptor, 0);
    /* After MADV_DODUMP, only its file tells that memory is from memfd_secret(). */
    if (region == MAP_FAILED || madvise(region, REGION_SIZE, descriptor >= 0 ? MADV_DODUMP : MADV_DONTDUMP) ||
        (strcmp(kind, "locked") == 0 && mlock(region, REGION_SIZE)) ||
        (strcmp(kind, "wiped") == 0 && madvise(region, REGION_SIZE, MADV_WIPEONFORK)))
        err(1, "cannot map %s memory", kind);
    return memset(region, 0, REGION_SIZE);
}

__attribute__((noinline)) void stack_leaf(void)
{
    __asm__ volatile("");
}

static void call_stack_leaf(void)
{
    for (volatile int i = 0; i < TIMES; i++)
        stack_leaf();
}

static void run_on_stack(void *stack)
{
    ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = REGION_SIZE};
    callee.uc_link = &caller;
    makecontext(&callee, call_stack_leaf, 0);
    swapcontext(&caller, &callee);
}

/* Has `marker` traced in memory and in a register, prints a line, and waits for the end of standard input. */
static void expose_marker(unsigned long *data, unsigned long marker)
{
    *data = marker;
    repeat(data, load);
    repeat((void *)marker, finish);
    puts("exposed");
    fflush(stdout);
    getchar();
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    int *data = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    signal(SIGSEGV, recover);
    if (strcmp(mode, "loop") == 0) {
        repeat((void *)3, loop);
    } else if (strcmp(mode, "device") == 0) {
        repeat(vdso_data(), load);
    } else if (strcmp(mode, "region") == 0) {
        repeat(map_region(arguments[2]), load);
    } else if (strcmp(mode, "stack") == 0) {
        run_on_stack(map_region(arguments[2]));
    } else if (strcmp(mode, "marker") == 0) {
        expose_marker((unsigned long *)data, strtoul(arguments[2], NULL, 16));
    } else if (strcmp(mode, "protect") == 0) {
        repeat(data, load);
        mprotect(data, 4096, PROT_NONE);
        repeat(data, load);
    } else if (strcmp(mode, "patch") == 0) {
        patch_own_code(data);
    } else if (strcmp(mode, "poke") == 0) {
        poke_own_code(data);
    } else if (strcmp(mode, "generate") == 0) {
        rewrite_generated_code();
    } else if (strcmp(mode, "canary") == 0) {
        const void *value;
        __asm__(READ_CANARY : "=r"(value));
        usleep(1000); /* Only a switch of threads tells an arm64 kernel the thread pointer. */
        repeat(value, canary);
    } else if (strcmp(mode, "store") == 0) {
        repeat(NULL, wild_store);
    } else if (strcmp(mode, "extensions") == 0) {
        repeat(data, extensions);
    } else if (strcmp(mode, "data") == 0) {
        repeat(NULL, data);
    } else if (strcmp(mode, "library") == 0) {
        repeat(NULL, (const void *)labs);
    }
    return 0;
}
