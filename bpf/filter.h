/* Target filter: decides whether to sample the current task, by PID bitmap or cgroup. Translates PID namespaces. */
#pragma once

#include "state.h"

/* The level and kernel address of the profiler's PID namespace. */
__u32 namespace_level;
static __u64 namespace_address;

/* A bitmap of process IDs in that namespace. Every fork sets or clears the child's bit, so a reused ID is never
 * mistaken for a target, and the set cannot overflow. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, __u64);
} target_processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} target_cgroup SEC(".maps");

INLINE struct upid *get_upid(struct pid *pid, __u32 level)
{
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) + level * bpf_core_type_size(struct upid);
}

/* Returns the thread ID of `task` in the profiler's PID namespace, or 0 if it is not visible there. */
static __noinline __u32 get_visible_tid(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *seen = get_upid(pid, namespace_level);
    if (BPF_CORE_READ(pid, level) < namespace_level || (__u64)BPF_CORE_READ(seen, ns) != namespace_address)
        return 0;
    return BPF_CORE_READ(seen, nr);
}

INLINE __u32 get_visible_pid(struct task_struct *task)
{
    return namespace_level ? get_visible_tid(BPF_CORE_READ(task, group_leader)) : BPF_CORE_READ(task, tgid);
}

/* Returns the process ID of `task` in its own PID namespace. */
INLINE __u32 get_namespace_pid(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    struct upid *own = get_upid(pid, BPF_CORE_READ(pid, level));
    return BPF_CORE_READ(own, nr);
}

INLINE bool is_target_process(__u32 process)
{
    __u32 index = process / 64;
    __u64 *word = bpf_map_lookup_elem(&target_processes, &index);
    return word && (*word >> process % 64 & 1);
}

INLINE void set_target_process(__u32 process, bool target)
{
    __u32 index = process / 64;
    __u64 *word = bpf_map_lookup_elem(&target_processes, &index);
    if (!word || !process)
        return;
    if (target)
        __sync_fetch_and_or(word, 1ULL << process % 64);
    else
        __sync_fetch_and_and(word, ~(1ULL << process % 64));
}

INLINE bool filter_current_task(void)
{
    if (settings.target == TARGET_CGROUP)
        return bpf_current_task_under_cgroup(&target_cgroup, 0) == 1 && bpf_get_current_pid_tgid();
    __u32 process = get_visible_pid((struct task_struct *)bpf_get_current_task());
    /* Process 0 is the idle task. */
    return settings.target == TARGET_ALL ? process != 0 : is_target_process(process);
}
