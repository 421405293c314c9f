/* Entry points of the BPF object: the perf event program, the tracepoint programs that track processes, and the
 * programs that user space calls with BPF_PROG_TEST_RUN. */
#include "budget.h"
#include "count.h"
#include "drain.h"
#include "filter.h"
#include "kernel_stack.h"
#include "locate.h"
#include "trace.h"
#include "unwind.h"

char program_license[] SEC("license") = "GPL";

/* Kernel threads, io_uring and vhost workers, exiting tasks and tasks inside execve have no user-mode stack. */
INLINE bool has_user_stack(struct task_struct *task)
{
    return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER)) &&
           !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

INLINE void take_sample(struct bpf_perf_event_data *context, struct sample *sample, struct sampler_totals *totals)
{
    totals->counters[COUNTER_TAKEN]++;
    sample->in_kernel = !registers_in_user_mode(context);
    sample->depth = 0;
    sample->end = kernel_stack_collect(context, sample) ? STACK_END_COMPLETE : STACK_END_DEPTH;

    struct task_struct *task = bpf_get_current_task_btf();
    if (!sample->in_kernel || has_user_stack(task)) {
        mappings_start_sample(sample, task->mm);
        bpf_probe_read_kernel(&sample->registers, sizeof(sample->registers), (void *)bpf_task_pt_regs(task));
        __u64 address = context->regs.ip;
        barrier_var(address);
        if (sample->in_kernel)
            address = sample->registers.ip;
        sample->frames[0] = locate_address(sample, address);
        if (sample->frames[0]) {
            sample->depth = 1;
            unwind_stack(sample, address);
        } else if (sample->in_kernel && sample->locate_failure == COUNTER_LOST_NO_MAPPING) {
            /* The kernel may be handling a fault at `address`, or changing its mapping. */
            sample->end = STACK_END_BAD_ADDRESS;
        } else {
            count_loss(totals, sample->locate_failure);
            return;
        }
    }
    if (!count_stack(sample))
        count_loss(totals, sample->count_failure);
    else if (!is_auxiliary_sample(sample))
        trace_sample(sample, totals);
}

/* Registers contain process data, which must not remain in the map. */
__noinline int sample_erase_registers(struct sample *sample)
{
    if (!sample)
        return 0;
    erase_words(&sample->registers, sizeof(sample->registers));
    erase_words(sample->unwinder.registers, sizeof(sample->unwinder.registers));
    sample->unwinder.return_address = 0;
    return 0;
}

SEC("perf_event")
int on_sample(struct bpf_perf_event_data *context)
{
    __u64 start_time = bpf_ktime_get_ns();
    if (!filter_current_task())
        return 0;
    struct sample *sample = bpf_map_lookup_elem(&samples, &(__u32){0});
    struct sampler_cpu_state *cpu = get_cpu_state();
    if (!sample || !cpu)
        return 0;
    /* Exchanges are full barriers: user space either sees this sample in progress, or this sample sees the
     * generation that user space has just set. */
    __u64 sequence = cpu->sequence;
    __sync_lock_test_and_set(&cpu->sequence, sequence + 1);
    sample->generation = generation;
    sample->start_time = start_time;
    sample->event = bpf_get_attach_cookie(context) % EVENT_LIMIT;
    sample->period = context->sample_period;
    if (settings.timer_events >> sample->event & 1)
        sample->period = settings.clock_period;
    budget_thin_sample(sample, cpu);
    struct sampler_totals *totals = &cpu->totals[mask_index(sample->generation, 2)];
    if (sample->period) {
        take_sample(context, sample, totals);
        sample_erase_registers(sample);
    } else {
        totals->counters[COUNTER_THINNED]++;
    }
    budget_charge_sample(sample, cpu);
    __sync_lock_test_and_set(&cpu->sequence, sequence + 2);
    /* 0 keeps the kernel from also writing a perf record. */
    return 0;
}

/* The process that becomes a target at its next exec, or 0. */
volatile __u32 exec_target_pid;

