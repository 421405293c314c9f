/* Branch tracing: runs the interpreter ahead of the sampled thread, and counts the resulting address ranges. */
#pragma once

#include "locate.h"
#include "ranges.h"
#include "trace_start.h"

#define CALLS_PER_ITERATION 16
#define ITERATION_LIMIT 128 /* The interpreter's own budgets end a trace sooner. */
#define RANGES_PER_ITERATION 11
#define TRACER_PROBE_LIMIT 8

struct tracer {
    __u64 is_in_use;
    __u32 end; /* enum trace_end */
    __u32 lost_range_count;
    struct range_increment increment;
    struct range_entry range;
    struct emulator_state emulator;
};

/* A pool that all CPUs share, since each traces for only a small part of its time. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE); /* For the alignment. */
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct tracer));
} tracers SEC(".maps");

struct trace_context {
    struct tracer *tracer;
    struct sample *sample;
};

INLINE bool memory_read_process(struct memory *memory, __u64 address, void *buffer, __u32 size)
{
    (void)memory;
    return bpf_probe_read_user(buffer, size, (void *)address_untag(address)) == 0;
}

INLINE __u64 trace_get_access(const struct mapping *mapping)
{
    _Static_assert(VM_READ == ACCESS_READ && VM_WRITE == ACCESS_WRITE && VM_EXEC == ACCESS_EXECUTE, "same bits");
    __u64 access = mapping->flags & (VM_READ | VM_WRITE | VM_EXEC);
    return mapping->is_restricted ? access | ACCESS_RESTRICTED : access;
}

/* Adds the mapping at memory.missing_address to the emulator's regions. Returns STEP_CONTINUE or an enum trace_end. */
__noinline int trace_add_region(struct emulator_state *emulator, struct sample *sample)
{
    if (!emulator || !sample)
        return TRACE_END_FAULT;
    __u64 address = emulator->memory.missing_address;
    struct mapping *mapping = mapping_find(sample, address);
    if (!mapping)
        return memory_add_region(&emulator->memory, address, address + 1, 0, 0) ? STEP_CONTINUE : TRACE_END_MEMORY;
    __u64 start = mapping->start, end = mapping->end, access = trace_get_access(mapping), frame = 0;
    if (access & ACCESS_EXECUTE) {
        frame = locate_in_mapping(sample, mapping, address);
        if (!frame)
            return TRACE_END_CODE;
        /* One file id covers 4 GiB of offsets. */
        __u64 window = address - FRAME_OFFSET(frame);
        if (address - start > FRAME_OFFSET(frame))
            start = window;
        if (end - window > 1ULL << 32)
            end = window + (1ULL << 32);
        frame -= address - start;
        access |= mapping_matches_file(mapping) ? ACCESS_IMMUTABLE_CODE : 0;
    }
    return memory_add_region(&emulator->memory, start, end, access, frame) ? STEP_CONTINUE : TRACE_END_MEMORY;
}

static long trace_step_callback(__u32 index, struct trace_context *context)
{
    (void)index;
    struct tracer *tracer = context->tracer;
    int status = STEP_CONTINUE;
    for (int call = 0; call < CALLS_PER_ITERATION && status == STEP_CONTINUE; call++) {
        status = emulator_run(&tracer->emulator);
        if (status == STEP_NEEDS_REGION)
            status = trace_add_region(&tracer->emulator, context->sample);
    }
    tracer->end = status;
    return mask_loop_result(status != STEP_CONTINUE);
}

/* A global function, so that the verifier checks the stores once instead of once per cache line. */
__noinline int trace_erase_cache_line(struct cache_line *line)
{
    if (line)
        erase_words(line->bits, CACHE_LINE_SIZE);
    return 0;
}

/* Erases all process data from the map. Cached code is kept. */
__noinline int trace_erase_data(struct emulator_state *emulator)
{
    if (!emulator)
        return 0;
    erase_words((__u8 *)emulator + EMULATOR_DATA_OFFSET,
                __builtin_offsetof(struct emulator_state, memory) - EMULATOR_DATA_OFFSET);
    struct memory *memory = &emulator->memory;
    erase_words(&memory->loaded, sizeof(memory->loaded));
    for (__u32 index = CACHE_LINE_FIRST; index < CACHE_LINE_COUNT && index < memory->line_count; index++)
        trace_erase_cache_line(&memory->lines[index]);
    return 0;
}

