/* Measures what sampling costs on each CPU, and keeps that within the overhead budget by thinning.
 *
 * A CPU's debt is its cost so far, less the budget's share of the target's CPU time. While it has debt, one in N
 * samples is kept, with N times the weight. N depends only on earlier samples, so the weights are unbiased (the
 * Horvitz-Thompson estimator), however the cost varies with the sampled code. */
#pragma once

#include "state.h"

/* The debt that raises N by one, and the limit of the credit, in allowances of one clock period. */
#define DEBT_PER_THINNING_STEP 2
#define MAX_CREDIT 16
#define MAX_THINNING 4096
/* Thinning cannot lower the cost of tracepoints, so only this share of the allowance is given up for them. */
#define MAX_TRACEPOINT_PERCENT 70

/* For each event, the nanoseconds that an interrupt costs outside this program. User space measures them. */
volatile __u32 interrupt_ns[EVENT_LIMIT];

INLINE __u64 budget_get_allowance(__u64 nanoseconds)
{
    return nanoseconds * settings.budget_ppm / 1000000;
}

/* Sets sample->period and sample->trace_period. Either is 0 if thinning drops that part. */
__noinline int budget_thin_sample(struct sample *sample, const struct sampler_cpu_state *cpu)
{
    if (!sample || !cpu)
        return 0;
    sample->trace_period = sample->period;
    if (cpu->debt <= 0 || !(settings.thinned_events >> sample->event & 1))
        return 0;
    __u64 thinning = 1 + cpu->debt / (DEBT_PER_THINNING_STEP * budget_get_allowance(settings.clock_period) + 1);
    sample->trace_period *= bpf_get_prandom_u32() % thinning ? 0 : thinning;
    if (!settings.thins_only_traces)
        sample->period = sample->trace_period;
    return 0;
}

/* Returns the CPU time of the target that `sample` stands for, before thinning. */
INLINE __u64 budget_advance_clock(const struct sample *sample, struct sampler_cpu_state *cpu)
{
    if (sample->event != settings.clock_event)
        return 0;
    __u64 elapsed = sample->start_time - cpu->last_clock_time;
    cpu->last_clock_time = sample->start_time;
    return settings.timer_events >> sample->event & 1 || elapsed > settings.clock_period ? settings.clock_period
                                                                                         : elapsed;
}

/* Charges the time since `start_time` with the CPU's next clock sample, which may interrupt the caller. */
INLINE void budget_charge_tracepoint(__u64 start_time)
{
    struct sampler_cpu_state *cpu = get_cpu_state();
    if (cpu)
        __sync_fetch_and_add(&cpu->pending_cost, bpf_ktime_get_ns() - start_time);
}

/* Call it last in each sample, including those that thinning drops. */
__noinline int budget_charge_sample(const struct sample *sample, struct sampler_cpu_state *cpu)
{
    if (!sample || !cpu || !settings.clock_period)
        return 0;
    __u64 target_time = budget_advance_clock(sample, cpu);
    __u64 cost = interrupt_ns[mask_index(sample->event, EVENT_LIMIT)] + bpf_ktime_get_ns() - sample->start_time;
    cpu->sample_counts[mask_index(sample->event, EVENT_LIMIT)]++;
    cpu->target_time += target_time;
    cost += cost * settings.indirect_cost_percent / 100;
    struct sampler_totals *totals = &cpu->totals[mask_index(sample->generation, 2)];
    __u64 tracepoint_cost = target_time ? __sync_lock_test_and_set(&cpu->pending_cost, 0) : 0;
    totals->counters[COUNTER_COST] += cost + tracepoint_cost;
    totals->counters[COUNTER_TARGET_TIME] += target_time;

    __s64 allowance = budget_get_allowance(settings.clock_period);
    __u64 max_tracepoint_cost = budget_get_allowance(settings.clock_period * MAX_TRACEPOINT_PERCENT / 100);
    cost += tracepoint_cost < max_tracepoint_cost ? tracepoint_cost : max_tracepoint_cost;
    __s64 debt = cpu->debt + cost - budget_get_allowance(target_time);
    __s64 min_debt = -MAX_CREDIT * allowance, max_debt = MAX_THINNING * DEBT_PER_THINNING_STEP * allowance;
    cpu->debt = debt < min_debt ? min_debt : debt > max_debt ? max_debt : debt;
    return 0;
}
