/* Lock-free lookup of the current process's memory mapping (VMA) at an address.
 *
 * bpf_find_vma works once per sample, costs an extra interrupt, and fails while any thread changes a mapping. This code
 * therefore walks the maple tree like the kernel's RCU readers, and validates the result against concurrent writers.
 * User space tests the walk at startup, since it relies on the encoding in include/linux/maple_tree.h. */
#pragma once

#include "registers.h"
#include "state.h"

/* Set by user space if that self-test fails. Only the first lookup of each sample then succeeds. */
volatile bool use_find_vma;

enum {
    MAPLE_NODE_MASK = 255,
    MAPLE_TYPE_SHIFT = 3,
    MAPLE_TYPE_MASK = 15,
    MAPLE_LEAF = 1,   /* maple_leaf_64 */
    MAPLE_ARANGE = 3, /* maple_arange_64: an inner node of a tree that tracks gaps */
    MAPLE_PIVOTS = 15,
    MAPLE_ARANGE_PIVOTS = 9,
    MAPLE_HEIGHT_LIMIT = 10,
};

/* A node is a parent pointer, then its pivots, then one more slot than pivots. A pivot is the last address
 * of its slot; a zero after the first stands for the rest of the node's range. */
__noinline __u64 maple_find_child(struct kernel_buffer *node, __u64 entry, __u64 address)
{
    if (!node || bpf_probe_read_kernel(node, sizeof(*node), (void *)(entry & ~(__u64)MAPLE_NODE_MASK)))
        return 0;
    __u64 count = (entry >> MAPLE_TYPE_SHIFT & MAPLE_TYPE_MASK) == MAPLE_ARANGE ? MAPLE_ARANGE_PIVOTS : MAPLE_PIVOTS;
    const __u64 *pivots = node->words + 1;
    __u64 slot = 0;
    while (slot < count && pivots[slot] < address && (pivots[slot] || !slot))
        slot++;
    return pivots[count + slot];
}

INLINE __u64 maple_find(struct kernel_buffer *buffer, struct mm_struct *memory, __u64 address)
{
    __u64 entry = (__u64)BPF_CORE_READ(memory, mm_mt.ma_root);
    for (int level = 0; level < MAPLE_HEIGHT_LIMIT && entry; level++) {
        bool leaf = (entry >> MAPLE_TYPE_SHIFT & MAPLE_TYPE_MASK) == MAPLE_LEAF;
        entry = maple_find_child(buffer, entry, address);
        if (leaf)
            return entry;
    }
    return 0;
}

static long save_vma(struct task_struct *task, struct vm_area_struct *vma, __u64 *vma_address)
{
    (void)task;
    bpf_probe_read_kernel(vma_address, sizeof(*vma_address), &(void *){vma});
    return 0;
}

/* Reading a device's memory may have side effects. Key material is kept in memfd_secret() memory, or in
 * memory that is excluded from core dumps and from either swap or forked children. MADV_DONTDUMP alone also
 * marks ordinary large heaps. */
INLINE bool mapping_is_restricted(const struct mapping *mapping)
{
    __u64 flags = mapping->flags;
    if (flags & (VM_IO | VM_PFNMAP | VM_MIXEDMAP) || (flags & VM_DONTDUMP && flags & (VM_LOCKED | VM_WIPEONFORK)))
        return true;
    /* memfd_secret() sets VM_LOCKED and VM_DONTDUMP too, but fork() and MADV_DODUMP clear them. */
    struct file *file = (struct file *)mapping->file;
    return file && flags & VM_MAYSHARE && BPF_CORE_READ(file, f_inode, i_sb, s_magic) == SECRETMEM_MAGIC;
}

/* Shared anonymous memory, System V segments and memfds are unlinked files of tmpfs. An ELF file in a memfd is mapped
 * privately. A private mapping of /dev/zero keeps its file. */
