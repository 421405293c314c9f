/* What a process can and cannot do after sandbox_enter(). Every target is one that the test creates. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "util/file.h"
#include "util/process/sandbox.h"

enum {
    OTHER_ID = 61234,
    TIMEOUT_MILLISECONDS = 60000,
};

/* For a child process, where cmocka's assertions cannot report. */
#define REQUIRE(condition) require((condition), #condition)
#define REQUIRE_DENIED(call, expected_errno) REQUIRE((call) == -1 && errno == (expected_errno))

static void require(bool holds, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "false: %s (%s)\n", condition, strerror(errno));
    _exit(EXIT_FAILURE);
}

static void create_file(const char *path, uid_t owner)
{
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT, 0600);
    REQUIRE(write(file, "text", 4) == 4 && fchown(file, owner, owner) == 0);
}

static void enter_sandbox(enum sandbox_profile profile, int descriptor)
{
    AUTO_ERROR struct error *error = sandbox_enter(profile, &descriptor, 1);
    require(!error, error ? error->message : "");
}

/* Runs `check` as root in a child process, in a new directory of mode 0700 that holds "file" and
 * "cache/file". */
static void run_in_child(void (*check)(void))
{
    if (geteuid() != 0)
        skip();
    char directory[] = "/tmp/sandbox_test-XXXXXX";
    assert_non_null(mkdtemp(directory));
    pid_t child = fork();
    if (child == 0) {
        unsetenv("SUDO_UID");
        unsetenv("DEBUGINFOD_URLS");
        REQUIRE(chdir(directory) == 0 && mkdir("cache", 0700) == 0);
        setenv("DEBUGINFOD_CACHE_PATH", "cache", true);
        create_file("file", 0);
        create_file("cache/file", 0);
        check();
        _exit(EXIT_SUCCESS);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    file_remove_tree(AT_FDCWD, directory);
    assert_int_equal(status, 0);
}

static void require_common_denials(void)
{
    REQUIRE_DENIED(execl("/bin/false", "false", NULL), EPERM);
    REQUIRE_DENIED(fork(), EPERM);
    REQUIRE_DENIED(socket(AF_UNIX, SOCK_STREAM, 0), EPERM);
    REQUIRE_DENIED(open("file", O_RDONLY | O_TRUNC), EPERM);
    REQUIRE_DENIED(truncate("file", 0), EPERM);
    REQUIRE_DENIED(fchmod(open("file", O_RDONLY), 0666), EPERM);
    REQUIRE_DENIED(symlink("file", "cache/link"), EPERM);
}

static void require_parser_denials(void)
{
    require_common_denials();
    REQUIRE_DENIED(socket(AF_INET, SOCK_STREAM, 0), EPERM);
    REQUIRE_DENIED(open("cache/file", O_WRONLY), EPERM);
    REQUIRE_DENIED(open("cache/file", O_RDWR), EPERM);
    REQUIRE_DENIED(open("cache/new", O_RDONLY | O_CREAT, 0600), EPERM);
    REQUIRE_DENIED(unlink("cache/file"), EPERM);
}

static void *return_argument(void *argument)
{
    return argument;
}

static void check_parser(void)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    REQUIRE(setsid() > 0 && unlockpt(terminal) == 0);
    int controlling_terminal = open(ptsname(terminal), O_RDWR);
    /* Closing the master side would hang the terminal up. */
    REQUIRE(dup2(terminal, STDIN_FILENO) == 0);
    enter_sandbox(SANDBOX_PARSER, controlling_terminal);
    require_parser_denials();
    REQUIRE(isatty(controlling_terminal));
    REQUIRE_DENIED(ioctl(controlling_terminal, TIOCSTI, "x"), EPERM);
    REQUIRE_DENIED(fcntl(controlling_terminal, F_SETFL, O_ASYNC), EPERM);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, return_argument, NULL) == 0 && pthread_join(thread, NULL) == 0);
    REQUIRE(raise(SIGWINCH) == 0);
}

static void check_downloader_without_servers(void)
{
    enter_sandbox(SANDBOX_DOWNLOADER, -1);
    require_parser_denials();
}

static void test_parser_only_reads(void **state)
{
    (void)state;
    run_in_child(check_parser);
    run_in_child(check_downloader_without_servers);
}

static void check_identity(void)
{
    create_file("foreign", OTHER_ID);
    enter_sandbox(SANDBOX_PARSER, -1);
    AUTO_FREE struct bytes status = {0};
    REQUIRE(!file_read(AT_FDCWD, "/proc/self/status", &status));
    REQUIRE(strstr(status.data, "Uid:\t65534\t65534\t65534\t0\nGid:\t65534\t65534\t65534\t"));
    REQUIRE(strstr(status.data, "CapPrm:\t0000000000000000\n"));
    REQUIRE(file_open_regular(AT_FDCWD, "file") >= 0);
    REQUIRE_DENIED(open("foreign", O_RDONLY), EACCES);
}

