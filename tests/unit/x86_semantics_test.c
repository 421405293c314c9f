/* Differential test of the x86-64 interpreter against the host processor, with random instructions and operands. Every
 * bit that the interpreter reports as known must match, even if some inputs were unknown. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include <sys/mman.h>

#include <cmocka.h>

#include "x86_64/interpreter.h"
#include "x86_encodings.h"
#include "x86_processor.h"

/* Some operations have very few encodings, so many encodings are generated, and the cases per operation are capped. */
#ifdef SANITIZED
#define ENCODING_COUNT 3000000
#define CASES_PER_OPERATION 300
#else
#define ENCODING_COUNT 10000000
#define CASES_PER_OPERATION 5000
#endif
#define DATA_SIZE 1024

struct test_case {
    struct emulator_state emulator;
    struct processor real;
    struct reference_instruction reference;
    uint8_t *code, *data; /* Below 2 GiB, so that every addressing mode reaches them. */
    uint64_t random;
    unsigned case_counts[X86_PREFIX + 1];
    unsigned known_counts[X86_BY_REG]; /* Per operation, the number of cases with a fully known result. */
};

INLINE bool memory_read_process(struct memory *memory, __u64 address, void *buffer, __u32 size)
{
    (void)memory;
    memcpy(buffer, (void *)address, size);
    return true;
}

static void randomize_state(struct test_case *test)
{
    uint64_t *state = &test->random;
    test->real.ip = (uintptr_t)test->code;
    test->real.flags = random_next_word(state) & 0x8d5;
    for (int i = 0; i < 16; i++)
        test->real.general[i] = random_next_operand(state);
    for (int i = 0; i < 8; i++)
        test->real.masks[i] = random_next_operand(state);
    uint64_t pool[8];
    for (int i = 0; i < 8; i++)
        pool[i] = random_is_one_in(state, 4) ? test->real.general[0] : random_next_operand(state);
    for (int i = 0; i < 32 * 4; i++)
        test->real.vectors[i / 4][i % 4] = pool[random_next_word(state) % 8];
    for (int i = 0; i < DATA_SIZE / 8; i++)
        ((uint64_t *)test->data)[i] = pool[random_next_word(state) % 8];
}

static uint64_t compute_address(const struct test_case *test, const ZydisDecodedOperandMem *operand)
{
    int base = get_general_register_number(operand->base), index = get_general_register_number(operand->index);
    uint64_t next = test->real.ip + test->reference.instruction.length;
    return (base >= 0       ? test->real.general[base]
            : operand->base ? next
                            : 0) +
           (index >= 0 ? test->real.general[index] * operand->scale : 0) + operand->disp.value;
}

/* Adjusts a register or the displacement, so that `operand` lies near a cache line boundary. */
static void redirect_access(struct test_case *test, ZydisDecodedOperandMem *operand)
{
    uint64_t target_address = (uintptr_t)test->data + DATA_SIZE / 2;
    target_address -= random_is_one_in(&test->random, 2) ? random_next_word(&test->random) % 64 : 0;
    int base = get_general_register_number(operand->base), index = get_general_register_number(operand->index);
    if (index >= 0)
        test->real.general[index] = random_next_word(&test->random) % 16 - 8;
    if (base >= 0) {
        test->real.general[base] += target_address - compute_address(test, operand);
    } else {
        operand->disp.value += target_address - compute_address(test, operand);
        memcpy(test->code + test->reference.instruction.raw.disp.offset, &operand->disp.value, 4);
    }
}

/* Redirects the memory operands into test->data. Returns false if the instruction can access other memory. */
static bool restrict_accesses(struct test_case *test)
{
    struct reference_instruction *reference = &test->reference;
    if (reference->instruction.attributes & (ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS) ||
        reference->instruction.address_width != 64)
        return false;
    if (reference->instruction.meta.category == ZYDIS_CATEGORY_STRINGOP)
        test->real.general[1] %= 9;
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < reference->instruction.operand_count; i++) {
            ZydisDecodedOperandMem *operand = &reference->operands[i].mem;
            if (reference->operands[i].type != ZYDIS_OPERAND_TYPE_MEMORY || operand->type == ZYDIS_MEMOP_TYPE_AGEN)
                continue;
            if (pass == 0)
                redirect_access(test, operand);
            else if (compute_address(test, operand) - (uintptr_t)test->data - DATA_SIZE / 4 > DATA_SIZE / 2)
                return false;
        }
    }
    return true;
}

