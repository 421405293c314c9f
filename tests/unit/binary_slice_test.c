/* The slice of a recording for one binary, beside a scan of the whole recording. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "random_values.h"
#include "recording/filter/binary_slice.h"
#include "recording/selection.h"

enum {
    BINARY_COUNT = 60, /* Binary 0 is in most stacks, and the last is in none. */
    ROW_COUNT = 2000,
};

static void add_random_rows(struct recording *recording)
{
    uint64_t random = 1;
    for (uint32_t i = 0; i < BINARY_COUNT; i++) {
        AUTO_FREE char *name = string_format("app%u", i);
        recording_add_elf(recording, name, "", name);
    }
    for (uint32_t row = 0; row < ROW_COUNT; row++) {
        uint32_t binaries[] = {0, random_next_word(&random) % (BINARY_COUNT - 1),
                               random_next_word(&random) % (BINARY_COUNT - 1)};
        uint32_t stack = RECORDING_NONE;
        for (uint32_t depth = random_next_word(&random) % 8; depth; depth--) {
            uint32_t binary = binaries[random_next_word(&random) % ARRAY_SIZE(binaries)];
            stack = recording_add_stack(recording, stack, recording_add_location(recording, binary, row % 2));
        }
        recording_add_sample(recording, &(struct recording_sample){stack, .tid = row, .weight = {1, row}});
        recording_add_range(recording, &(struct recording_range){row, .binary = binaries[row % 2], .weight = {1, 1}});
    }
}

static void assert_same_stack(const struct recording *view, uint32_t stack, const struct recording *recording,
                              uint32_t expected_stack)
{
    for (; expected_stack != RECORDING_NONE; expected_stack = recording_get_stack(recording, expected_stack)->caller) {
        assert_true(stack < view->stacks.count);
        const struct recording_stack *row = recording_get_stack(view, stack);
        assert_int_equal(row->location, recording_get_stack(recording, expected_stack)->location);
        assert_true(row->caller == RECORDING_NONE || row->caller < stack);
        stack = row->caller;
    }
    assert_int_equal(stack, RECORDING_NONE);
}

static void assert_has_only_rows_of(const struct recording *view, const struct recording *recording, uint32_t binary)
{
    AUTO_FREE bool *has_binary = selection_find_stacks_through(recording, binary);
    size_t sample_count = 0, range_count = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, expected, recording->samples) {
        if (expected->stack == RECORDING_NONE || !has_binary[expected->stack])
            continue;
        assert_true(sample_count < view->samples.count);
        const struct recording_sample *sample = hash_table_at(&view->samples, sample_count++);
        assert_int_equal(sample->weight.period, expected->weight.period);
        assert_same_stack(view, sample->stack, recording, expected->stack);
    }
    HASH_TABLE_FOR_EACH (struct recording_range, expected, recording->ranges) {
        if (expected->binary != binary)
            continue;
        assert_true(range_count < view->ranges.count);
        assert_memory_equal(hash_table_at(&view->ranges, range_count++), expected, sizeof(*expected));
    }
    assert_int_equal(view->samples.count, sample_count);
    assert_int_equal(view->ranges.count, range_count);
}

static void test_slices_have_the_rows_of_their_binary_in_order(void **state __attribute__((unused)))
{
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    add_random_rows(&recording);
    CLEANUP(binary_row_index_deinit) struct binary_row_index index;
    binary_row_index_init(&index, &recording);
    binary_row_index_add_samples(&index, &recording);
    for (uint32_t binary = 0; binary < BINARY_COUNT; binary++) {
        CLEANUP(binary_slice_deinit) struct binary_slice slice;
        binary_slice_init(&slice, &recording, &index.items[binary]);
        if (binary)
            assert_has_only_rows_of(&slice.recording, &recording, binary);
        else
            assert_memory_equal(&slice.recording, &recording, sizeof(recording));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_slices_have_the_rows_of_their_binary_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
