/* For flush_ring_events: submits a ring buffer event while an earlier one is still reserved. */
#include "kernel.h"

#include <bpf/bpf_helpers.h>

#include "sampler_types.h"

#define WRITING_NANOSECONDS 50000000
#define MAX_LOOP_COUNT (1 << 23) /* The iteration limit of bpf_loop. */

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 64 * 1024);
} ring_events SEC(".maps");

volatile bool second_is_sent;

static long check_deadline(__u32 index, const __u64 *deadline)
{
    (void)index;
    if (bpf_ktime_get_ns() > *deadline)
        return 1;
    return 0;
}

SEC("raw_tp")
int send_two_events(void)
{
    __u32 *first = bpf_ringbuf_reserve(&ring_events, sizeof(*first), 0);
    if (!first)
        return 1;
    bpf_ringbuf_output(&ring_events, &(__u32){RING_EVENT_LEFT_CGROUP}, sizeof(__u32), 0);
    second_is_sent = true;
    __u64 deadline = bpf_ktime_get_ns() + WRITING_NANOSECONDS;
    bpf_loop(MAX_LOOP_COUNT, check_deadline, &deadline, 0);
    *first = RING_EVENT_DRAIN;
    bpf_ringbuf_submit(first, 0);
    return 0;
}

char program_license[] SEC("license") = "GPL";
