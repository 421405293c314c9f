/* Hash tables, text that is safe to show, and workers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <sys/mman.h>

#include "binary/perf_map.h"
#include "util/container/hash_table.h"
#include "util/file.h"
#include "util/process/worker.h"
#include "util/text/text.h"

struct entry {
    uint64_t key;
    uint64_t value;
};

static void test_hash_table_indexes_survive_growth(void **state)
{
    (void)state;
    CLEANUP(hash_table_deinit) struct hash_table table = HASH_TABLE_OF(struct entry, value);
    assert_int_equal(hash_table_find(&table, &(uint64_t){1}), HASH_TABLE_NONE);
    for (int round = 0; round < 2; round++)
        for (uint64_t i = 0; i < 300000; i++)
            ((struct entry *)hash_table_upsert(&table, &(uint64_t){i << 32}))->value += i;
    assert_int_equal(table.count, 300000);
    for (uint64_t i = 0; i < table.count; i++) {
        assert_int_equal(hash_table_find(&table, &(uint64_t){i << 32}), i);
        assert_int_equal(((struct entry *)hash_table_at(&table, i))->value, 2 * i);
    }
}

static void assert_converted(char *(*convert)(const char *), const char *text, const char *expected)
{
    AUTO_FREE char *converted = convert(text);
    assert_string_equal(converted, expected);
}

static void test_control_characters_and_invalid_utf8_are_replaced(void **state)
{
    (void)state;
    assert_converted(text_make_printable, "caf\xc3\xa9 \xe6\x97\xa5", "caf\xc3\xa9 \xe6\x97\xa5");
    assert_converted(text_make_printable, "a\033[2J\n\x7f", "a?[2J??");
    assert_converted(text_make_printable, "\xc2\x9b \xff \xe6\x97", "?? ? ??");
    assert_converted(text_make_printable, "\xf0\x9f\x94\xa5 \xc2\xa0", "\xf0\x9f\x94\xa5 \xc2\xa0");
    /* Overlong forms of '/', a surrogate, a code point above U+10FFFF, U+2028 and U+FFFF. */
    assert_converted(text_make_printable, "\xc0\xaf \xe0\x80\xaf \xf0\x80\x80\xaf", "?? ??? ????");
    assert_converted(text_make_printable, "\xed\xa0\x80 \xf4\x90\x80\x80", "??? ????");
    assert_converted(text_make_printable, "\xe2\x80\xa8 \xef\xbf\xbf", "??? ???");
    assert_converted(text_make_file_name, "../x/y", "_._x_y");
    assert_converted(text_make_file_name, "", "_");
}

static void test_string_format_accepts_all_conversions(void **state)
{
    (void)state;
    AUTO_FREE char *text = string_format("%zu %.*s %s", (size_t)7, 2, "abc", "end");
    assert_string_equal(text, "7 ab end");
}

static void test_file_over_size_limit_is_refused(void **state)
{
    (void)state;
    AUTO_CLOSE int file = memfd_create("file", 0);
    assert_int_equal(ftruncate(file, (1 << 30) + 1), 0);
    CLEANUP(perf_map_deinit) struct perf_map list;
    AUTO_ERROR struct error *error = perf_map_init(&list, file);
    assert_string_equal(error->message, "the perf map is larger than the limit of 1 GiB");
    assert_int_equal(lseek(file, 0, SEEK_CUR), 0);
}

static struct error *print_own_status(void *hidden, FILE *output)
{
    if (fcntl(*(int *)hidden, F_GETFD) >= 0)
        return error_create("a descriptor stayed open");
    AUTO_FREE struct bytes status = {0};
    TRY(file_read(AT_FDCWD, "/proc/self/status", &status));
    fputs(status.data, output);
    return NULL;
}

static struct error *terminate_worker(void *argument, FILE *output)
{
    (void)argument, (void)output;
    raise(SIGKILL);
    return NULL;
}

static struct error *write_past_limit(void *argument, FILE *output)
{
    (void)argument;
    return pwrite(fileno(output), "", 1, 16LL << 30) == 1 ? NULL : error_system("cannot write");
}

static struct error *run_worker(struct error *(*run)(void *, FILE *), void *argument, struct bytes *output)
{
    struct worker worker;
    assert_null(worker_start(&worker, &(struct worker_job){run, argument, .descriptor = -1}));
    return worker_finish(&worker, output);
}

static void test_worker_has_no_capabilities_or_other_descriptors(void **state)
{
    (void)state;
    AUTO_CLOSE int hidden = open("/dev/null", O_RDONLY);
    AUTO_FREE struct bytes output = {0};
    assert_null(run_worker(print_own_status, &hidden, &output));
    assert_non_null(strstr(output.data, "CapPrm:\t0000000000000000\nCapEff:\t0000000000000000"));
    assert_non_null(strstr(output.data, "NoNewPrivs:\t1"));
}

static void test_signal_and_output_limit_of_worker_are_errors(void **state)
{
    (void)state;
    AUTO_FREE struct bytes output = {0};
    AUTO_ERROR struct error *signal_error = run_worker(terminate_worker, NULL, &output);
    assert_non_null(strstr(signal_error->message, "was killed (SIGKILL)"));
    AUTO_ERROR struct error *limit_error = run_worker(write_past_limit, NULL, &output);
    assert_non_null(strstr(limit_error->message, "(File size limit exceeded); it may take 600 s and write 16 GiB"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hash_table_indexes_survive_growth),
        cmocka_unit_test(test_control_characters_and_invalid_utf8_are_replaced),
        cmocka_unit_test(test_string_format_accepts_all_conversions),
        cmocka_unit_test(test_file_over_size_limit_is_refused),
        cmocka_unit_test(test_worker_has_no_capabilities_or_other_descriptors),
        cmocka_unit_test(test_signal_and_output_limit_of_worker_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
