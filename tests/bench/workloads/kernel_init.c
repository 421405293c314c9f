/* The init process of a QEMU guest. Runs $rounds rounds of system calls, and prints cpu-clock samples of them
 * unless $period is 0. */
#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096,
    RING_BYTES = 4096 * PAGE_BYTES,
    FORK_INTERVAL = 16,
    MAX_DELAY_ITERATIONS = 1500
};

/* The instruction counter runs between the two executions of this function. */
__attribute__((noinline)) void toggle_counting(void)
{
    __asm__ volatile("");
}

static void require_success(long result)
{
    if (result < 0)
        err(1, "system call failed");
}

static uint64_t read_parameter(const char *name)
{
    const char *value = getenv(name);
    if (!value)
        errx(1, "the kernel's command line lacks %s=", name);
    return strtoull(value, NULL, 10);
}

static void ignore_signal(int number)
{
    (void)number;
}

static void run_workload(void)
{
    static char buffer[PAGE_BYTES];
    int requests[2], replies[2], round_count = (int)read_parameter("rounds");
    require_success(pipe(requests) | pipe(replies));
    signal(SIGUSR1, ignore_signal);
    if (fork() == 0)
        for (;;)
            require_success(write(replies[1], buffer, read(requests[0], buffer, 64)));
    for (int round = 0; round < round_count; round++) {
        /* QEMU is deterministic, so without a random delay the rounds would alias with the sampling period. */
        for (volatile int remaining = rand() % MAX_DELAY_ITERATIONS; remaining; remaining--)
            ;
        struct stat status;
        int file = open("/file", O_CREAT | O_RDWR, 0600);
        require_success(write(file, buffer, 1 + rand() % 256));
        require_success(pread(file, buffer, 256, 0));
        require_success(stat("/file", &status));
        require_success(close(file));
        require_success(unlink("/file"));
        require_success(write(requests[1], buffer, 64));
        require_success(read(replies[0], buffer, 64));
        char *page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *page = 1;
        require_success(munmap(page, PAGE_BYTES));
        raise(SIGUSR1);
        if (round % FORK_INTERVAL == 0 && fork() == 0)
            _exit(0);
        if (round % FORK_INTERVAL == 0)
            require_success(wait(NULL));
    }
}

static int compare_addresses(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(uint64_t));
}

/* Prints each distinct address once, because the serial console is slow. */
static void print_histogram(uint64_t *addresses, size_t address_count)
{
    qsort(addresses, address_count, sizeof(*addresses), compare_addresses);
    for (size_t first = 0, end = 1; first < address_count; end++)
        if (end == address_count || addresses[end] != addresses[first]) {
            printf("sample %lx %zu\n", addresses[first], end - first);
            first = end;
        }
}

/* Maps the ring buffer even if `period` is 0, so that fork() copies the same address space in every run. */
static void sample_workload(uint64_t period)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof(attributes),
                                         .config = PERF_COUNT_SW_CPU_CLOCK,
                                         .disabled = !period,
                                         .sample_period = period,
                                         .sample_type = PERF_SAMPLE_IP};
    int event = syscall(SYS_perf_event_open, &attributes, -1, 0, -1, 0);
    struct perf_event_mmap_page *ring =
        mmap(NULL, PAGE_BYTES + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    if (ring == MAP_FAILED)
        err(1, "cannot sample");
    toggle_counting();
    run_workload();
    toggle_counting();
    require_success(ioctl(event, PERF_EVENT_IOC_DISABLE));
    static uint64_t addresses[RING_BYTES / sizeof(uint64_t)];
    size_t address_count = 0;
    for (uint64_t offset = 0; offset < ring->data_head && offset < RING_BYTES;) {
        const struct perf_event_header *header = (void *)((char *)ring + PAGE_BYTES + offset);
        if (header->type == PERF_RECORD_SAMPLE)
            addresses[address_count++] = *(const uint64_t *)(header + 1);
        offset += header->size;
    }
    print_histogram(addresses, address_count);
}

int main(void)
{
    sample_workload(read_parameter("period"));
    puts("workload finished");
    tcdrain(STDOUT_FILENO);
    return reboot(RB_AUTOBOOT);
}
