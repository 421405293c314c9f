/* State shared by all stages of sampling: the settings, the per-CPU sample in progress, and the ring buffer.
 *
 * Global (non-static) functions are verified once, independently of their callers, which keeps loading fast and within
 * the verifier's limits. They must check their pointer arguments for null and return a scalar. */
#pragma once

#include "kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "frame_scan_state.h"
#include "sampler_types.h"
#include "unwind_step.h"

/* Defines an array map that user space sizes and accesses with mmap. */
#define MMAPABLE_ARRAY(name, value_type)                                                                               \
    struct {                                                                                                           \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                                              \
        __uint(map_flags, BPF_F_MMAPABLE);                                                                             \
        __type(key, __u32);                                                                                            \
        __type(value, value_type);                                                                                     \
    } name SEC(".maps")

const volatile struct sampler_settings settings;

/* The active generation, 0 or 1. User space toggles it to drain. */
volatile __u32 generation;

#define MAPPING_CACHE_SIZE 16

/* What holds the bytes of an executable mapping. */
enum mapping_backing {
    BACKING_FILE,
    BACKING_UNLINKED_FILE,
    BACKING_MEMORY, /* Anonymous or shared memory, even if the kernel gives it an inode. */
};

/* One mapping of the sampled process. */
struct mapping {
    __u64 start, end;
    __u64 flags;       /* VM_* flags. */
    __u64 vma;         /* The kernel's struct vm_area_struct. */
    __u64 file;        /* The kernel's struct file, or 0. */
    __u64 file_offset; /* File offset of `start`. */
    __u64 frame_bias;  /* Added to an address, gives its offset in the file of `file_id`. */
    __u32 window;      /* The upper 32 bits of the offsets that `file_id` covers. */
    __u32 file_id;     /* 0 until locate_file() has been called. */
    __u32 table;
    __u8 backing;           /* enum mapping_backing */
    __u8 is_read_only_file; /* A private mapping of a file, without write access. */
    __u8 is_restricted;     /* Device or secret memory, which is never read. */
};

/* Holds a complete kernel object, since one large read costs no more than a small one. */
struct kernel_buffer {
    __u64 words[32];
};

struct sample {
    struct pt_regs registers; /* The task's user-mode registers. */
    __u64 start_time;
    __u64 period, trace_period; /* The weights of the stack and of the trace. */
    __u64 deadline;             /* For unwinding in NMI context. */
    __u32 event;
    __u32 generation;
    __u32 in_kernel;
    __u32 scope;

    __u64 address_space, mappings_version; /* The cache key of `mappings`. */
    __u32 mapping_count;
    __u32 located_table;  /* The unwind table of the frame that was located last. */
    __u32 locate_failure; /* enum sampler_counter: why the last frame could not be located. */
    struct mapping mappings[MAPPING_CACHE_SIZE];
    struct kernel_buffer buffer;
    struct mapping neighbor;        /* For locate_moved_text(). */
    struct code_layout code_layout; /* Of the file of `neighbor`. */

    __u64 stack_start, stack_end; /* Bounds of the mapping that the unwinder read last. */
    struct unwind_state unwinder;
    struct unwind_rule rule;
    struct frame_scan scan;
    __u64 frame; /* The current frame of `unwinder`. */
    __u32 end;   /* enum stack_end */
    __u32 depth;
    __u32 node; /* While counting: the id of the last node. */
    __u32 count_failure;
    __u32 kernel_depth, description_count;
    __u32 skipped_address_count;             /* Of the addresses from bpf_get_stack(), after the first. */
    __u64 kernel_frames[KERNEL_DEPTH_LIMIT]; /* Innermost first. frames[0] entered the outermost. */
    __u64 frames[DEPTH_LIMIT];               /* Innermost first. */
};

/* Perf event programs never nest, so one sample per CPU suffices. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct sample);
} samples SEC(".maps");

MMAPABLE_ARRAY(cpus, struct sampler_cpu_state);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 256 * 1024);
} ring_events SEC(".maps");

INLINE struct sampler_cpu_state *get_cpu_state(void)
{
    __u32 cpu = bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&cpus, &cpu);
}

INLINE bool is_auxiliary_sample(const struct sample *sample)
{
    return settings.auxiliary_events >> sample->event & 1;
}

INLINE void ring_event_send(__u32 kind)
{
    bpf_ringbuf_output(&ring_events, &kind, sizeof(kind), 0);
}

/* Returns `stop` as a bpf_loop callback result. Old verifiers must see that it is 0 or 1, and clang would drop the
 * redundant mask without the barrier. */
INLINE long mask_loop_result(long stop)
{
    barrier_var(stop);
    return stop & 1;
}

/* Zeroes `size` bytes, a constant multiple of 8. Non-volatile stores would become a memset() call, which BPF lacks. */
INLINE void erase_words(void *start, __u64 size)
{
#pragma unroll
    for (__u64 index = 0; index < size / sizeof(__u64); index++)
        ((volatile __u64 *)start)[index] = 0;
}
