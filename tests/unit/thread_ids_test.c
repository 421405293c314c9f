/* The limits on the sample rows that thread IDs add to a sum. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "recording/selection.h"
#include "recording/sum.h"

struct thread_load {
    uint32_t first_tid, thread_count;
    uint32_t row_count; /* Of each thread. */
};

/* Adds a part in which each thread is a process, and has one sample in each row. */
static void add_part(struct recording_sum *sum, struct thread_load load)
{
    CLEANUP(recording_deinit) struct recording part;
    recording_init(&part);
    recording_add_event(&part, "cpu-clock", EVENT_TIME, 0);
    uint32_t binary = recording_add_binary(&part, BINARY_UNREAD, "app", "app");
    for (uint32_t row = 0; row < load.row_count; row++) {
        uint32_t stack = recording_add_stack(&part, RECORDING_NONE, recording_add_location(&part, binary, row));
        for (uint32_t tid = load.first_tid; tid < load.first_tid + load.thread_count; tid++)
            recording_add_sample(&part, &(struct recording_sample){stack, .pid = tid, .tid = tid, .weight = {1, 1}});
    }
    assert_null(recording_sum_add(sum, &part));
}

static uint64_t count_samples(const struct recording *recording, uint32_t tid)
{
    CLEANUP(hash_table_deinit) struct hash_table tids = HASH_TABLE_OF_KEYS(uint32_t);
    hash_table_intern(&tids, &tid);
    return selection_sum_weights(&(struct sample_selection){recording, .tids = &tids}).count;
}

static void test_sum_of_fork_storms_stays_bounded_while_it_is_built(void **state)
{
    (void)state;
    CLEANUP(recording_deinit) struct recording total;
    recording_init(&total);
    struct recording_sum sum = {.recording = &total};
    for (uint32_t part = 0; part < 20; part++) {
        add_part(&sum, (struct thread_load){1, 1, 2});
        add_part(&sum, (struct thread_load){2 + 10000 * part, 10000, 1});
        assert_in_range(total.samples.count, 1, 1 << 16);
    }
    assert_null(recording_sum_finish(&sum));
    assert_int_equal(count_samples(&total, 1), 40);
    assert_int_equal(count_samples(&total, 0), 200000 - 4095);
}

static void test_threads_with_many_stacks_are_limited_by_their_rows(void **state)
{
    (void)state;
    CLEANUP(recording_deinit) struct recording total;
    recording_init(&total);
    struct recording_sum sum = {.recording = &total};
    add_part(&sum, (struct thread_load){1, 130, 1 << 14});
    assert_null(recording_sum_finish(&sum));
    assert_int_equal(count_samples(&total, 127), 1 << 14);
    assert_int_equal(count_samples(&total, 0), 2 << 14);
}

static void test_stack_limit_removes_all_ids(void **state)
{
    (void)state;
    CLEANUP(recording_deinit) struct recording total;
    recording_init(&total);
    struct recording_sum sum = {&total, .stack_limit = 1 << 16};
    for (uint32_t part = 0; part < 3; part++)
        add_part(&sum, (struct thread_load){1 + 40 * part, 40, 1000});
    assert_true(sum.omits_thread_ids && !sum.depth);
    assert_int_equal(total.samples.count, 1000);
    assert_int_equal(count_samples(&total, 0), 120000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sum_of_fork_storms_stays_bounded_while_it_is_built),
        cmocka_unit_test(test_threads_with_many_stacks_are_limited_by_their_rows),
        cmocka_unit_test(test_stack_limit_removes_all_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
