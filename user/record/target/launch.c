#include "record/target/launch.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "record/target/cgroup.h"
#include "util/file.h"
#include "util/process/account.h"

enum {
    EXIT_NOT_RUN = 127,
    EXIT_SIGNAL_BASE = 128,
    RETURN_ATTEMPTS = 20,
};

static bool is_runnable(const char *path)
{
    struct stat status;
    if (stat(path, &status))
        return false;
    errno = EISDIR;
    return !S_ISDIR(status.st_mode) && access(path, X_OK) == 0;
}

char *launch_find_program(const char *name)
{
    if (strchr(name, '/'))
        return is_runnable(name) ? xstrdup(name) : NULL;
    AUTO_FREE char *directories = xstrdup(getenv("PATH") ?: "/usr/bin:/bin");
    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        AUTO_FREE char *path = string_format("%s/%s", *directory ? directory : ".", name);
        if (is_runnable(path))
            return TAKE(path);
    }
    errno = ENOENT;
    return NULL;
}

static struct error *exec_command(const char *program, char **command, const sigset_t *signal_mask)
{
    TRY(account_become_invoking());
    /* Capabilities that were granted to the profiler are not the command's. */
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    sigprocmask(SIG_SETMASK, signal_mask, NULL);
    execvp(program, command);
    return error_system("cannot run %s", command[0]);
}

static int child_main(const struct launch *launch, int start_barrier, char **command, const sigset_t *signal_mask)
{
    close(launch->start_barrier);
    if (read(start_barrier, &(char){0}, 1) == 1) {
        AUTO_ERROR struct error *error = exec_command(launch->program, command, signal_mask);
        send(start_barrier, error->message, strlen(error->message), MSG_NOSIGNAL);
    }
    return EXIT_NOT_RUN;
}

/* A killed profiler leaves its cgroup behind. A live profiler holds a lock on its cgroup, and rmdir() fails on a
 * populated one. */
static void remove_abandoned_cgroups(const char *parent)
{
    AUTO_FREE char *pattern = string_format("%s/" LAUNCH_CGROUP_PREFIX "[0-9]*.command", parent);
    glob_t found;
    if (glob(pattern, GLOB_NOSORT | GLOB_NOESCAPE, NULL, &found))
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_CLOSE int cgroup = open(found.gl_pathv[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (cgroup >= 0 && flock(cgroup, LOCK_EX | LOCK_NB) == 0)
            rmdir(found.gl_pathv[i]);
    }
    globfree(&found);
}

/* Below the profiler's own, so that the limits on that one hold for the command too. */
static void make_cgroup(struct launch *launch)
{
    AUTO_FREE char *own = cgroup_find_own();
    if (!own)
        return;
    remove_abandoned_cgroups(own);
    AUTO_FREE char *path = string_format("%s/" LAUNCH_CGROUP_PREFIX "%d.command", own, getpid());
    if (mkdir(path, 0755) == 0) {
        launch->cgroup = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        flock(launch->cgroup, LOCK_SH | LOCK_NB);
        launch->cgroup_path = TAKE(path);
    }
}

/* Moving a process afterwards would wait for an RCU grace period. */
static pid_t fork_into_cgroup(struct launch *launch)
{
    pid_t process = launch->cgroup >= 0 ? sys_fork_into_cgroup(launch->cgroup) : -1;
    if (process >= 0)
        return process;
    descriptor_release(&launch->cgroup);
    return fork();
}

struct error *launch_init(struct launch *launch, char **command, const sigset_t *signal_mask)
{
    *launch = (struct launch){.start_barrier = -1, .cgroup = -1, .program = launch_find_program(command[0])};
    if (!launch->program)
        return error_system("cannot run %s", command[0]);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_system("cannot start %s", command[0]);
    launch->start_barrier = ends[0];
    AUTO_CLOSE int child_end = ends[1];
    make_cgroup(launch);
    pid_t process = fork_into_cgroup(launch);
    if (process < 0)
        return error_system("cannot start %s", command[0]);
    if (process == 0)
        _exit(child_main(launch, child_end, command, signal_mask));
    launch->process = process;
    return NULL;
}

struct error *launch_release(struct launch *launch)
{
    if (send(launch->start_barrier, "", 1, MSG_NOSIGNAL) != 1)
        return error_system("cannot start %s", launch->program);
    AUTO_FREE struct bytes failure = {0};
    TRY(file_read_descriptor(launch->start_barrier, "the command's start status", &failure));
    if (failure.size)
        return error_create("%s", failure.data);
    descriptor_release(&launch->start_barrier);
    return NULL;
}

int launch_reap(struct launch *launch)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(launch->process, &status, 0));
    launch->process = 0;
    status = WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    return launch->termination_signal && status == EXIT_SIGNAL_BASE + launch->termination_signal ? 0 : status;
}

static void move_process(void *members, pid_t process)
{
    dprintf(*(int *)members, "%d", process);
}

/* Daemons that the command left running go back to the profiler's cgroup. They may fork meanwhile. */
static void remove_cgroup(const char *path)
{
    AUTO_FREE char *members_path = string_format("%s/../cgroup.procs", path);
    for (int attempt = 0; attempt < RETURN_ATTEMPTS && rmdir(path) && errno == EBUSY; attempt++) {
        AUTO_CLOSE int members = open(members_path, O_WRONLY | O_CLOEXEC);
        cgroup_for_each_process(path, move_process, &members);
        cgroup_remove(path);
    }
}

void launch_deinit(struct launch *launch)
{
    if (launch->start_barrier >= 0 && launch->process) {
        kill(launch->process, SIGKILL);
        launch_reap(launch);
    }
    descriptor_release(&launch->start_barrier);
    descriptor_release(&launch->cgroup);
    if (launch->cgroup_path)
        remove_cgroup(launch->cgroup_path);
    free(launch->cgroup_path);
    free(launch->program);
}
