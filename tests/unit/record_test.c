/* The parts of recording that need no kernel: event names, times, table memory, and cgroup limits. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <linux/hw_breakpoint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "cli/option_value.h"
#include "record/event.h"
#include "record/files/unwind_memory.h"
#include "record/target/cgroup.h"
#include "sampler_types.h"
#include "util/clock.h"
#include "util/file.h"
#include "util/process/cgroup_limits.h"

static void event_names_are_perfs(void **state)
{
    (void)state;
    struct event event;
    assert_null(event_parse("branches:ppp", &event));
    assert_true(event.kind == EVENT_BRANCHES && event.attributes.precise_ip == 3 && event_is_hardware(&event));
    assert_int_equal(event.attributes.config, PERF_COUNT_HW_BRANCH_INSTRUCTIONS);
    assert_true(event.attributes.exclude_kernel);
    assert_null(event_parse("r20c4:u", &event));
    assert_true(event.attributes.type == PERF_TYPE_RAW && event.attributes.config == 0x20c4 &&
                event.attributes.exclude_kernel);
    assert_null(event_parse("mem:0x401000:x", &event));
    assert_true(event.attributes.bp_addr == 0x401000 && event.attributes.bp_type == HW_BREAKPOINT_X);

    static const char *const wrong[] = {
        "", "r", "rxyz", "mem", "mem:", "mem:-1:x", "mem:0x10:xx", "cycles:", "cycles:p:p"};
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
        AUTO_ERROR struct error *error = event_parse(wrong[i], &event);
        assert_true(error && error->usage);
    }
}

static void times_take_units(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t milliseconds; /* 0 where it is refused. */
    } cases[] = {{"60", 60000},  {"1.5", 1500}, {"90s", 90000}, {"10m", 600000}, {"2h", 7200000},
                 {"250ms", 250}, {"", 0},       {"0", 0},       {"-1", 0},       {"1e3", 0},
                 {"inf", 0},     {"0x10", 0},   {"1,5", 0},     {"1.2.3", 0},    {"99999999d", 0}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint64_t nanoseconds = 0;
        AUTO_ERROR struct error *error = option_value_parse_time("-d", cases[i].text, &nanoseconds);
        assert_int_equal(nanoseconds, cases[i].milliseconds * MILLISECOND);
        assert_int_equal(error == NULL, nanoseconds != 0);
    }
}

static void freed_table_memory_is_used_again(void **state)
{
    (void)state;
    CLEANUP(unwind_memory_deinit) struct unwind_memory memory = {.size = UNWIND_TABLE_FIRST_POSITION + 300};
    uint32_t first = unwind_memory_allocate(&memory, 100), second = unwind_memory_allocate(&memory, 100);
    assert_int_equal(unwind_memory_allocate(&memory, 100), second + 100);
    assert_int_equal(unwind_memory_allocate(&memory, 1), UNWIND_TABLE_NO_SPACE);
    unwind_memory_free(&memory, second);
    assert_false(unwind_memory_has_space(&memory, 101));
    unwind_memory_free(&memory, first);
    assert_int_equal(unwind_memory_allocate(&memory, 200), UNWIND_TABLE_FIRST_POSITION);
}

static void write_text(int directory, const char *path, const char *text)
{
    assert_null(file_write(directory, path, text, strlen(text)));
}

static void cgroup_files_give_limits_and_cpu_count(void **state)
{
    (void)state;
    char root[] = "/tmp/cgroup-test-XXXXXX";
    AUTO_CLOSE int directory = open(mkdtemp(root), O_RDONLY | O_DIRECTORY);
    static const char *const children[] = {"pod", "pod/app", "cpu,cpuacct", "memory"};
    for (size_t i = 0; i < ARRAY_SIZE(children); i++)
        assert_int_equal(mkdirat(directory, children[i], 0700), 0);
    AUTO_FREE char *membership_file = string_format("%s/membership", root);

    write_text(directory, "membership", "0::/pod/app\n");
    write_text(directory, "pod/app/cpu.max", "max 100000\n");
    write_text(directory, "pod/app/memory.max", "max\n");
    struct cgroup_limits limits = cgroup_limits_read(membership_file, root);
    assert_true(limits.cpu_count == UINT64_MAX && limits.memory_bytes == UINT64_MAX);
    write_text(directory, "pod/cpu.max", "250000 100000\n");
    write_text(directory, "pod/memory.max", "4096\n");
    limits = cgroup_limits_read(membership_file, root);
    assert_true(limits.cpu_count == 3 && limits.memory_bytes == 4096);

    /* A container without a cgroup namespace has its own cgroup at the root of each version 1 mount. */
    write_text(directory, "membership", "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1\n0::/\n");
    write_text(directory, "cpu,cpuacct/cpu.cfs_quota_us", "20000\n");
    write_text(directory, "cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write_text(directory, "memory/memory.limit_in_bytes", "8192\n");
    limits = cgroup_limits_read(membership_file, root);
    assert_true(limits.cpu_count == 1 && limits.memory_bytes == 8192);

    assert_int_equal(cgroup_count_cpus(directory), get_nprocs());
    write_text(directory, "cpuset.cpus.effective", "0-3,8,190-191\n");
    assert_int_equal(cgroup_count_cpus(directory), 7);
    file_remove_tree(AT_FDCWD, root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(event_names_are_perfs),
        cmocka_unit_test(times_take_units),
        cmocka_unit_test(cgroup_files_give_limits_and_cpu_count),
        cmocka_unit_test(freed_table_memory_is_used_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
