/* Differential test of the AArch64 interpreter against QEMU, with random instructions and operands. Every bit that the
 * interpreter reports as known must match, even if some inputs were unknown. An optional argument sets the number of
 * test cases. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "aarch64/interpreter.h"
#include "aarch64_encodings.h"
#include "aarch64_processor.h"
#include "util/memory.h"

#define CASE_COUNT 40000

#define MIDDLE (EXECUTOR_DATA + EXECUTOR_PAGE / 2)

struct test_case {
    struct emulator_state emulator;
    struct processor real;
    struct executor executor;
    uint32_t word;
    uint64_t random, count;
    unsigned known_counts[FORM_COUNT]; /* Per form, the number of cases with a fully known result. */
};

INLINE bool memory_read_process(struct memory *memory, __u64 address, void *buffer, __u32 size)
{
    const struct test_case *test = (void *)((char *)memory - offsetof(struct test_case, emulator.memory));
    memset(buffer, 0, size);
    if (address >= EXECUTOR_DATA)
        memcpy(buffer, (const char *)test->real.data + (address - EXECUTOR_DATA), size);
    else if (address == EXECUTOR_CODE)
        memcpy(buffer, &test->real.code, sizeof(test->real.code));
    return true;
}

static uint64_t make_predicate(uint64_t active)
{
    return active < 64 ? (1ull << active) - 1 : ALL_BITS;
}

static void randomize_state(struct test_case *test)
{
    uint64_t *state = &test->random, pool[8];
    for (int i = 0; i < 8; i++)
        pool[i] = random_next_operand(state);
    for (int i = 0; i < 32; i++)
        test->real.general[i] = random_is_one_in(state, 4) ? pool[0] : random_next_operand(state);
    for (int i = 0; i < 32 * EXECUTOR_LANES; i++)
        test->real.vectors[i / EXECUTOR_LANES][i % EXECUTOR_LANES] = pool[random_next_word(state) % 8];
    for (int i = 0; i < 16; i++)
        test->real.predicates[i] = make_predicate(random_next_word(state) % 65);
    for (int i = 0; i < EXECUTOR_PAGE / 8; i++)
        test->real.data[i] = pool[random_next_word(state) % 8];
    test->real.pstate = (random_next_word(state) & A64_ALL_FLAGS) << A64_FLAGS_SHIFT;
    test->real.thread_pointer = MIDDLE + random_next_word(state) % 256;
}

/* Registers marked invalid get wrong values. */
static void load_vectors(struct test_case *test, bool has_unknown_bits)
{
    struct emulator_state *emulator = &test->emulator;
    uint64_t *state = &test->random, valid = has_unknown_bits ? random_next_word(state) : ALL_BITS;
    valid |= random_next_word(state);
    emulator->vector_length = 8ull * EXECUTOR_LANES;
    emulator->valid_vectors = valid;
    emulator->sve_vectors = UINT32_MAX;
    emulator->valid_predicates = valid >> 32;
    for (int i = 0; i < 32; i++)
        for (int lane = 0; lane < EXECUTOR_LANES; lane++)
            emulator->vectors[i][lane] =
                add_unknown_bits(state, test->real.vectors[i][lane] + (~valid >> i & 1), has_unknown_bits);
    for (int i = 0; i < 16; i++)
        emulator->predicates[i] = count_bits(test->real.predicates[i]) ^ (~valid >> (32 + i) & 1);
}

