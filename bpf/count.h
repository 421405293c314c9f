/* Aggregates samples in the BPF hash maps of stack nodes. The maps are preallocated, since samples may arrive in NMI
 * context. Keys hold frames rather than hashes, so stacks never collide. */
#pragma once

#include "filter.h"

/* Entry counts of each generation, of NODE_THREAD and of all other kinds. User space resets them when draining. */
__u32 node_count[2], thread_node_count[2];

struct node_map {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, struct node_key);
    __type(value, struct node_value);
} nodes_0 SEC(".maps"), nodes_1 SEC(".maps");

INLINE void count_loss(struct sampler_totals *totals, __u64 reason)
{
    barrier_var(reason);
    if (reason < COUNTER_COUNT)
        totals->counters[reason]++;
}

/* The kernel inlines a lookup only if the map is a constant. Distinct barriers keep clang from merging the calls. */
INLINE void *lookup_in_generation(__u32 generation_index, void *first, void *second, const void *key)
{
    void *value;
    if (generation_index) {
        value = bpf_map_lookup_elem(second, key);
        __asm__ volatile("" : "+r"(value) : "i"(1));
    } else {
        value = bpf_map_lookup_elem(first, key);
        __asm__ volatile("" : "+r"(value) : "i"(0));
    }
    return value;
}

/* Returns the incremented `count`. Sends RING_EVENT_DRAIN repeatedly from `capacity` / 2 on: sending can fail. */
INLINE __u32 count_new_entry(__u32 *count, __u32 capacity)
{
    __u32 number = __sync_fetch_and_add(count, 1) + 1;
    if (number >= capacity / 2 && number <= capacity && number % (capacity / 8) == 0)
        ring_event_send(RING_EVENT_DRAIN);
    return number;
}

/* `key` must be on the stack: Linux 6.1 rejects a key in a global function's argument. */
INLINE struct node_value *node_lookup(const struct sample *sample, const struct node_key *key)
{
    return lookup_in_generation(sample->generation, &nodes_0, &nodes_1, key);
}

/* Returns the node for `key`, which another CPU may have inserted concurrently, or NULL if insertion failed. */
INLINE struct node_value *node_insert(struct sample *sample, const struct node_key *key, const struct node_value *value)
{
    long status = bpf_map_update_elem(sample->generation ? &nodes_1 : &nodes_0, key, value, BPF_NOEXIST);
    sample->count_failure = status == -E2BIG ? COUNTER_LOST_MAP_FULL : COUNTER_LOST_MAP_BUSY;
    return node_lookup(sample, key);
}

/* Like node_insert(), for a node with the next ID. */
INLINE struct node_value *node_add(struct sample *sample, const struct node_key *key, __u32 scope)
{
    struct node_value value = {.scope = scope};
    value.id = count_new_entry(&node_count[mask_index(sample->generation, 2)], settings.node_capacity);
    return node_insert(sample, key, &value);
}

INLINE void node_count_sample(struct node_value *value, const struct sample *sample)
{
    __sync_fetch_and_add(&value->count, 1);
    __sync_fetch_and_add(&value->period, sample->period);
}

/* Counts the sample in the current thread's child of sample->node, and returns 1 on success. These nodes have their own
 * quota in the map, so a fork storm can exhaust only the IDs, and never the capacity for stacks. */
__noinline int count_thread(struct sample *sample)
{
    if (!sample || !settings.thread_capacity || is_auxiliary_sample(sample))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct node_key key = {.parent = sample->node, .kind = NODE_THREAD};
    key.pid = get_visible_pid(task);
    key.tid = namespace_level ? get_visible_tid(task) : task->pid;
    if (!key.pid)
        return 0;
    BPF_CORE_READ_STR_INTO(&key.process_command, task, group_leader, comm);
    struct node_value *value = node_lookup(sample, &key);
    if (!value && count_new_entry(&thread_node_count[mask_index(sample->generation, 2)], settings.thread_capacity) <=
                      settings.thread_capacity)
        value = node_insert(sample, &key, &(struct node_value){.id = ~0U});
    if (value)
        node_count_sample(value, sample);
    return value != NULL;
}

#define NOTIFY_ATTEMPTS 8
#define NOTIFY_TIMEOUT_NANOSECONDS 50000

struct cgroup_walk {
    struct cgroup *cgroup;
    struct cgroup_event *ring_event;
};

static long append_cgroup_name(__u32 index, struct cgroup_walk *walk)
{
    struct cgroup *ancestor;
    void *ancestors = (void *)walk->cgroup + bpf_core_field_offset(struct cgroup, ancestors);
    bpf_probe_read_kernel(&ancestor, sizeof(ancestor), ancestors + (index + 1) * sizeof(ancestor));
    struct cgroup_event *ring_event = walk->ring_event;
    char *end = ring_event->path + mask_index(ring_event->length, CGROUP_PATH_LIMIT);
    *end = '/';
    ring_event->length += bpf_probe_read_kernel_str(end + 1, CGROUP_PATH_LIMIT / 2, BPF_CORE_READ(ancestor, kn, name));
    return mask_loop_result(ring_event->length >= CGROUP_PATH_LIMIT);
}