static void test_root_becomes_nobody_and_reads_only_its_own_files(void **state)
{
    (void)state;
    run_in_child(check_identity);
}

static void check_tool(void)
{
    create_file("foreign", OTHER_ID);
    enter_sandbox(SANDBOX_TOOL, -1);
    REQUIRE_DENIED(fork(), EPERM);
    REQUIRE_DENIED(open("file", O_WRONLY), EPERM);
    REQUIRE_DENIED(open("foreign", O_RDONLY), EACCES);
    /* execve() by uid 0 must not restore the capabilities. CAP_SYSLOG is bit 34. */
    execl("/bin/grep", "grep", "-q", "^CapPrm:.0000000[04]00000000$", "/proc/self/status", NULL);
    REQUIRE(!"grep is executed");
}

static void test_tool_of_root_cannot_fork_or_regain_capabilities(void **state)
{
    (void)state;
    run_in_child(check_tool);
}

static void check_downloader(void)
{
    setenv("DEBUGINFOD_URLS", "file:///nonexistent", true);
    enter_sandbox(SANDBOX_DOWNLOADER, -1);
    require_common_denials();
    REQUIRE(socket(AF_INET, SOCK_STREAM, 0) >= 0);
    REQUIRE(mkdir("cache/id", 0700) == 0 && open("cache/id/partial", O_RDWR | O_CREAT, 0600) >= 0);
    REQUIRE(rename("cache/id/partial", "cache/id/debuginfo") == 0 && unlink("cache/file") == 0);
    REQUIRE_DENIED(open("file", O_WRONLY), EACCES);
    REQUIRE_DENIED(open("new", O_WRONLY | O_CREAT, 0600), EACCES);
    REQUIRE_DENIED(unlink("file"), EACCES);
}

static void check_uploader(void)
{
    int spool = open("cache", O_RDONLY | O_DIRECTORY);
    enter_sandbox(SANDBOX_UPLOADER, spool);
    require_common_denials();
    REQUIRE(socket(AF_INET, SOCK_STREAM, 0) >= 0);
    REQUIRE_DENIED(openat(spool, "file", O_WRONLY), EPERM);
    REQUIRE(unlinkat(spool, "file", 0) == 0);
    REQUIRE_DENIED(unlinkat(spool, "../file", 0), EACCES);
}

static void test_network_profiles_change_only_their_directory(void **state)
{
    (void)state;
    const long landlock_create_ruleset = 444, get_version = 1;
    if (syscall(landlock_create_ruleset, NULL, 0, get_version) < 0)
        skip();
    run_in_child(check_downloader);
    run_in_child(check_uploader);
}

/* Returns once the new process is in its sandbox, where it sleeps. */
static pid_t start_sleeping_worker(void)
{
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    pid_t worker = fork();
    if (worker == 0) {
        enter_sandbox(SANDBOX_PARSER, ends[1]);
        REQUIRE(write(ends[1], "", 1) == 1);
        poll(NULL, 0, 2 * TIMEOUT_MILLISECONDS);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    REQUIRE(read(ends[0], &(char){0}, 1) == 1);
    close(ends[0]);
    return worker;
}

static void check_isolation(void)
{
    /* A process that an ordinary user starts is dumpable. */
    REQUIRE(setgid(OTHER_ID) == 0 && setuid(OTHER_ID) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
    pid_t worker = start_sleeping_worker();
    AUTO_FREE char *memory = string_format("/proc/%d/mem", worker);
    REQUIRE_DENIED(ptrace(PTRACE_SEIZE, worker, NULL, NULL), EPERM);
    REQUIRE_DENIED(open(memory, O_RDONLY), EACCES);
    enter_sandbox(SANDBOX_PARSER, -1);
    REQUIRE_DENIED(kill(worker, SIGWINCH), EPERM);
}

static void test_worker_is_isolated_from_processes_of_its_user(void **state)
{
    (void)state;
    run_in_child(check_isolation);
}

static void check_parent_death(void)
{
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    if (fork() == 0) {
        /* The standard descriptors stay open in the worker. */
        REQUIRE(dup2(ends[1], STDOUT_FILENO) >= 0);
        start_sleeping_worker();
        _exit(write(ends[1], "", 1) != 1);
    }
    close(ends[1]);
    REQUIRE(read(ends[0], &(char){0}, 1) == 1);
    REQUIRE(poll(&(struct pollfd){.fd = ends[0]}, 1, TIMEOUT_MILLISECONDS) == 1);
}

static void test_worker_dies_with_its_parent(void **state)
{
    (void)state;
    run_in_child(check_parent_death);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parser_only_reads),
        cmocka_unit_test(test_root_becomes_nobody_and_reads_only_its_own_files),
        cmocka_unit_test(test_tool_of_root_cannot_fork_or_regain_capabilities),
        cmocka_unit_test(test_network_profiles_change_only_their_directory),
        cmocka_unit_test(test_worker_is_isolated_from_processes_of_its_user),
        cmocka_unit_test(test_worker_dies_with_its_parent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
