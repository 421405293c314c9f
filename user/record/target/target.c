#include "record/target/target.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>

#include "record/target/cgroup.h"
#include "record/target/preload.h"
#include "util/file.h"

static struct error *watch_process(struct target *target, pid_t process)
{
    int descriptor = sys_pidfd_open(process);
    if (descriptor < 0 && errno == ESRCH)
        return error_create("no such process: %d", process);
    if (descriptor < 0 && (errno == EINVAL || errno == ENOENT))
        return error_create("%d is a thread, not a process; give the Tgid from /proc/%d/status", process, process);
    if (descriptor < 0)
        return error_system("cannot watch process %d", process);
    ARRAY_PUSH(target->pidfds, descriptor);
    if (epoll_ctl(target->exit_epoll, EPOLL_CTL_ADD, descriptor,
                  &(struct epoll_event){.events = EPOLLIN | EPOLLONESHOT}))
        return error_system("cannot watch process %d", process);
    target->running++;
    return NULL;
}

static struct error *open_cgroup(struct target *target)
{
    const struct target_options *options = target->options;
    if (options->cgroup)
        TRY(cgroup_find_path(options->cgroup, &target->cgroup_path));
    else if (options->container)
        TRY(cgroup_find_container(options->container, &target->cgroup_path));
    else
        TRY(cgroup_find_unit(options->unit, &target->cgroup_path));
    target->cgroup = open(target->cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return target->cgroup < 0 ? error_system("cannot open cgroup %s", target->cgroup_path) : NULL;
}

struct error *target_init(struct target *target, const struct target_options *options, const sigset_t *signal_mask)
{
    *target = (struct target){.options = options,
                              .cgroup = -1,
                              .launch = {.start_barrier = -1, .cgroup = -1},
                              .exit_epoll = epoll_create1(EPOLL_CLOEXEC)};
    if (options->cgroup || options->container || options->unit) {
        target->kind = TARGET_CGROUP;
        return open_cgroup(target);
    }
    target->kind = options->command || options->processes.count ? TARGET_PROCESSES : TARGET_ALL;
    ARRAY_FOR_EACH (process, options->processes)
        TRY(watch_process(target, *process));
    if (!options->command)
        return NULL;
    TRY(launch_init(&target->launch, options->command, signal_mask));
    target->cgroup = target->launch.cgroup;
    return watch_process(target, target->launch.process);
}

void target_deinit(struct target *target)
{
    launch_deinit(&target->launch);
    if (target->kind == TARGET_CGROUP)
        descriptor_release(&target->cgroup);
    ARRAY_FOR_EACH (descriptor, target->pidfds)
        close(*descriptor);
    free(target->pidfds.items);
    descriptor_release(&target->exit_epoll);
    free(target->cgroup_path);
}

struct error *target_prepare(const struct target *target, struct file_cache *files)
{
    ARRAY_FOR_EACH (process, target->options->processes)
        TRY(sampler_add_process(files->sampler, *process));
    ARRAY_FOR_EACH (process, target->options->processes)
        preload_process(files, *process);
    if (target->launch.process) {
        sampler_add_process_on_exec(files->sampler, target->launch.process);
        preload_program(files, target->launch.program);
    }
    if (target->kind == TARGET_CGROUP)
        preload_cgroup(files, target->cgroup_path);
    file_cache_preload_vdso(files);
    return NULL;
}

struct error *target_start(struct target *target)
{
    return target->launch.process ? launch_release(&target->launch) : NULL;
}

bool target_has_ended(struct target *target)
{
    if (target->kind == TARGET_CGROUP)
        return faccessat(target->cgroup, "cgroup.procs", F_OK, 0) != 0;
    while (epoll_wait(target->exit_epoll, &(struct epoll_event){0}, 1, 0) == 1)
        target->running--;
    return target->kind == TARGET_PROCESSES && !target->running;
}

void target_interrupt(struct target *target, int signal, bool delivered)
{
    struct launch *launch = &target->launch;
    if (!launch->process || (!delivered && target_has_ended(target)))
        return;
    launch->termination_signal = signal;
    if (!delivered || getpgid(launch->process) != getpgrp())
        kill(launch->process, signal);
}

uint64_t target_read_cpu_time(const struct target *target)
{
    return file_read_number(target->cgroup, "cpu.stat", "usage_usec ", 0) * 1000;
}

void target_hide_own_cgroup(const struct target *target, char *path)
{
    char *last = strrchr(path, '/');
    if (target->launch.cgroup_path && strcmp(last + 1, lbasename(target->launch.cgroup_path)) == 0)
        last[last == path] = '\0';
}