/* Sets tracer->range to range `index` of the trace, and returns the first slot of its probe sequence. */
INLINE struct range_entry *trace_prepare_range(struct tracer *tracer, __u64 index)
{
    const struct branch_trace_range *range = &tracer->emulator.trace.ranges[clamp_index(index, TRACE_BRANCH_LIMIT)];
    tracer->range.first = range->first;
    tracer->range.target = range[1].first;
    tracer->range.extent = RANGE_EXTENT(range->last - range->first, tracer->increment.scope);
    return range_get_slot(&tracer->increment, range_hash(&tracer->range));
}

/* Touches the slots of the ranges from index `first` on, so that their cache misses overlap. */
__noinline int trace_prefetch_ranges(struct tracer *tracer, __u32 first)
{
    for (__u32 index = 0; tracer && index < RANGES_PER_ITERATION && first + index < tracer->emulator.trace.range_count;
         index++) {
        const volatile struct range_entry *slot = trace_prepare_range(tracer, first + index);
        if (!slot)
            break;
        (void)slot->first;
        (void)slot->counts;
    }
    return 0;
}

__noinline int trace_count_ranges(struct tracer *tracer, __u32 first)
{
    for (__u32 index = 0; tracer && index < RANGES_PER_ITERATION && first + index < tracer->emulator.trace.range_count;
         index++) {
        struct range_entry *slot = trace_prepare_range(tracer, first + index);
        if (slot && range_matches(slot, &tracer->range))
            range_add(slot, &tracer->increment);
        else
            tracer->lost_range_count += 1 - range_probe(&tracer->increment, &tracer->range);
    }
    return 0;
}

static long trace_count_callback(__u32 index, struct trace_context *context)
{
    trace_prefetch_ranges(context->tracer, index * RANGES_PER_ITERATION);
    trace_count_ranges(context->tracer, index * RANGES_PER_ITERATION);
    return 0;
}

/* Returns the index of a tracer that the caller must release, or settings.tracer_count if none is free. */
__noinline __u32 trace_acquire_tracer(void)
{
    /* Without traces the map does not exist, and Linux 6.1 verifies a global function even if it is never called. */
    for (__u32 probe = 0; settings.trace_length && probe < TRACER_PROBE_LIMIT; probe++) {
        __u32 index = (bpf_get_smp_processor_id() + probe) % settings.tracer_count;
        struct tracer *tracer = bpf_map_lookup_elem(&tracers, &index);
        if (tracer && !__sync_val_compare_and_swap(&tracer->is_in_use, 0, 1))
            return index;
    }
    return settings.tracer_count;
}

/* Requires that count_stack() has succeeded. Traces only 64-bit code that was interrupted in user mode. */
INLINE void trace_sample(struct sample *sample, struct sampler_totals *totals)
{
    if (!settings.trace_length || sample->in_kernel || use_find_vma || !registers_are_native(&sample->registers))
        return;
    struct tracer *tracer =
        sample->trace_period ? bpf_map_lookup_elem(&tracers, &(__u32){trace_acquire_tracer()}) : NULL;
    if (!tracer) {
        totals->counters[COUNTER_TRACES_SKIPPED]++;
        return;
    }
    struct trace_context context = {tracer, sample};
    trace_start(&tracer->emulator, &sample->registers);
    bpf_loop(ITERATION_LIMIT, trace_step_callback, &context, 0);
    branch_trace_finish(&tracer->emulator.trace);
    trace_erase_data(&tracer->emulator);

    tracer->lost_range_count = 0;
    range_increment_init(&tracer->increment, sample);
    __u32 count = tracer->emulator.trace.range_count;
    bpf_loop((count + RANGES_PER_ITERATION - 1) / RANGES_PER_ITERATION, trace_count_callback, &context, 0);

    totals->counters[COUNTER_TRACE_BRANCHES] += count ? count - 1 : 0;
    totals->counters[COUNTER_TRACE_RANGES_LOST] += tracer->lost_range_count;
    __u64 end = tracer->end;
    barrier_var(end);
    if (end < TRACE_END_COUNT)
        totals->trace_ends[end]++;
    __sync_lock_test_and_set(&tracer->is_in_use, 0);
}
