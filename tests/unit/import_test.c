/* Unit tests of the import parsers: the line reader, cells, and the lines of `perf script`. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <sys/mman.h>

#include "import/pc_list/columns.h"
#include "import/perf/perf_reader.h"

static void open_string(struct line_reader *lines, const char *input, size_t size)
{
    AUTO_CLOSE int file = memfd_create("text", 0);
    assert_int_equal(write(file, input, size), size);
    AUTO_FREE char *path = string_format("/proc/self/fd/%d", file);
    assert_null(line_reader_init(lines, path));
    lines->name = "text";
}

/* The first line's length moves each kind of line end across the end of the buffer. */
static void test_lines_span_buffer_refills(void **state)
{
    (void)state;
    enum {
        ROUNDS = 120000
    };
    static const char round[] = "a\r\nbb\rccc\n";
    AUTO_FREE char *input = xmalloc((ROUNDS + 2) * sizeof(round));
    for (size_t shift = 0; shift < sizeof(round); shift++) {
        char *end = stpcpy((char *)memset(input, 'x', shift) + shift, "\n"), *line;
        for (int i = 0; i < ROUNDS; i++)
            end = stpcpy(end, round);
        CLEANUP(line_reader_deinit) struct line_reader lines;
        open_string(&lines, input, end - input - 1);
        assert_null(line_reader_read_line(&lines, &line));
        for (size_t i = 0; !line_reader_read_line(&lines, &line) && line; i++)
            assert_int_equal(strlen(line), i % 3 + 1);
        assert_int_equal(lines.number, 3 * ROUNDS + 1);
    }
}

static void test_line_limit_is_exact(void **state)
{
    (void)state;
    AUTO_FREE char *input = memset(xmalloc(2 * LINE_LIMIT + 2), 'x', 2 * LINE_LIMIT + 2);
    input[LINE_LIMIT] = '\n';
    CLEANUP(line_reader_deinit) struct line_reader lines;
    open_string(&lines, input, 2 * LINE_LIMIT + 2);
    char *line;
    assert_null(line_reader_read_line(&lines, &line));
    assert_int_equal(strlen(line), LINE_LIMIT);
    AUTO_ERROR struct error *error = line_reader_read_line(&lines, &line);
    assert_true(error && strstr(error->message, "line 2: the line is longer"));
}

static struct cell make_cell(const char *input)
{
    return (struct cell){input, strlen(input), 0};
}

static void test_invalid_numbers_are_rejected(void **state)
{
    (void)state;
    uint64_t value;
    assert_true(cell_parse_address(make_cell("0XfFfFffff0123AbCd"), &value) && value == 0xffffffff0123abcd);
    assert_true(cell_parse_count(make_cell("18446744073709551615"), &value) && value == UINT64_MAX);
    assert_true(cell_parse_count(make_cell("1.5E+03"), &value) && value == 1500);
    const char *addresses[] = {"", "0x", "0x0x1", "-1", "12g", "1ffffffffffffffff"};
    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
        assert_false(cell_parse_address(make_cell(addresses[i]), &value));
    const char *counts[] = {"", "1.5", "1.000", "1e3", "0x10", "1e+99", "18446744073709551616"};
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        assert_false(cell_parse_count(make_cell(counts[i]), &value));
}

static void assert_header(const char *input, const char *command, const char *event, uint64_t period, const char *frame)
{
    AUTO_FREE char *line = xstrdup(input);
    struct perf_header header;
    perf_header_parse(line, false, &header);
    assert_string_equal(perf_field_terminate(header.command), command);
    assert_string_equal(perf_field_terminate(header.event), event);
    assert_int_equal(header.period, period);
    assert_string_equal(perf_field_terminate(header.frame), frame);
}

static void test_command_may_resemble_other_fields(void **state)
{
    (void)state;
    assert_header("    tmux: server   812 [001]  5.000001:       1000 cycles:P:            401000 f (/a)",
                  "tmux: server", "cycles:P", 1000, "401000 f (/a)");
    assert_header("              dd            401000 add", "dd", "", 0, "401000 add");
    assert_header("        worker 7            401000", "worker 7", "", 0, "401000");
    assert_header("             123   456     250000            401000", "123", "", 250000, "401000");
    assert_header("sh 1 [000] 5.0: sched:sched_switch: prev_comm=sh prev_pid=1", "sh", "sched:sched_switch", 0, "");
}

/* Under the sanitizers, this shows that corrupt input causes no invalid memory access. */
static void test_corrupt_input_is_parsed_or_rejected(void **state)
{
    (void)state;
    static const char valid_input[] =
        "a b 1/2 [003] 4.5: PERF_RECORD_MMAP2 1/1: [0x1000(0x1000) @ 0 <ab>]: r-xp [x]\n"
        "a b     1 4.5:       9 cpu/cycles/p: \n\t            1010 f<void (*)()>+0x10 (inlined)\n"
        "\t            1010 g+0x10 ([x])\n  a.c:1\n\n\"pc\",'count'\n1. 0x10,3 # c\n2. 0x1a,4\n";
    static const char replacements[] = "\n\t ()[]:+\"1.";
    struct elf_summary image = {.segment_count = 1, .segments = {{.size = 0x100}}};
    size_t list_start = strchr(valid_input, '"') - valid_input, parsed_count = 0, rejected_count = 0;
    for (size_t i = 0; i < (sizeof(valid_input) - 1) * (sizeof(replacements) - 1); i += 3) {
        AUTO_FREE char *input = xstrdup(valid_input);
        size_t position = i / (sizeof(replacements) - 1);
        input[position] = replacements[i % (sizeof(replacements) - 1)];
        CLEANUP(line_reader_deinit) struct line_reader lines;
        open_string(&lines, position < list_start ? input : input + list_start,
                    position < list_start ? list_start : strlen(input + list_start));
        perf_reader_recognize(&lines, false);
        CLEANUP(recording_deinit) struct recording recording;
        recording_init(&recording);
        CLEANUP(perf_text_deinit) struct perf_text parsed;
        perf_text_init(&parsed);
        AUTO_ERROR struct error *error = position < list_start
                                             ? perf_reader_read(&lines, &(struct perf_source){0}, &parsed, &recording)
                                             : columns_init(&(struct columns){0}, &lines, NULL, false, &image);
        assert_true(!error || strncmp(error->message, "text: line ", strlen("text: line ")) == 0);
        *(error ? &rejected_count : &parsed_count) += 1;
    }
    assert_true(parsed_count > 100 && rejected_count > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lines_span_buffer_refills),
        cmocka_unit_test(test_line_limit_is_exact),
        cmocka_unit_test(test_invalid_numbers_are_rejected),
        cmocka_unit_test(test_command_may_resemble_other_fields),
        cmocka_unit_test(test_corrupt_input_is_parsed_or_rejected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