static void load_emulator(struct test_case *test, bool has_unknown_bits)
{
    struct emulator_state *emulator = &test->emulator;
    const struct processor *real = &test->real;
    uint64_t *state = &test->random;
    processor_prepare(&test->real, test->word);
    a64_start(emulator, EXECUTOR_INSTRUCTION, real->pstate, 1);
    emulator->thread_pointer = real->thread_pointer;
    emulator->pac_mask = EXECUTOR_PAC_MASK;
    emulator->zero_block_id = real->zero_block_id;
    memory_add_region(&emulator->memory, EXECUTOR_CODE, EXECUTOR_CODE + EXECUTOR_PAGE, ACCESS_READ | ACCESS_EXECUTE,
                      EXECUTOR_CODE);
    memory_add_region(&emulator->memory, EXECUTOR_DATA, EXECUTOR_DATA + EXECUTOR_PAGE, ACCESS_READ | ACCESS_WRITE, 0);
    struct value flags = add_unknown_bits(state, emulator->flags, has_unknown_bits);
    a64_set_flags(emulator, flags.bits, flags.unknown);
    for (int i = 0; i < 32; i++)
        a64_write(emulator, a64_map_sp(i), add_unknown_bits(state, real->general[i], has_unknown_bits));
    load_vectors(test, has_unknown_bits);
    for (uint64_t address = MIDDLE - 64; has_unknown_bits && address < MIDDLE + 64; address += 8)
        memory_store(&emulator->memory, value_from_bits(address), 8,
                     add_unknown_bits(state, real->data[(address - EXECUTOR_DATA) / 8], true));
    assert_int_equal(emulator_step(emulator), STEP_CONTINUE);
}

/* Adjusts a register, so that an access lies near a cache line boundary, or a branch targets empty code. */
static void redirect_access(struct test_case *test)
{
    uint64_t *state = &test->random, word = test->word;
    uint64_t tag = random_is_one_in(state, 2) ? random_next_word(state) << 56 : 0;
    uint64_t target_address = tag + MIDDLE - (random_is_one_in(state, 2) ? random_next_word(state) % 64 : 0);
    if (a64_matches(word, 0x0a000000, 0x08000000) || a64_matches(word, 0x9e000000, 0x84000000)) {
        load_emulator(test, false);
        test->emulator.address = a64_read_base(&test->emulator, word);
        emulator_step(&test->emulator);
        test->real.general[a64_get_rn(word)] += target_address - test->emulator.address.bits;
    } else if (a64_matches(word, 0xfe000000, 0xd6000000)) {
        test->real.general[a64_get_rn(word)] = test->real.general[A64_LINK] = tag + EXECUTOR_CODE + 64;
    } else if (a64_matches(word, 0xfff80000, 0xd5080000)) {
        test->real.general[a64_get_rd(word)] = target_address;
    }
}

/* The pointers here are not signed, so the real processor marks them as forged or traps. */
static bool is_authentication(uint32_t word)
{
    return a64_matches(word, 0xffffd000, 0xdac11000) || a64_matches(word, 0xfffffd9f, 0xd503219f) ||
           a64_matches(word, 0xfe000800, 0xd6000800);
}

/* Vector instructions and system registers are not checked for being allocated. Nor has every QEMU
 * the conditional branch with a hint. */
static bool may_be_undefined(uint32_t word)
{
    return a64_matches(word, 0x0e000000, 0x0e000000) || a64_matches(word, 0x1e000000, 0x04000000) ||
           a64_matches(word, 0xbe000000, 0x0c000000) || a64_matches(word, 0xfff00000, 0xd5300000) ||
           a64_matches(word, 0xff000010, 0x54000010) || is_authentication(word);
}

static void assert_known_bits(const struct test_case *test, struct value actual, uint64_t real, const char *name,
                              int number)
{
    uint64_t unchecked = is_authentication(test->word) ? EXECUTOR_PAC_MASK : 0;
    if ((actual.bits ^ real) & ~actual.unknown & ~unchecked)
        fail_msg("after %#x, %s %d is %#lx and not %#llx", test->word, name, number, real, actual.bits);
}