INLINE enum mapping_backing mapping_get_backing(const struct mapping *mapping)
{
    if (!mapping->file || mapping->flags & VM_HUGETLB)
        return BACKING_MEMORY;
    if (!(mapping->flags & VM_EXEC))
        return BACKING_FILE;
    struct file *file = (struct file *)mapping->file;
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    if (BPF_CORE_READ(inode, i_nlink))
        return (BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFREG ? BACKING_FILE : BACKING_MEMORY;
    bool is_shared_memory = mapping->flags & VM_MAYSHARE && BPF_CORE_READ(inode, i_sb, s_magic) == TMPFS_MAGIC;
    return is_shared_memory ? BACKING_MEMORY : BACKING_UNLINKED_FILE;
}

/* A global function, so that its stack does not add to that of the tree walk. */
__noinline int mapping_classify(struct mapping *mapping)
{
    if (!mapping)
        return 0;
    mapping->backing = mapping_get_backing(mapping);
    mapping->is_read_only_file = mapping->backing != BACKING_MEMORY && !(mapping->flags & (VM_WRITE | VM_MAYSHARE));
    mapping->is_restricted = mapping_is_restricted(mapping);
    return 0;
}

INLINE bool mapping_read_once(struct kernel_buffer *buffer, __u64 address, struct mapping *mapping)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct mm_struct *memory = task->mm;
    __u64 vma_address = 0;
    if (use_find_vma)
        bpf_find_vma(task, address, save_vma, &vma_address, 0);
    else
        vma_address = maple_find(buffer, memory, address);
    /* Reading through a null pointer would fail too, but only after a costly fault. */
    if (!vma_address)
        return false;
    __u64 size = bpf_core_type_size(struct vm_area_struct);
    bpf_probe_read_kernel(buffer, size < sizeof(*buffer) ? size : sizeof(*buffer), (void *)vma_address);
#define VMA_FIELD(member) buffer->words[bpf_core_field_offset(struct vm_area_struct, member) / sizeof(__u64)]
    mapping->start = VMA_FIELD(vm_start);
    mapping->end = VMA_FIELD(vm_end);
    mapping->flags = VMA_FIELD(vm_flags);
    mapping->file = VMA_FIELD(vm_file);
    mapping->file_offset = mapping->file ? VMA_FIELD(vm_pgoff) * settings.page_size : 0;
    mapping->vma = vma_address;
    mapping_classify(mapping);
    mapping->file_id = 0;
    return VMA_FIELD(vm_mm) == (__u64)memory && mapping->start <= address && address < mapping->end;
}

/* Fills `mapping` for `address` and returns 1. On failure, returns 0 and leaves `mapping` empty. */
__noinline int mapping_read(struct kernel_buffer *buffer, __u64 address, struct mapping *mapping)
{
    if (!buffer || !mapping)
        return 0;
    for (int attempt = 0; attempt < 2; attempt++)
        if (mapping_read_once(buffer, address, mapping))
            return 1;
    mapping->end = 0;
    return 0;
}

/* Returns whether `mapping` has the unmodified contents of its file. A write by a debugger or a uprobe adds an anon_vma
 * without changing mappings_get_version(), so the result is not cached. */
INLINE bool mapping_matches_file(const struct mapping *mapping)
{
    struct vm_area_struct *vma = (struct vm_area_struct *)mapping->vma;
    return mapping->is_read_only_file && !BPF_CORE_READ(vma, anon_vma);
}

/* Returns a counter that changes whenever the mappings may have changed, or 0 if there is none (before Linux 6.4). */
INLINE __u64 mappings_get_version(struct mm_struct *memory)
{
    struct mm_struct___6_4 *memory_6_4 = (void *)memory;
    if (bpf_core_field_exists(memory->mm_lock_seq.sequence))
        return (__u64)memory->mm_lock_seq.sequence + 1;
    return bpf_core_field_exists(memory_6_4->mm_lock_seq) ? (__u64)(__u32)memory_6_4->mm_lock_seq + 1 : 0;
}

/* Keeps the mappings cached by this CPU's previous sample if they are still valid for `memory`. File IDs are always
 * invalidated, since files and unwind tables change independently of the mappings. */
INLINE void mappings_start_sample(struct sample *sample, struct mm_struct *memory)
{
    __u64 space = address_space_get_id(memory), version = mappings_get_version(memory);
    if (!version || version != sample->mappings_version || space != sample->address_space)
        sample->mapping_count = 0;
    sample->address_space = space;
    sample->mappings_version = version;
    for (__u32 index = 0; index < MAPPING_CACHE_SIZE && index < sample->mapping_count; index++)
        sample->mappings[index].file_id = 0;
}

/* Returns the index in sample->mappings of the mapping at `address`, or -1. */
__noinline int mapping_find_index(struct sample *sample, __u64 address)
{
    if (!sample)
        return -1;
    for (__u32 index = 0; index < MAPPING_CACHE_SIZE && index < sample->mapping_count; index++)
        if (sample->mappings[index].start <= address && address < sample->mappings[index].end)
            return index;
    __u64 index = mask_index(sample->mapping_count++, MAPPING_CACHE_SIZE);
    return mapping_read(&sample->buffer, address, &sample->mappings[index]) ? (int)index : -1;
}

/* Returns the mapping at `address`, valid until the next call, or NULL. */
INLINE struct mapping *mapping_find(struct sample *sample, __u64 address)
{
    int index = mapping_find_index(sample, address);
    return index < 0 ? NULL : &sample->mappings[mask_index(index, MAPPING_CACHE_SIZE)];
}
