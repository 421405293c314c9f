/* trace_check SAMPLES BRANCHES COMMAND...
 *
 * Periodically interrupts a single-threaded command, predicts a branch trace with the interpreter, and verifies the
 * trace by single-stepping. Prints the totals as JSON, and each difference to standard error. */
#include <err.h>
#include <fcntl.h>
#include <json.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "util/container/array.h"
#ifdef __aarch64__
#include "stepping_aarch64.h"
#else
#include "stepping_x86_64.h"
#endif

struct mapping {
    uint64_t start, end;
    uint32_t access;
};

/* The predicted state before one instruction. */
struct expectation {
    uint64_t ip;
    struct value registers[REGISTER_COUNT];
};

struct checker {
    struct emulator_state emulator;
    pid_t process;
    ARRAY(struct mapping) regions;
    ARRAY(struct expectation) expectations;
    struct thread_state thread;
    uint64_t layout_hash;
    bool exited;
    uint64_t traces, branches, instructions, wrong_paths, wrong_values, ends[TRACE_END_COUNT];
};

static int step_emulator(struct checker *checker)
{
    struct emulator_state *emulator = &checker->emulator;
    int status = emulator_step(emulator);
    if (status != STEP_NEEDS_REGION)
        return status;
    struct mapping found = {emulator->memory.missing_address, emulator->memory.missing_address + 1, 0};
    ARRAY_FOR_EACH (region, checker->regions)
        if (emulator->memory.missing_address >= region->start && emulator->memory.missing_address < region->end)
            found = *region;
    return memory_add_region(&emulator->memory, found.start, found.end, found.access, found.start) ? STEP_CONTINUE
                                                                                                   : TRACE_END_MEMORY;
}

INLINE bool memory_read_process(struct memory *memory, __u64 address, void *buffer, __u32 size)
{
    struct iovec local = {buffer, size}, remote = {(void *)address, size};
    return process_vm_readv(((struct checker *)((char *)memory - offsetof(struct checker, emulator.memory)))->process,
                            &local, 1, &remote, 1, 0) == size;
}

static void read_regions(struct checker *checker)
{
    AUTO_FREE char *path = string_format("/proc/%d/maps", checker->process);
    FILE *maps = fopen(path, "r");
    if (!maps)
        err(1, "%s", path);
    checker->regions.count = 0;
    for (char line[8192]; fgets(line, sizeof(line), maps);) {
        char *rest;
        struct mapping region = {.start = strtoull(line, &rest, 16)};
        region.end = strtoull(rest + 1, &rest, 16);
        region.access = (rest[1] == 'r') * ACCESS_READ | (rest[2] == 'w') * ACCESS_WRITE |
                        (rest[3] == 'x') * ACCESS_EXECUTE | (strstr(rest, "[vvar") ? ACCESS_RESTRICTED : 0);
        if (strncmp(rest, " r-xp", 5) == 0 && strchr(rest, '/'))
            region.access |= ACCESS_IMMUTABLE_CODE;
        ARRAY_PUSH(checker->regions, region);
    }
    fclose(maps);
    /* Addresses serve as frames, so the code cache is valid only while the code mappings are unchanged. */
    uint64_t layout_hash = 0;
    ARRAY_FOR_EACH (region, checker->regions)
        layout_hash += region->access & ACCESS_IMMUTABLE_CODE ? region->start * region->end : 0;
    if (layout_hash != checker->layout_hash)
        emulator_invalidate_code(&checker->emulator);
    checker->layout_hash = layout_hash;
}

/* Waits for the command's next ptrace stop. Returns the pending signal, or 0. */
static int wait_for_stop(struct checker *checker)
{
    int status;
    if (waitpid(checker->process, &status, 0) < 0)
        err(1, "waitpid");
    checker->exited = !WIFSTOPPED(status);
    thread_read(&checker->thread, checker->process);
    return checker->exited || status >> 16 || WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
}

/* A repeated string instruction counts as one. */
static void single_step(struct checker *checker)
{
    uint64_t from = checker->thread.ip;
    while (!checker->exited && checker->thread.ip == from) {
        ptrace(PTRACE_SINGLESTEP, checker->process, 0, 0);
        if (wait_for_stop(checker))
            errx(1, "the command got a signal while it was being stepped");
    }
}

static enum trace_end predict_trace(struct checker *checker, unsigned branch_limit)
{
    struct emulator_state *emulator = &checker->emulator;
    read_regions(checker);
    emulator_load_thread(emulator, &checker->thread, checker->process, branch_limit);

