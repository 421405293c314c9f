/* The branch trace under construction: the address ranges between taken branches, and the remaining step budget. */
#pragma once

#include "memory.h"

/* The step budget of one sample is proportional to the requested trace length. */
#define STEPS_PER_BRANCH 16
#define EXTRA_STEPS 64

/* The instructions at frames `first` to `last` executed sequentially. The next range starts at the branch target. */
struct branch_trace_range {
    __u64 first, last;
};

struct branch_trace {
    struct branch_trace_range ranges[TRACE_BRANCH_LIMIT + 2]; /* Terminated by a range whose `first` is 0. */
    __u64 ip;
    struct memory_region code;
    __s32 steps_left;
    __u32 range_count, branch_limit;
    __u8 between_ranges; /* A branch has left `code`, and its target is not validated yet. */
};

INLINE void branch_trace_start(struct branch_trace *trace, __u64 ip, __u32 branch_limit)
{
    trace->ip = ip;
    trace->steps_left = branch_limit * STEPS_PER_BRANCH + EXTRA_STEPS;
    trace->range_count = 0;
    trace->branch_limit = branch_limit;
    trace->between_ranges = true;
}

INLINE int branch_trace_begin_range(struct branch_trace *trace, __u64 first)
{
    __u64 branches = trace->range_count++;
    trace->ranges[clamp_index(branches, TRACE_BRANCH_LIMIT)].first = first + trace->code.frame_bias;
    return UNLIKELY(branches >= trace->branch_limit) ? TRACE_END_LENGTH : STEP_CONTINUE;
}

INLINE void branch_trace_end_range(struct branch_trace *trace)
{
    trace->ranges[clamp_index(trace->range_count - 1, TRACE_BRANCH_LIMIT)].last = trace->ip + trace->code.frame_bias;
}

/* Ends the current range. Returns true if `target` is within trace->code: then call branch_trace_begin_range(), and
 * otherwise branch_trace_enter_region(). */
INLINE bool branch_trace_add_branch(struct branch_trace *trace, __u64 target)
{
    branch_trace_end_range(trace);
    trace->ip = target;
    if (target - trace->code.start < trace->code.size)
        return true;
    trace->between_ranges = true;
    return false;
}

/* Begins a range in the region of trace->ip. A non-executable target may be process data, so it is never recorded. */
INLINE int branch_trace_enter_region(struct branch_trace *trace, struct memory *memory)
{
    const struct memory_region *region = memory_find_region(memory, trace->ip);
    if (!region)
        return STEP_NEEDS_REGION;
    trace->code = *region;
    __u64 access = trace->code.access;
    if (!(access & ACCESS_EXECUTE))
        return TRACE_END_FAULT;
    trace->between_ranges = false;
    memory->in_writable_code = access & ACCESS_WRITE;
    int status = branch_trace_begin_range(trace, trace->ip);
    /* Instructions are fetched from the process, and so would miss the trace's own stores to code. */
    return access & ACCESS_RESTRICTED || (memory->wrote_code && access & ACCESS_WRITE) ? TRACE_END_CODE : status;
}

/* Terminates trace->ranges, which is empty if the trace did not start in executable memory. */
INLINE void branch_trace_finish(struct branch_trace *trace)
{
    if (!trace->between_ranges)
        branch_trace_end_range(trace);
    trace->ranges[clamp_index(trace->range_count, TRACE_BRANCH_LIMIT + 1)].first = 0;
}
