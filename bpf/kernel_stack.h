/* Collects the kernel frames of a sample, and resolves kernel addresses for user space with the kernel's own symbol
 * lookup. That is always current, and spares each recording the 100,000 lines of /proc/kallsyms. */
#pragma once

#include "state.h"

/* The lookup of a module's symbol is a linear search. Later samples, or the drain, resolve the other frames. */
#define MAX_DESCRIPTIONS_PER_SAMPLE 2

#define PERF_CONTEXT_KERNEL ((__u64)-128)

/* Zeroed while the kernel's symbols are hidden. Samples then get no kernel frames. */
struct kernel_text kernel_text;

/* The bounds of the interrupt and exception entry code; set only if samples get complete kernel stacks. */
static __u64 entry_text_start, entry_text_end;

/* For each generation, a direct-mapped cache of KERNEL_DESCRIPTION_SLOTS entries, which user space clears. */
MMAPABLE_ARRAY(kernel_descriptions, struct kernel_description);

INLINE void describe_address(char *text, __u32 size, __u64 address)
{
    static const char format[] = "%pS";
    bpf_snprintf(text, size, format, &address, sizeof(address));
}

/* Describes code outside the kernel image now, since a module or a BPF program may be unloaded before the drain. */
INLINE void describe_unloadable_frame(struct sample *sample, __u64 frame)
{
    if ((frame >= kernel_text.start && frame < kernel_text.end) ||
        sample->description_count >= MAX_DESCRIPTIONS_PER_SAMPLE)
        return;
    __u32 index = sample->generation * KERNEL_DESCRIPTION_SLOTS + KERNEL_DESCRIPTION_SLOT(frame);
    struct kernel_description *slot = bpf_map_lookup_elem(&kernel_descriptions, &index);
    if (!slot || slot->address || __sync_val_compare_and_swap(&slot->address, 0, frame))
        return;
    sample->description_count++;
    describe_address(slot->text, sizeof(slot->text), frame);
}

/* Turns the address at `index` of sample->kernel_frames into a frame. The inner ones are frames already. */
__noinline int kernel_stack_convert_address(struct sample *sample, __u32 index)
{
    if (!sample)
        return 0;
    __u64 *frame = &sample->kernel_frames[mask_index(index, KERNEL_DEPTH_LIMIT)];
    __u64 callee = sample->kernel_frames[mask_index(index - 1, KERNEL_DEPTH_LIMIT)];
    if (index)
        *frame = sample->kernel_frames[mask_index(index + sample->skipped_address_count, KERNEL_DEPTH_LIMIT)];
    /* Above entry code is the interrupted instruction rather than a return address. */
    if (index && (callee < entry_text_start || callee >= entry_text_end))
        --*frame;
    *frame |= FRAME_KERNEL_BIT;
    describe_unloadable_frame(sample, *frame);
    return 0;
}

static long convert_address_callback(__u32 index, struct sample **sample)
{
    kernel_stack_convert_address(*sample, index);
    return 0;
}

/* Sets sample->kernel_frames and sample->kernel_depth. Returns false if callers may be missing. */
INLINE bool kernel_stack_collect(struct bpf_perf_event_data *context, struct sample *sample)
{
    sample->kernel_depth = sample->in_kernel && kernel_text.start;
    if (!sample->kernel_depth)
        return true;
    long size = 0;
    if (settings.depth >= KERNEL_STACK_MIN_DEPTH && !is_auxiliary_sample(sample))
        size = bpf_get_stack(context, sample->kernel_frames, sizeof(sample->kernel_frames), 0);
    __u32 address_count = size > 0 ? size / sizeof(__u64) : 1;
    /* The call chain of a precise event begins with the marker PERF_CONTEXT_KERNEL. */
    sample->skipped_address_count = address_count > 1 && sample->kernel_frames[0] == PERF_CONTEXT_KERNEL;
    sample->kernel_depth = address_count - sample->skipped_address_count;
    sample->kernel_frames[0] = context->regs.ip;
    sample->description_count = 0;
    struct sample *loop_context = sample;
    bpf_loop(sample->kernel_depth, convert_address_callback, &loop_context, 0);
    return size > 0 && address_count < KERNEL_DEPTH_LIMIT - 1;
}

#define LOOK_UP_SYMBOL(symbol, address)                                                                                \
    ({                                                                                                                 \
        char name[] = symbol;                                                                                          \
        bpf_kallsyms_lookup_name(name, sizeof(name), 0, address);                                                      \
    })

/* Sets `kernel_text`. Returns an error number: EPERM if /proc/kallsyms would hide addresses from the caller. */
SEC("syscall")
int locate_kernel_text(void)
{
    __u64 start = 0, end = 0;
    long status = LOOK_UP_SYMBOL("_stext", &start) ?: LOOK_UP_SYMBOL("_etext", &end);
    if (status)
        return -status;
    kernel_text = (struct kernel_text){start, end};
    if (settings.depth >= KERNEL_STACK_MIN_DEPTH && !LOOK_UP_SYMBOL("__entry_text_start", &start) &&
        !LOOK_UP_SYMBOL("__entry_text_end", &end)) {
        entry_text_start = start;
        entry_text_end = end;
    }
    return 0;
}

/* The result of describe_kernel_address(). */
char described_address[KERNEL_DESCRIPTION_LIMIT];

/* Describes the address args[0]. */
SEC("raw_tp")
int describe_kernel_address(struct bpf_raw_tracepoint_args *context)
{
    describe_address(described_address, sizeof(described_address), context->args[0]);
    return 0;
}
