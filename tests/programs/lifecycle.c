/* Usage: lifecycle SCENE [ARGUMENT...]. Code that comes and goes while it is sampled. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "burn.h"
#include "known_paths.h"

static inline __attribute__((always_inline)) void call_library(const char *path, const char *name, double milliseconds)
{
    void *library = dlopen(path, RTLD_NOW);
    void (*function)(double) = library ? (void (*)(double))dlsym(library, name) : NULL;
    if (!function)
        abort();
    function(milliseconds);
    dlclose(library);
}

NOINLINE void call_first(const char *path, double milliseconds)
{
    call_library(path, "first", milliseconds);
    AFTER_CALL;
}

NOINLINE void call_second(const char *path, double milliseconds)
{
    call_library(path, "second", milliseconds);
    AFTER_CALL;
}

/* The two libraries land at the same address. */
static void swap_libraries(char **paths)
{
    for (int i = 0; i < 40; i++) {
        call_first(paths[0], 5);
        call_second(paths[1], 5);
    }
}

NOINLINE void *outlive_main(void *path)
{
    usleep(50000);
    call_first(path, 400);
    return NULL;
}

NOINLINE void *churn_mappings(void *argument)
{
    enum {
        COUNT = 500,
        SIZE = 3 * 4096
    };
    char *mappings[COUNT] = {0};
    for (unsigned step = 0; step % 64 || thread_microseconds() < 1000000; step++) {
        char **mapping = &mappings[step * 7919 % COUNT];
        if (*mapping)
            munmap(*mapping, SIZE);
        *mapping = mmap(NULL, SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(*mapping + 4096, 4096, PROT_READ);
    }
    return argument;
}

static void churn_beside_libraries(char **paths)
{
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, churn_mappings, NULL);
    swap_libraries(paths);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

NOINLINE void read_clock(double milliseconds)
{
    struct timespec time;
    REPEAT_FOR (milliseconds)
        for (int i = 0; i < 1000; i++)
            clock_gettime(CLOCK_MONOTONIC, &time);
}

NOINLINE void run_jit_code(int has_perf_map)
{
    /* push rbp; mov rbp, rsp; again: dec rdi; jnz again; pop rbp; ret */
    static const char code[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
    void *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, code, sizeof(code));
    REPEAT_FOR (300)
        ((void (*)(long))memory)(1000000);
    char path[64];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *list = has_perf_map ? fopen(path, "w") : NULL;
    if (list) {
        fprintf(list, "%lx 40 replaced\n%lx %zx JS:count down\n", (unsigned long)memory, (unsigned long)memory,
                sizeof(code));
        fclose(list);
        puts(path);
    }
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "swap") == 0) {
        swap_libraries(argv + 2);
    } else if (strcmp(mode, "churn") == 0) {
        churn_beside_libraries(argv + 2);
    } else if (strcmp(mode, "orphan") == 0) {
        pthread_create(&(pthread_t){0}, NULL, outlive_main, argv[2]);
        syscall(SYS_exit, 0);
    } else if (strcmp(mode, "clock") == 0) {
        read_clock(strtod(argv[2], NULL));
    } else if (strcmp(mode, "jit") == 0) {
        run_jit_code(argc > 2);
    } else {
        abort();
    }
    return 0;
}
