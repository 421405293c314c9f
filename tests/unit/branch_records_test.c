/* Hardware branch records become address ranges, and dropped entries are counted by reason. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "import/branch_records.h"

enum {
    PROGRAM_FILE,
    UNREAD_FILE,
    LINK_OFFSET = 0x1000,
    PERIOD = 6,
};

#define JUMP(from, to) ((struct branch_entry){{from, PROGRAM_FILE}, {to, PROGRAM_FILE}, false})

static uint32_t resolve_location(void *context, struct branch_location location, uint64_t *address)
{
    (void)context;
    *address = location.address + LINK_OFFSET;
    return location.file;
}

/* Initializes `recording` from one record. Returns the sample's `has_branch_record`. */
static bool import_record(struct recording *recording, struct branch_record record)
{
    recording_init(recording);
    recording_add_elf(recording, "id", "hash", "program");
    recording_add_binary(recording, BINARY_UNREAD, "library", "library");
    CLEANUP(branch_records_deinit) struct branch_records records;
    branch_records_init(&records);
    struct recording_sample sample = {.weight = {1, PERIOD}};
    branch_records_add(&records, &record, &sample);
    branch_records_finish(&records, resolve_location, NULL, recording);
    return sample.has_branch_record;
}

/* A `target` of 0 means none. */
static const struct recording_range *get_range(const struct recording *recording, uint64_t first, uint64_t last,
                                               uint64_t target)
{
    struct recording_range key = {first + LINK_OFFSET, last + LINK_OFFSET, target ? target + LINK_OFFSET : 0,
                                  .target_binary = target ? PROGRAM_FILE : RECORDING_NONE, .is_branch_record = true};
    uint32_t index = hash_table_find(&recording->ranges, &key);
    assert_int_not_equal(index, HASH_TABLE_NONE);
    return hash_table_at(&recording->ranges, index);
}

static void test_ranges_share_the_period_and_keep_mispredictions(void **state)
{
    (void)state;
    struct branch_entry entries[] = {JUMP(50, 10), JUMP(30, 40), JUMP(15, 20)};
    entries[0].is_mispredicted = entries[1].is_mispredicted = true;
    CLEANUP(recording_deinit) struct recording recording;
    assert_true(import_record(&recording, (struct branch_record){entries, ARRAY_SIZE(entries), false}));
    assert_int_equal(recording.ranges.count, 3);
    assert_int_equal(get_range(&recording, 15, 15, 20)->mispredicted_period, 0);
    assert_int_equal(get_range(&recording, 20, 30, 40)->mispredicted_period,
                     PERIOD * RECORDING_BRANCH_RECORD_SCALE / 2);
    assert_int_equal(get_range(&recording, 40, 50, 0)->mispredicted_period, 0);
    assert_int_equal(get_range(&recording, 20, 30, 40)->weight.period, PERIOD * RECORDING_BRANCH_RECORD_SCALE / 2);
}

static void test_kernel_entries_and_duplicates_do_not_split_a_range(void **state)
{
    (void)state;
    struct branch_entry entries[] = {JUMP(30, 40), JUMP(30, 40), JUMP(0, 25), JUMP(25, 0), JUMP(15, 20)};
    entries[2].from.file = entries[3].to.file = BRANCH_FILE_KERNEL;
    CLEANUP(recording_deinit) struct recording recording;
    import_record(&recording, (struct branch_record){entries, ARRAY_SIZE(entries), false});
    assert_int_equal(recording.ranges.count, 2);
    assert_int_equal(get_range(&recording, 20, 30, 0)->weight.count, 1);
    assert_int_equal(recording_get_counter(&recording, "branch_records.dropped.kernel"), 2);
    assert_int_equal(recording_get_counter(&recording, "branch_records.dropped.duplicate"), 1);
}

static void test_repeated_back_edge_is_a_loop(void **state)
{
    (void)state;
    struct branch_entry entries[] = {JUMP(30, 20), JUMP(30, 20), JUMP(30, 20), JUMP(30, 20)};
    CLEANUP(recording_deinit) struct recording recording;
    import_record(&recording, (struct branch_record){entries, ARRAY_SIZE(entries), false});
    assert_int_equal(get_range(&recording, 20, 30, 20)->weight.count, 2);
    assert_int_equal(recording_sum_counters(&recording, "branch_records.dropped."), 0);
}

static void test_backward_range_splits_the_record(void **state)
{
    (void)state;
    struct branch_entry entries[] = {JUMP(50, 10), JUMP(30, 40), JUMP(80, 90), JUMP(60, 70)};
    CLEANUP(recording_deinit) struct recording recording;
    import_record(&recording, (struct branch_record){entries, ARRAY_SIZE(entries), false});
    assert_int_equal(recording.ranges.count, 4);
    assert_int_equal(get_range(&recording, 30, 30, 40)->weight.count, 1);
    assert_int_equal(get_range(&recording, 70, 80, 0)->weight.count, 1);
    assert_int_equal(recording_get_counter(&recording, "branch_records.dropped.discontinuous"), 1);
}

static void test_call_to_unread_binary_keeps_its_target(void **state)
{
    (void)state;
    struct branch_entry entries[] = {JUMP(50, 10), JUMP(95, 35), JUMP(30, 90)};
    entries[1].from.file = entries[2].to.file = UNREAD_FILE;
    CLEANUP(recording_deinit) struct recording recording;
    import_record(&recording, (struct branch_record){entries, ARRAY_SIZE(entries), false});
    assert_int_equal(recording.ranges.count, 2);
    assert_int_equal(((struct recording_range *)hash_table_at(&recording.ranges, 1))->target_binary, UNREAD_FILE);
    assert_int_equal(recording_get_counter(&recording, "branch_records.dropped.no_binary"), 1);
}

static void test_filtered_record_leaves_a_plain_sample(void **state)
{
    (void)state;
    struct branch_entry entries[] = {JUMP(30, 40), JUMP(15, 20)};
    CLEANUP(recording_deinit) struct recording recording;
    assert_false(import_record(&recording, (struct branch_record){entries, ARRAY_SIZE(entries), true}));
    assert_int_equal(recording.ranges.count, 0);
    assert_int_equal(recording_get_counter(&recording, "branch_records.dropped.filtered"), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ranges_share_the_period_and_keep_mispredictions),
        cmocka_unit_test(test_kernel_entries_and_duplicates_do_not_split_a_range),
        cmocka_unit_test(test_repeated_back_edge_is_a_loop),
        cmocka_unit_test(test_backward_range_splits_the_record),
        cmocka_unit_test(test_call_to_unread_binary_keeps_its_target),
        cmocka_unit_test(test_filtered_record_leaves_a_plain_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