/* Sends the current cgroup's path now, since the cgroup may be removed before the drain. Returns 1 on success. */
__noinline int notify_cgroup_path(__u64 id, __u32 generation_index)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    __u32 level = BPF_CORE_READ(cgroup, level);
    struct cgroup_event *ring_event = bpf_ringbuf_reserve(&ring_events, sizeof(*ring_event), 0);
    if (!ring_event)
        return 0;
    ring_event->kind = RING_EVENT_CGROUP;
    ring_event->id = id;
    ring_event->length = 0;
    ring_event->generation = generation_index;
    struct cgroup_walk walk = {cgroup, ring_event};
    bpf_loop(level, append_cgroup_name, &walk, 0);
    bpf_ringbuf_submit(ring_event, 0);
    return 1;
}

/* Returns the ID of the scope node for `cgroup` and the sample's event, or 0 on failure. */
__noinline __u32 count_scope(struct sample *sample, __u64 cgroup)
{
    if (!sample)
        return 0;
    struct node_key key = {.kind = NODE_SCOPE, .event = sample->event};
    key.cgroup = cgroup;
    key.shard = bpf_get_smp_processor_id() / CPUS_PER_SHARD;
    struct node_value *scope = node_lookup(sample, &key);
    if (scope)
        return scope->id;
    if (!(scope = node_add(sample, &key, 0)))
        return 0;
    /* In NMI context, reserving fails while another CPU holds the ring buffer lock: at once, or on kernels with
     * rqspinlock after 1 ms. */
    __u64 deadline = bpf_ktime_get_ns() + NOTIFY_TIMEOUT_NANOSECONDS;
    for (int attempt = 0; attempt < NOTIFY_ATTEMPTS; attempt++)
        if (notify_cgroup_path(cgroup, sample->generation) || bpf_ktime_get_ns() > deadline)
            break;
    return scope->id;
}

/* Sets sample->node and sample->scope for the current task. Returns 1 on success. */
__noinline int count_task(struct sample *sample)
{
    if (!sample)
        return 0;
    struct node_key key = {.kind = NODE_TASK, .event = sample->event};
    key.cgroup = bpf_get_current_cgroup_id();
    key.shard = bpf_get_smp_processor_id() / CPUS_PER_SHARD;
    bpf_get_current_comm(key.command, sizeof(key.command));
    struct node_value *task = node_lookup(sample, &key);
    if (!task) {
        __u32 scope = count_scope(sample, key.cgroup);
        if (!scope || !(task = node_add(sample, &key, scope)))
            return 0;
    }
    sample->node = task->id;
    sample->scope = task->scope;
    return 1;
}

/* Index 0 is the innermost frame. */
INLINE __u64 get_frame(const struct sample *sample, __u32 index)
{
    return index < sample->kernel_depth ? sample->kernel_frames[mask_index(index, KERNEL_DEPTH_LIMIT)]
                                        : sample->frames[mask_index(index - sample->kernel_depth, DEPTH_LIMIT)];
}

/* Advances sample->node to chunk `chunk_index`, and counts the sample in the innermost chunk. Returns 1 to stop. */
__noinline int count_stack_chunk(struct sample *sample, __u32 chunk_index)
{
    if (!sample)
        return 1;
    __s32 remaining = sample->kernel_depth + sample->depth - chunk_index * NODE_FRAMES;
    bool last = remaining <= NODE_FRAMES;
    struct node_key key = {.parent = sample->node, .kind = NODE_STACK_CHUNK};
#pragma unroll
    for (int i = 0; i < NODE_FRAMES; i++)
        key.frames[i] = i < remaining ? get_frame(sample, remaining - 1 - i) : 0;
    if (last) {
        key.end = sample->end;
        key.in_kernel = sample->in_kernel && !sample->kernel_depth;
    }
    struct node_value *value = node_lookup(sample, &key) ?: node_add(sample, &key, 0);
    sample->node = value ? value->id : 0;
    if (value && last && !count_thread(sample))
        node_count_sample(value, sample);
    return !value || last;
}

static long count_chunk_callback(__u32 chunk_index, struct sample **sample)
{
    return mask_loop_result(count_stack_chunk(*sample, chunk_index));
}

/* Returns false if the sample is lost, with the reason in sample->count_failure. */
INLINE bool count_stack(struct sample *sample)
{
    if (!count_task(sample))
        return false;
    struct sample *context = sample;
    if (sample->kernel_depth + sample->depth <= NODE_FRAMES)
        count_stack_chunk(sample, 0);
    else
        bpf_loop((KERNEL_DEPTH_LIMIT + DEPTH_LIMIT) / NODE_FRAMES, count_chunk_callback, &context, 0);
    return sample->node != 0;
}