static void load_emulator(struct test_case *test, bool has_unknown_bits)
{
    struct emulator_state *emulator = &test->emulator;
    uint64_t code = (uintptr_t)test->code, data = (uintptr_t)test->data;
    bool has_unknown_flags = has_unknown_bits && random_is_one_in(&test->random, 2);
    x86_start(emulator, code, test->real.flags, 1);
    emulator->unknown_flags = has_unknown_flags ? random_next_word(&test->random) & X86_ALL_FLAGS : 0;
    emulator->flags ^= emulator->unknown_flags & random_next_word(&test->random) & ~X86_PARITY;
    emulator->parity_source ^= (__u8)(emulator->unknown_flags & X86_PARITY);
    memory_add_region(&emulator->memory, code, code + MIN_PAGE_SIZE, ACCESS_READ | ACCESS_EXECUTE, code);
    memory_add_region(&emulator->memory, data, data + DATA_SIZE, ACCESS_READ | ACCESS_WRITE, 0);
    for (int i = 0; i < 16; i++)
        x86_write(emulator, 8 * i, add_unknown_bits(&test->random, test->real.general[i], has_unknown_bits));
    emulator->valid_masks = has_unknown_bits ? random_next_word(&test->random) : UINT8_MAX;
    for (int i = 0; i < 8; i++)
        emulator->masks[i] =
            add_unknown_bits(&test->random, test->real.masks[i] + !(emulator->valid_masks >> i & 1), has_unknown_bits);
    emulator->valid_vectors = has_unknown_bits ? random_next_word(&test->random) : ALL_BITS;
    emulator->valid_vectors |= random_next_word(&test->random);
    for (int i = 0; i < 32 * 4; i++) {
        bool valid = emulator->valid_vectors >> (i / 4 + i % 4 / 2 * 32) & 1;
        emulator->vectors[i / 4].lanes[i % 4] =
            add_unknown_bits(&test->random, test->real.vectors[i / 4][i % 4] + !valid, has_unknown_bits);
    }
    for (uint64_t address = data + DATA_SIZE / 2 - 64; has_unknown_bits && address < data + DATA_SIZE / 2 + 64;
         address += 8)
        memory_store(&emulator->memory, value_from_bits(address), 8,
                     add_unknown_bits(&test->random, *(uint64_t *)address, true));
}

static void assert_known_bits(const struct test_case *test, struct value actual, uint64_t real, const char *name,
                              int number)
{
    if ((actual.bits ^ real) & ~actual.unknown)
        fail_msg("after %s (%#llx...), %s %d is %#lx and not %#llx", reference_format(&test->reference, (char[256]){0}),
                 (__u64)__builtin_bswap64(word_load(test->code)), name, number, real, actual.bits);
}

static void compare_states(struct test_case *test)
{
    static const uint16_t flag_of_condition[] = {[0] = 0x800, [2] = 1, [4] = 0x40, [8] = 0x80, [10] = 4};
    struct emulator_state *emulator = &test->emulator;
    assert_known_bits(test, value_from_bits(emulator->trace.ip), test->real.ip, "ip", 0);
    for (int i = 0; i < 16; i++)
        assert_known_bits(test, x86_read(emulator, 8 * i), test->real.general[i], "register", i);
    for (int i = 0; i <= 10; i++) {
        struct value condition = x86_evaluate_condition(emulator, i);
        if (flag_of_condition[i] && !condition.unknown)
            assert_known_bits(test, condition, !!(test->real.flags & flag_of_condition[i]), "condition", i);
    }
    for (int i = 0; i < 8; i++)
        assert_known_bits(test, x86_read_mask(emulator, i), test->real.masks[i], "mask", i);
    for (unsigned i = 0; i < harness.vector_count; i++)
        for (unsigned lane = 0; lane < harness.lane_count; lane++)
            assert_known_bits(test, x86_read_lane(emulator, 8 * i, lane), test->real.vectors[i][lane], "vector", i);
    for (int offset = 0; offset < DATA_SIZE; offset += 8) {
        assert_int_equal(x86_load(emulator, value_from_bits((uintptr_t)test->data + offset), 8), STEP_CONTINUE);
        assert_known_bits(test, x86_read(emulator, X86_MEMORY), word_load(test->data + offset), "memory", offset);
    }
}

