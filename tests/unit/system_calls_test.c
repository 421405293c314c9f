/* The system call wrappers, whose numbers and structures do not come from the kernel's headers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "util/memory.h"

static void open_in_root_stays_below_root(void **state)
{
    (void)state;
    AUTO_CLOSE int root = open("/proc/self", O_PATH | O_DIRECTORY);
    struct stat expected, actual;
    assert_int_equal(fstatat(root, "status", &expected, 0), 0);
    AUTO_CLOSE int file = sys_open_in_root(root, "/../../status", O_RDONLY);
    assert_int_equal(fstat(file, &actual), 0);
    assert_int_equal(actual.st_ino, expected.st_ino);
    assert_int_equal(sys_open_in_root(root, "exe", O_PATH), -1);
    assert_int_equal(errno, ELOOP);
}

static void close_all_except_keeps_only_listed_descriptors(void **state)
{
    (void)state;
    for (int descriptor = 100; descriptor < 104; descriptor++)
        assert_int_equal(dup2(STDERR_FILENO, descriptor), descriptor);
    assert_int_equal(sys_close_all_except(101, (int[]){103, -1}, 2), 0);
    for (int descriptor = 100; descriptor < 104; descriptor++)
        assert_int_equal(close(descriptor), descriptor == 101 || descriptor == 102 ? -1 : 0);
}

/* The kernel examines the descriptor only if it sees the flag, and `cgroup` at the right offset. */
static void fork_into_cgroup_passes_the_descriptor(void **state)
{
    (void)state;
    pid_t process = sys_fork_into_cgroup(-1);
    if (process == 0)
        _exit(EXIT_SUCCESS);
    if (process < 0 && errno == ENOSYS) /* Container runtimes' seccomp profiles hide clone3. */
        skip();
    assert_int_equal(process, -1);
    assert_int_equal(errno, EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(open_in_root_stays_below_root),
        cmocka_unit_test(close_all_except_keeps_only_listed_descriptors),
        cmocka_unit_test(fork_into_cgroup_passes_the_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