    checker->expectations.count = 0;
    int status = STEP_CONTINUE;
    for (uint64_t previous = 0;; status = step_emulator(checker)) {
        struct expectation expectation = {.ip = emulator->trace.ip};
        for (int number = 0; number < REGISTER_COUNT; number++)
            expectation.registers[number] = emulator_read_register(emulator, number);
        if (emulator->trace.ip != previous)
            ARRAY_PUSH(checker->expectations, expectation);
        previous = emulator->trace.ip;
        if (status != STEP_CONTINUE)
            break;
    }
    branch_trace_finish(&emulator->trace);
    return status;
}

static bool registers_match(const struct checker *checker, const struct expectation *expectation)
{
    for (int number = 0; number < REGISTER_COUNT; number++) {
        struct value expected = expectation->registers[number];
        uint64_t real = checker->thread.registers[number];
        if ((expected.bits ^ real) & ~expected.unknown) {
            warnx("before %#lx, register %d is %#lx and not %#llx", expectation->ip, number, real, expected.bits);
            return false;
        }
    }
    return true;
}

/* Single-steps the command through the trace, checking the address ranges and the registers. */
static void verify_trace(struct checker *checker)
{
    const struct branch_trace_range *range = checker->emulator.trace.ranges,
                                    *last_range = range + checker->emulator.trace.range_count - 1;
    uint64_t low = range->first, high = range->first;
    bool values_match = true;
    ARRAY_FOR_EACH (expectation, checker->expectations) {
        uint64_t ip = checker->thread.ip;
        if (ip != expectation->ip || ip < low || ip > high)
            break;
        values_match = values_match && registers_match(checker, expectation);
        if (ip == range->last && range == last_range) {
            checker->wrong_values += !values_match;
            return;
        }
        if (ip == range->last) {
            low = high = (++range)->first;
        } else {
            low = ip + 1;
            high = ip + MAX_INSTRUCTION_LENGTH;
        }
        single_step(checker);
    }
    warnx("the trace from %#llx did not go to %#lx", checker->emulator.trace.ranges[0].first, checker->thread.ip);
    checker->wrong_paths++;
}

static void check_trace(struct checker *checker, unsigned branch_limit)
{
    checker->ends[predict_trace(checker, branch_limit)]++;
    checker->traces++;
    checker->branches += checker->emulator.trace.range_count - 1;
    checker->instructions += checker->expectations.count;
    verify_trace(checker);
}

static pid_t launch_command(char **command)
{
    pid_t process = fork();
    if (process == 0) {
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        raise(SIGSTOP);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    if (process < 0 || waitpid(process, NULL, WUNTRACED) < 0 || ptrace(PTRACE_SEIZE, process, 0, PTRACE_O_EXITKILL))
        err(1, "cannot trace %s", command[0]);
    return process;
}

static void print_totals(const struct checker *checker)
{
    struct json_object *totals = json_object_new_object(), *ends = json_object_new_object();
#define ADD_TOTAL(name) json_object_object_add(totals, #name, json_object_new_uint64(checker->name))
    ADD_TOTAL(traces);
    ADD_TOTAL(branches);
    ADD_TOTAL(instructions);
    ADD_TOTAL(wrong_paths);
    ADD_TOTAL(wrong_values);
#define ADD_END(constant, name) json_object_object_add(ends, name, json_object_new_uint64(checker->ends[constant]));
    TRACE_ENDS(ADD_END)
    json_object_object_add(totals, "ends", ends);
    puts(json_object_to_json_string(totals));
    json_object_put(totals);
}

int main(int count, char **arguments)
{
    unsigned branch_limit = count < 4 ? 0 : strtoul(arguments[2], NULL, 10);
    if (!branch_limit || branch_limit > TRACE_BRANCH_LIMIT)
        errx(2, "usage: trace_check SAMPLES BRANCHES COMMAND...");
    uint64_t samples = strtoull(arguments[1], NULL, 10);
    static struct checker zeroed;
    struct checker *checker = &zeroed;
    pid_t process = checker->process = launch_command(arguments + 3);

    int pending = wait_for_stop(checker);
    while (!checker->exited && checker->traces < samples) {
        ptrace(PTRACE_CONT, process, 0, pending);
        usleep(MICROSECONDS_BETWEEN_TRACES);
        ptrace(PTRACE_INTERRUPT, process, 0, 0);
        pending = wait_for_stop(checker);
        if (!checker->exited && !pending && thread_is_in_user_mode(&checker->thread, checker->process))
            check_trace(checker, branch_limit);
    }
    print_totals(checker);
    return 0;
}