static bool is_fully_known(struct emulator_state *emulator)
{
    uint64_t unknown = 0;
    for (int i = 0; i < 16; i++)
        unknown |= x86_read(emulator, 8 * i).unknown | x86_read_lane(emulator, 8 * i, 0).unknown;
    return !unknown;
}

static void run_test_case(struct test_case *test)
{
    struct emulator_state *emulator = &test->emulator;
    _Alignas(8) uint8_t bytes[ENCODING_SIZE];
    random_next_encoding(&test->random, bytes);
    memcpy(emulator->window, bytes, ENCODING_SIZE);
    emulator->window_position = 0;
    x86_decode(emulator);
    unsigned *case_counts = &test->case_counts[emulator->instruction.operation];
    if (*case_counts == CASES_PER_OPERATION || !reference_decode(&test->reference, bytes, ENCODING_SIZE))
        return;
    ++*case_counts;
    memcpy(test->code, bytes, ENCODING_SIZE);
    randomize_state(test);
    if (!restrict_accesses(test))
        return;
    bool has_unknown_bits = random_is_one_in(&test->random, 2);
    load_emulator(test, has_unknown_bits);
    while (x86_get_instruction(emulator, emulator->cursor)->operation == X86_UNDECODED)
        assert_int_equal(emulator_step(emulator), STEP_CONTINUE);
    uint8_t operation = x86_get_instruction(emulator, emulator->cursor)->operation;
    int status = emulator_step(emulator);
    if (status == TRACE_END_FAULT && operation == X86_DIVIDE)
        assert_int_not_equal(processor_step(&test->real), SIGTRAP);
    /* A jump to itself would never return from processor_step(). */
    if ((status != STEP_CONTINUE && status != TRACE_END_LENGTH) || emulator->trace.ip == test->real.ip)
        return;
    int signal = processor_step(&test->real);
    if (signal == SIGFPE && operation == X86_DIVIDE)
        assert_false(is_fully_known(emulator));
    if (signal != SIGTRAP)
        return;
    compare_states(test);
    test->known_counts[operation] += !has_unknown_bits && is_fully_known(emulator);
}

static void test_known_bits_match_processor(void **unused)
{
    (void)unused;
    static struct test_case test;
    test.code = mmap(NULL, 2 * MIN_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    assert_int_equal(mprotect(test.code, MIN_PAGE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
    test.data = test.code + MIN_PAGE_SIZE;
    processor_init();
    for (int index = 0; index < ENCODING_COUNT; index++)
        run_test_case(&test);

    /* An entirely unknown state would pass all comparisons. */
    for (int operation = X86_MOVE; operation < X86_BY_REG; operation++) {
        bool needs_avx2 =
            (operation >= X86_AND_NOT && operation <= X86_CLEAR_LOWEST_BIT) || operation == X86_VECTOR_ZERO_UPPER;
        bool needs_avx512 = (operation >= X86_MASK_FROM_INTEGER && operation <= X86_MASK_COMPARE_BYTES) ||
                            operation == X86_VECTOR_MOVE_BYTES;
        if ((needs_avx2 && !__builtin_cpu_supports("avx2")) || (needs_avx512 && !__builtin_cpu_supports("avx512bw")))
            continue;
        if (!test.known_counts[operation])
            fail_msg("operation %d never gave a known result", operation);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_known_bits_match_processor)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
