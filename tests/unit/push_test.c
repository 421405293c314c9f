/* What no short recording reaches: a long duration, and one stack with megabytes of names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <endian.h>

#include "push/pyroscope.h"
#include "push/spool.h"

#define START (1700000000 * SECOND)

static void add_stack_of_long_names(struct recording *recording, unsigned depth)
{
    uint32_t binary = recording_add_binary(recording, BINARY_ANONYMOUS, "generated", "generated");
    uint32_t stack = RECORDING_NONE;
    for (unsigned level = 0; level < depth; level++) {
        AUTO_FREE char *name = string_format("f%u_%02000d", level, 0), *file = string_format("%s.c", name);
        struct recording_function function = {recording_intern(recording, name), recording_intern(recording, file), 1};
        struct recording_frame frame = {RECORDING_NONE, hash_table_intern(&recording->functions, &function), 0, 1};
        uint32_t location = recording_add_location(recording, binary, level);
        recording_get_location(recording, location)->frame = hash_table_intern(&recording->frames, &frame);
        stack = recording_add_stack(recording, stack, location);
    }
    recording_add_sample(recording, &(struct recording_sample){.stack = stack, .weight = {1, 1}});
}

static void test_a_long_recording_with_a_huge_stack_is_still_acceptable(void **state)
{
    (void)state;
    CLEANUP(recording_deinit) struct recording recording;
    recording_init(&recording);
    recording.start_time = START;
    recording.duration = 7200 * SECOND;
    recording_add_event(&recording, "cpu-clock", EVENT_TIME, 0);
    add_stack_of_long_names(&recording, 1000);

    char directory[] = "/tmp/push_test-XXXXXX";
    assert_non_null(mkdtemp(directory));
    AUTO_CLOSE int spool = open(directory, O_RDONLY | O_DIRECTORY);
    assert_null(pyroscope_spool_recording(&recording, "app", spool, 1));
    CLEANUP(file_names_deinit) struct file_names names = spool_list(spool);
    assert_int_equal(names.count, 1);
    AUTO_FREE struct bytes content = {0};
    struct spool_upload upload;
    assert_null(spool_read(spool, names.items[0], &content, &upload));
    file_remove_tree(AT_FDCWD, directory);

    assert_non_null(strstr(upload.address, "&from=1700006600&"));
    uint32_t size; /* gzip ends with it. */
    memcpy(&size, upload.content.data + upload.content.size - sizeof(size), sizeof(size));
    assert_in_range(le32toh(size), 1 << 20, 2 << 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_long_recording_with_a_huge_stack_is_still_acceptable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
