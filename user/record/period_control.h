/* Changes the periods of the open events, on each CPU separately.
 *
 * The timer's period alternates between the two sides of its nominal value, every 128 samples or more, so that it
 * cannot stay in phase with periodic work. Its samples keep the nominal period as their weight.
 *
 * A counter's period is calibrated with one loop, and the target may have many times as many events. Thinning does not
 * avoid their interrupts, so under a budget the period grows instead. Each sample has its real period as its weight. */
#pragma once

#include "record/perf_events.h"
#include "record/sampler.h"

/* The smallest prime that is at least `min_period`. A prime period cannot stay in phase with a shorter loop. */
uint64_t period_control_find_prime(uint64_t min_period);

/* Call it before the events are enabled, and then about twice a second. */
void period_control_update(struct perf_events *opened, const struct event *events,
                           const struct sampler_settings *settings, const struct sampler *sampler);
