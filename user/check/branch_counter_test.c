#include "check/branch_counter_test.h"

#include <link.h>
#include <sys/mman.h>

#include "check/test_session.h"
#include "recording/selection.h"

enum {
    LOOP_BRANCH_COUNT = 4,
    LOOP_LENGTH = LOOP_BRANCH_COUNT * BRANCH_TEST_SPACING,
    ITERATIONS_PER_BATCH = 256,
    PMU_PERIOD = 10007,    /* Primes, so that each branch overflows the counter in turn. */
    BREAKPOINT_PERIOD = 3, /* A breakpoint traps at every hit. */
    SUFFICIENT_SAMPLES = 1000,
    MAX_RUNNING_CHUNKS = 50,
    POLL_MICROSECONDS = 1000,
};

/* The loop stores here just before each branch, so a watchpoint can stand in for a branch counter. */
static volatile uint32_t branch_marker;

/* The other instructions are dependent additions, which take one cycle each. On x86-64 all but the last are 2 bytes
 * long. Returns the address of the first. */
static __attribute__((noinline)) uintptr_t run_loop(uint32_t iteration_count)
{
    uintptr_t start;
#ifdef __aarch64__
#define INSTRUCTION_SIZE 4
    __asm__ volatile("adr %0, 1f\n"
                     "1:\n.rept 3; .rept %c3; add w9, w9, %w1; .endr; cmp %w1, 0; str w9, [%2]; b.eq 2f; 2:\n.endr\n"
                     ".rept %c3; add w9, w9, %w1; .endr; subs %w1, %w1, 1; str w9, [%2]; b.ne 1b"
                     : "=&r"(start), "+&r"(iteration_count)
                     : "r"(&branch_marker), "i"(BRANCH_TEST_SPACING - 3)
                     : "x9", "cc", "memory");
#else
#define INSTRUCTION_SIZE 2
    __asm__ volatile("lea 1f(%%rip), %0\n"
                     "1:\n.rept 3; .rept %c3; add %1, %%eax; .endr; test %1, %1; mov %%eax, (%2); jz 2f; 2:\n.endr\n"
                     ".rept %c3; add %1, %%eax; .endr; dec %1; mov %%eax, (%2); jnz 1b"
                     : "=&r"(start), "+&D"(iteration_count)
                     : "S"(&branch_marker), "i"(BRANCH_TEST_SPACING - 3)
                     : "rax", "cc", "memory");
#endif
    return start;
}

/* Shared with the child. */
struct loop_control {
    enum {
        LOOP_WAITING,
        LOOP_RUNNING,
        LOOP_STOPPING
    } state;
    uint64_t iteration_count;
};

struct branch_test {
    volatile struct loop_control *control;
    uint64_t loop_offset; /* In the executable's file. */
    unsigned chunk_count;
    struct branch_test_result *result;
};

static void run_batches(void *context)
{
    volatile struct loop_control *control = ((struct branch_test *)context)->control;
    while (control->state == LOOP_WAITING)
        usleep(POLL_MICROSECONDS);
    for (; control->state == LOOP_RUNNING; control->iteration_count += ITERATIONS_PER_BATCH)
        run_loop(ITERATIONS_PER_BATCH);
}

static bool add_chunk(void *context, const struct recording *chunk)
{
    struct branch_test *test = context;
    struct branch_test_result *result = test->result;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, chunk->samples) {
        uint64_t index = sample_is_in_kernel(sample) || kernel_frames_is_kernel_stack(chunk, sample->stack)
                             ? LOOP_LENGTH
                             : (recording_get_leaf(chunk, sample)->address - test->loop_offset) / INSTRUCTION_SIZE;
        if (index >= LOOP_LENGTH)
            continue;
        uint64_t since_taken_branch = (index + 1) % LOOP_LENGTH;
        result->sample_count += sample->weight.count;
        result->counted_branches += sample->weight.period;
        result->not_taken_samples += since_taken_branch >= BRANCH_TEST_SPACING ? sample->weight.count : 0;
        result->samples_by_skid[since_taken_branch % BRANCH_TEST_SPACING] += sample->weight.count;
    }
    result->lost_count += recording_sum_counters(chunk, "lost.");
    result->throttle_count += recording_get_counter(chunk, "sampling.throttled");
    result->rate_limit_decrease += recording_get_counter(chunk, "sampling.rate_limit_decrease");
    bool has_finished = result->sample_count >= SUFFICIENT_SAMPLES || ++test->chunk_count >= MAX_RUNNING_CHUNKS;
    test->control->state = has_finished ? LOOP_STOPPING : LOOP_RUNNING;
    return false;
}

/* Converts the address at `context` to an offset in the executable, which is the first object. */
static int convert_to_file_offset(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    uint64_t *address = context, link_address = *address - object->dlpi_addr;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && link_address - segment->p_vaddr < segment->p_filesz)
            *address = link_address - segment->p_vaddr + segment->p_offset;
    return 1;
}

struct error *branch_counter_test_run(const struct session_options *defaults, struct event event,
                                      struct branch_test_result *result)
{
    *result = (struct branch_test_result){.period = event_is_hardware(&event) ? PMU_PERIOD : BREAKPOINT_PERIOD};
    /* An auxiliary event would get the period for typical code, which has 50 times as many branches. */
    event.is_auxiliary = false;
    struct session_options options = *defaults;
    options.events.items = &event;
    options.events.count = 1;
    options.rate.period = result->period;
    options.depth = AUXILIARY_DEPTH;
    options.trace_length = 0;
    void *shared = mmap(NULL, sizeof(struct loop_control), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return error_system("cannot allocate shared memory");
    struct branch_test test = {shared, run_loop(1), .result = result};
    dl_iterate_phdr(convert_to_file_offset, &test.loop_offset);
    struct error *error =
        test_session_run(&(struct test_session){run_batches, add_chunk, &test, 2 * MAX_RUNNING_CHUNKS}, options);
    result->executed_branches = LOOP_BRANCH_COUNT * test.control->iteration_count;
    munmap(shared, sizeof(struct loop_control));
    return error;
}