/* Returns whether the emulator state is fully known. */
static bool compare_states(struct test_case *test)
{
    struct emulator_state *emulator = &test->emulator;
    const struct processor *real = &test->real;
    uint64_t unknown = emulator->unknown_flags;
    assert_known_bits(test, value_from_bits(emulator->trace.ip), real->ip, "ip", 0);
    assert_known_bits(test, (struct value){emulator->flags, unknown}, real->pstate >> A64_FLAGS_SHIFT, "flags", 0);
    if (emulator->thread_pointer)
        assert_known_bits(test, value_from_bits(emulator->thread_pointer), real->thread_pointer, "thread pointer", 0);
    for (int i = 0; i < 32; i++) {
        assert_known_bits(test, a64_read(emulator, a64_map_sp(i)), real->general[i], "register", i);
        unknown |= a64_read(emulator, a64_map_sp(i)).unknown;
    }
    for (int i = 0; i < 32 * EXECUTOR_LANES; i++) {
        struct value lane = a64_read_sve_lane(emulator, i / EXECUTOR_LANES, i % EXECUTOR_LANES);
        assert_known_bits(test, lane, real->vectors[i / EXECUTOR_LANES][i % EXECUTOR_LANES], "lane", i);
        unknown |= i % EXECUTOR_LANES < 2 ? lane.unknown : 0;
    }
    for (int i = 0; i < 16; i++) {
        uint64_t active = a64_count_active_bytes(emulator, i);
        if (active != ALL_BITS)
            assert_known_bits(test, value_from_bits(make_predicate(active)), real->predicates[i], "predicate", i);
        unknown |= active == ALL_BITS;
    }
    for (int i = 0; i < EXECUTOR_PAGE / 8; i++) {
        struct value loaded;
        memory_load(&emulator->memory, value_from_bits(EXECUTOR_DATA + 8 * i), 8, &loaded);
        assert_known_bits(test, loaded, real->data[i], "word", i);
        unknown |= loaded.unknown;
    }
    return !unknown;
}

static bool is_empty_memory(uint64_t ip)
{
    return ip - EXECUTOR_CODE > EXECUTOR_INSTRUCTION - EXECUTOR_CODE &&
           ip - (EXECUTOR_CODE + EXECUTOR_PAGE) >= 2 * EXECUTOR_PAGE;
}

static void run_test_case(struct test_case *test)
{
    struct emulator_state *emulator = &test->emulator;
    size_t form;
    test->word = random_next_instruction(&test->random, &form);
    /* QEMU 7.2 aborts on some undefined instructions for half-precision scalars. */
    if (a64_matches(test->word, 0x9f7e0c00, 0x1e780800))
        return;
    randomize_state(test);
    redirect_access(test);
    bool has_unknown_bits = random_is_one_in(&test->random, 2);
    load_emulator(test, has_unknown_bits);
    int status = emulator_step(emulator);
    if ((status != STEP_CONTINUE && status != TRACE_END_LENGTH) || !is_empty_memory(emulator->trace.ip))
        return;
    /* Fill all cache lines now: a later fill would read the real processor's stores. */
    for (uint64_t offset = 0; offset < EXECUTOR_PAGE; offset += CACHE_LINE_SIZE)
        assert_true(memory_fetch_line(&emulator->memory, EXECUTOR_DATA + offset) >= CACHE_LINE_FIRST);
    int signal = executor_step(&test->executor, &test->real);
    if (signal == SIGILL && !may_be_undefined(test->word))
        fail_msg("%#x is undefined, but was interpreted", test->word);
    if (!signal && compare_states(test) && !has_unknown_bits && form < FORM_COUNT)
        test->known_counts[form]++;
}

static void test_known_bits_match_processor(void **state)
{
    struct test_case *test = *state;
    for (uint64_t index = 0; index < test->count; index++)
        run_test_case(test);

    /* An entirely unknown state would pass all comparisons. */
    for (size_t form = 0; form < FORM_COUNT; form++)
        if (!test->known_counts[form])
            fail_msg("%s never gave a known result", forms[form].name);
}

int main(int count, char **arguments)
{
    static struct test_case test;
    test.count = count > 1 ? strtoull(arguments[1], NULL, 10) : CASE_COUNT;
    AUTO_FREE char *program = concat(arguments[0], ".executor", NULL);
    executor_start(&test.executor, program, &test.real);
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(test_known_bits_match_processor, &test)};
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    executor_stop(&test.executor);
    return failures;
}
