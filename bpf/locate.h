/* Translates a virtual address to a frame: a file ID and an offset. Frames are independent of the process and of ASLR,
 * and stay valid across exec, dlclose and PID reuse. */
#pragma once

#include "filter.h"
#include "mappings.h"

#define NANOSECONDS_PER_SECOND 1000000000ULL

/* Since Linux 6.13, the top bit of the nanoseconds is a flag: the timestamp has been queried. */
#define NANOSECOND_MASK 0x3fffffff

/* Minimum interval between two RING_EVENT_FILE events for one file. */
#define RING_EVENT_RETRY_NANOSECONDS 2000000

/* Text that is moved in parts becomes several mappings. */
#define MOVED_TEXT_MAPPING_LIMIT 8

static __u32 last_file_id;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, FILE_LIMIT);
    __type(key, struct inode_key);
    __type(value, struct file_entry);
} files SEC(".maps");

#define READ_TIME(inode, seconds, nanoseconds)                                                                         \
    (BPF_CORE_READ(inode, seconds) * NANOSECONDS_PER_SECOND + (BPF_CORE_READ(inode, nanoseconds) & NANOSECOND_MASK))

/* `field` is ctime or mtime. */
#define INODE_TIME(inode, field)                                                                                       \
    ({                                                                                                                 \
        struct inode___6_1 *inode_6_1 = (void *)(inode);                                                               \
        struct inode___6_6 *inode_6_6 = (void *)(inode);                                                               \
        bpf_core_field_exists(inode_6_1->i_##field) ? READ_TIME(inode_6_1, i_##field.tv_sec, i_##field.tv_nsec)        \
        : bpf_core_field_exists(inode_6_6->__i_##field)                                                                \
            ? READ_TIME(inode_6_6, __i_##field.tv_sec, __i_##field.tv_nsec)                                            \
            : READ_TIME(inode, i_##field##_sec, i_##field##_nsec);                                                     \
    })

/* The offsets of JIT code equal its addresses. */
INLINE void read_jit_key(struct mapping *mapping, struct inode_key *inode_key)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    *inode_key = (struct inode_key){.kind = FILE_ANONYMOUS};
    inode_key->inode = BPF_CORE_READ(task, tgid);
    inode_key->change_time = BPF_CORE_READ(task, group_leader, start_time);
    inode_key->generation = BPF_CORE_READ(task, self_exec_id);
    mapping->frame_bias = 0;
}

/* Fills `inode_key` for `mapping`, and sets mapping->frame_bias. */
INLINE void read_inode_key(struct mapping *mapping, struct inode_key *inode_key)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct file *file = (struct file *)mapping->file;
    *inode_key = (struct inode_key){0};
    mapping->frame_bias = mapping->file_offset - mapping->start;
    if (mapping->backing != BACKING_MEMORY) {
        struct inode *inode = BPF_CORE_READ(file, f_inode);
        inode_key->kind = FILE_REGULAR;
        inode_key->inode = BPF_CORE_READ(inode, i_ino);
        inode_key->change_time = INODE_TIME(inode, ctime);
        inode_key->device = BPF_CORE_READ(inode, i_sb, s_dev);
        inode_key->generation = BPF_CORE_READ(inode, i_generation);
    } else if (mapping->start == (__u64)BPF_CORE_READ(task, mm, context.vdso) && mapping->start >> 32) {
        /* A vDSO below 4 GiB belongs to a 32-bit process, and is not the profiler's own. */
        inode_key->kind = FILE_VDSO;
    } else {
        read_jit_key(mapping, inode_key);
    }
}

INLINE void fill_file_event(const struct mapping *mapping, const struct inode_key *inode_key,
                            struct file_event *ring_event)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct file *file = (struct file *)mapping->file;
    *ring_event = (struct file_event){.kind = RING_EVENT_FILE, .id = mapping->file_id};
    ring_event->inode_key = *inode_key;
    ring_event->start = mapping->start;
    ring_event->end = mapping->end;
    ring_event->process = get_visible_pid(task);
    ring_event->thread = get_visible_tid(task);
    ring_event->namespace_pid = get_namespace_pid(task);
    if (!file)
        return;
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    ring_event->mtime_size.mtime = INODE_TIME(inode, mtime);
    ring_event->mtime_size.size = BPF_CORE_READ(inode, i_size);
    bpf_probe_read_kernel_str(ring_event->name, sizeof(ring_event->name),
                              BPF_CORE_READ(file, f_path.dentry, d_name.name));
}

INLINE void request_file(const struct mapping *mapping, __u64 address, const struct inode_key *inode_key,
                         struct file_entry *entry)
{
    __u64 deadline = entry->next_event_time;
    if (deadline == RING_EVENT_NEVER)
        return;
    __u64 now = bpf_ktime_get_ns();
    if (now < deadline)
        return;
    struct file_event *ring_event = bpf_ringbuf_reserve(&ring_events, sizeof(*ring_event), 0);
    if (!ring_event)
        return;
    /* Compare-and-swap preserves a RING_EVENT_NEVER that user space has set concurrently. */
    __sync_val_compare_and_swap(&entry->next_event_time, deadline, now + RING_EVENT_RETRY_NANOSECONDS);
    fill_file_event(mapping, inode_key, ring_event);
    ring_event->offset = address + mapping->frame_bias;
    bpf_ringbuf_submit(ring_event, 0);
}

/* Returns the entry for `inode_key`, inserting it if necessary, or NULL if the map is full. */
INLINE struct file_entry *intern_file(const struct inode_key *inode_key)
{
    struct file_entry *entry = bpf_map_lookup_elem(&files, inode_key);
    if (entry)
        return entry;
    struct file_entry new_entry = {
        .id = __sync_fetch_and_add(&last_file_id, 1) + 1,
        .table = inode_key->kind == FILE_ANONYMOUS ? UNWIND_TABLE_JIT : UNWIND_TABLE_NOT_LOADED,
    };
    bpf_map_update_elem(&files, inode_key, &new_entry, BPF_NOEXIST);
    return bpf_map_lookup_elem(&files, inode_key);
}

/* Returns whether the executable `mapping` of the file of `entry` belongs to another library inside that file. */
INLINE bool is_further_member(const struct mapping *mapping, struct file_entry *entry)
{
    __u64 start = mapping->file_offset, end = start + (mapping->end - mapping->start);
    if (!entry->layout.end && entry->table == UNWIND_TABLE_NOT_LOADED) {
        entry->layout.start = start;
        entry->layout.end = end;
    }
    return end <= entry->layout.start || start >= entry->layout.end;
}

/* Sets mapping->file_id and notifies user space of an unresolved file. Copies the file's layout to `layout`, unless
 * that is null. Returns 1 on success. */
__noinline int locate_file(struct mapping *mapping, __u64 address, struct code_layout *layout)
{
    if (!mapping)
        return 0;
    struct inode_key inode_key;
    read_inode_key(mapping, &inode_key);
    inode_key.window = (address + mapping->frame_bias) >> 32;
    struct file_entry *entry = intern_file(&inode_key);
    if (entry && inode_key.kind == FILE_REGULAR && mapping->flags & VM_EXEC) {
        if (entry->table == UNWIND_TABLE_NOT_ELF &&
            (mapping->backing != BACKING_FILE || mapping->flags & VM_MAYSHARE)) {
            mapping->backing = BACKING_MEMORY;
            mapping->is_read_only_file = false;
            read_jit_key(mapping, &inode_key);
            inode_key.window = address >> 32;
            entry = intern_file(&inode_key);
        } else if (is_further_member(mapping, entry)) {
            inode_key.member = mapping->file_offset + 1;
            entry = intern_file(&inode_key);
        }
    }
    if (!entry)
        return 0;
    mapping->window = inode_key.window;
    mapping->file_id = entry->id;
    mapping->table = entry->table;
    if (layout)
        *layout = entry->layout;
    request_file(mapping, address, &inode_key, entry);
    return 1;
}

/* Sets sample->neighbor to the first mapping after `mapping` that is not executable. Returns false at a hole. */
INLINE bool find_mapping_after_code(struct sample *sample, const struct mapping *mapping)
{
    __u64 address = mapping->end;
    for (int step = 0; step < MOVED_TEXT_MAPPING_LIMIT; step++) {
        if (!mapping_read(&sample->buffer, address, &sample->neighbor))
            return false;
        if (!(sample->neighbor.flags & VM_EXEC))
            return true;
        address = sample->neighbor.end;
    }
    return false;
}

/* Servers replace their text by a copy in memory with huge pages. If `mapping` lies where the code of a file was
 * loaded, assigns it to that file and returns 1. The file's other segments are still mapped: the kernel knows those of
 * the executable, and a library's follow its code. */
__noinline int locate_moved_text(struct sample *sample, struct mapping *mapping, __u64 address)
{
    if (!sample || !mapping)
        return 0;
    struct mapping *neighbor = &sample->neighbor;
    const struct code_layout *layout = &sample->code_layout;
    struct mm_struct *memory = bpf_get_current_task_btf()->mm;
    bool is_executable = address >= memory->start_code && address < memory->end_code;
    if (is_executable ? !mapping_read(&sample->buffer, memory->start_data, neighbor)
                      : !find_mapping_after_code(sample, mapping) || !neighbor->file_offset)
        return 0;
    if (neighbor->backing == BACKING_MEMORY || neighbor->file == mapping->file || neighbor->flags & VM_MAYSHARE ||
        !locate_file(neighbor, neighbor->start, &sample->code_layout))
        return 0;
    __u64 bias = neighbor->frame_bias + (neighbor->flags & VM_READ ? layout->next_shift : layout->gap_shift);
    bool is_in_first_segment = is_executable && address - memory->start_code < layout->first_size;
    if (is_executable)
        bias = is_in_first_segment ? layout->start - memory->start_code : layout->end - memory->end_code;
    if ((!is_in_first_segment && layout->end - 1 - (address + bias) >= layout->last_size) ||
        (address + bias) >> 32 != neighbor->window)
        return 0;
    mapping->frame_bias = bias;
    mapping->window = neighbor->window;
    mapping->file_id = neighbor->file_id;
    mapping->table = neighbor->table;
    mapping->is_read_only_file = false;
    return 1;
}

/* Returns the frame for `address` in the executable `mapping`, or 0 if the file map is full. */
INLINE __u64 locate_in_mapping(struct sample *sample, struct mapping *mapping, __u64 address)
{
    bool is_located = mapping->file_id && (address + mapping->frame_bias) >> 32 == mapping->window;
    if (!is_located && mapping->backing != BACKING_FILE)
        is_located = locate_moved_text(sample, mapping, address);
    if (!is_located && !locate_file(mapping, address, NULL))
        return 0;
    return FRAME(mapping->file_id, address + mapping->frame_bias);
}

/* Returns the frame for `address`, or 0 unless it is executable, so that no data leaves the kernel as a frame. */
__noinline __u64 locate_address(struct sample *sample, __u64 address)
{
    if (!sample)
        return 0;
    struct mapping *mapping = mapping_find(sample, address);
    if (!mapping || !(mapping->flags & VM_EXEC)) {
        sample->locate_failure = COUNTER_LOST_NO_MAPPING;
        return 0;
    }
    __u64 frame = locate_in_mapping(sample, mapping, address);
    sample->locate_failure = COUNTER_LOST_TOO_MANY_FILES;
    sample->located_table = mapping->table;
    return frame;
}