/* Set if the perf events count only in the launched command's cgroup. Enables RING_EVENT_LEFT_CGROUP. */
volatile bool cgroup_scoped;

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *parent = (void *)context->args[0], *child = (void *)context->args[1];
    bool target = is_target_process(get_visible_pid(parent));
    set_target_process(get_visible_pid(child), target);
    if (target && cgroup_scoped && BPF_CORE_READ(child, cgroups, dfl_cgrp) != BPF_CORE_READ(parent, cgroups, dfl_cgrp))
        ring_event_send(RING_EVENT_LEFT_CGROUP);
    return 0;
}

SEC("raw_tp/cgroup_attach_task")
int on_cgroup_move(struct bpf_raw_tracepoint_args *context)
{
    if (cgroup_scoped && is_target_process(get_visible_pid((void *)context->args[2])))
        ring_event_send(RING_EVENT_LEFT_CGROUP);
    return 0;
}

/* Sends RING_EVENT_FILE at exec, which gives user space the most time to open a short-lived executable. */
SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = (void *)context->args[0];
    if (exec_target_pid && get_visible_pid(task) == exec_target_pid) {
        set_target_process(exec_target_pid, true);
        exec_target_pid = 0;
    }
    if (!filter_current_task())
        return 0;
    __u64 start_time = bpf_ktime_get_ns();
    struct mapping mapping = {0};
    __u64 address = BPF_CORE_READ(task, mm, start_code);
    if (mapping_read(&(struct kernel_buffer){0}, address, &mapping))
        locate_file(&mapping, address, NULL);
    budget_charge_tracepoint(start_time);
    return 0;
}

/* User space calls the remaining programs, which run in the caller's context. */

SEC("raw_tp")
int adopt_namespace(void)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    namespace_level = BPF_CORE_READ(pid, level);
    struct upid *own = get_upid(pid, namespace_level);
    namespace_address = (__u64)BPF_CORE_READ(own, ns);
    return 0;
}

SEC("raw_tp")
int add_process(struct bpf_raw_tracepoint_args *context)
{
    set_target_process(context->args[0], true);
    return 0;
}

/* The results of identify_file(). */
struct file_event identified_files[IDENTIFY_SLOTS];
/* With the rest of its variables, a buffer would not fit in the BPF stack. */
static struct kernel_buffer identify_buffers[IDENTIFY_SLOTS];

/* Describes the caller's mapping at address args[0] in identified_files[args[1]]. Returns 1 on success. User space
 * cannot compute the inode key: on overlayfs, stat and /proc report other device numbers than the VMA's inode has. */
SEC("raw_tp")
int identify_file(struct bpf_raw_tracepoint_args *context)
{
    __u64 address = context->args[0], slot = mask_index(context->args[1], IDENTIFY_SLOTS);
    struct mapping mapping = {0};
    struct inode_key inode_key = {0};
    if (!mapping_read(&identify_buffers[slot], address, &mapping))
        return 0;
    read_inode_key(&mapping, &inode_key);
    fill_file_event(&mapping, &inode_key, &identified_files[slot]);
    return 1;
}

/* The arguments of resolve_file(). The layout is ignored if it is empty. */
struct file_event file_argument;
struct code_layout layout_argument;

/* Sets the unwind table of `file_argument` to args[0], or adds the file if its ID is 0. Disables RING_EVENT_FILE for
 * the file unless args[1] is set. Returns the ID, or 0. The entry is modified in place: a map update from user space
 * would recycle memory that a sample may be reading. */
SEC("raw_tp")
int resolve_file(struct bpf_raw_tracepoint_args *context)
{
    struct inode_key inode_key = file_argument.inode_key;
    __u32 id = file_argument.id;
    struct file_entry *entry = id ? bpf_map_lookup_elem(&files, &inode_key) : intern_file(&inode_key);
    if (!entry || (id && entry->id != id))
        return 0;
    if (layout_argument.end)
        entry->layout = layout_argument;
    if (id)
        entry->table = context->args[0];
    entry->next_event_time = context->args[1] ? 0 : RING_EVENT_NEVER;
    return entry->id;
}
