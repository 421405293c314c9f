#include "record/period_control.h"

#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/random.h>

/* Each change restarts the timer, which loses half a period on average. */
#define MIN_SAMPLES_PER_CHANGE 128
/* Between two changes, the timer drifts by this many periods, or up to twice as many. */
#define MIN_DRIFT 2.5
/* A counter's rate is judged once this many samples were taken or expected. */
#define MIN_SAMPLES_PER_CHECK 32
/* A counter's period changes if its rate is off by more than this factor. */
#define RATE_TOLERANCE 2

uint64_t period_control_find_prime(uint64_t min_period)
{
    uint64_t number = MAX(min_period, 2);
    for (uint64_t divisor = 2; divisor * divisor <= number;)
        if (number % divisor++ == 0) {
            number++;
            divisor = 2;
        }
    return number;
}

static void set_period(struct perf_counter *counter, uint64_t period)
{
    if (ioctl(counter->descriptor, PERF_EVENT_IOC_PERIOD, &period) == 0)
        counter->period = period;
    counter->period_change_count++;
}

static double draw_deviation(const struct event *event)
{
    uint16_t random = 0;
    (void)!getrandom(&random, sizeof(random), GRND_NONBLOCK);
    return (1 + (double)random / UINT16_MAX) * MIN_DRIFT / MAX(event->frequency / 2, MIN_SAMPLES_PER_CHANGE);
}

/* Returns whether it has changed the period. */
static bool vary_timer_period(struct perf_counter *counter, const struct event *event, uint64_t sample_count)
{
    if (counter->period_change_count && sample_count < MIN_SAMPLES_PER_CHANGE)
        return false;
    bool is_longer = (counter->period_change_count + counter->cpu) % 2;
    set_period(counter, event_get_interval(event) * (1 + (is_longer ? 1 : -1) * draw_deviation(event)));
    return true;
}

/* The period never falls below the calibrated one. Returns whether there were enough samples to judge the rate. */
static bool limit_counter_rate(struct perf_counter *counter, const struct event *event, uint64_t sample_count,
                               uint64_t expected_count)
{
    if (MAX(sample_count, expected_count) < MIN_SAMPLES_PER_CHECK)
        return false;
    double ratio = (double)(sample_count + 1) / (expected_count + 1);
    uint64_t min_period = event->attributes.sample_period, period = counter->period * ratio;
    if (ratio > RATE_TOLERANCE || (ratio < 1.0 / RATE_TOLERANCE && counter->period > min_period))
        set_period(counter, period > min_period ? period_control_find_prime(period) : min_period);
    return true;
}

void period_control_update(struct perf_events *opened, const struct event *events,
                           const struct sampler_settings *settings, const struct sampler *sampler)
{
    ARRAY_FOR_EACH (counter, opened->counters) {
        const struct event *event = &events[counter->event];
        struct sampler_cpu_progress progress = sampler_get_cpu_progress(sampler, counter->cpu, counter->event);
        uint64_t sample_count = progress.sample_count - counter->checked_sample_count;
        uint64_t target_time = progress.target_time - counter->checked_target_time;
        bool is_checked = false;
        if (event->kind == EVENT_TIME)
            is_checked = vary_timer_period(counter, event, sample_count);
        else if (settings->rate_limited_events >> counter->event & 1)
            is_checked = limit_counter_rate(counter, event, sample_count, target_time / settings->clock_period);
        if (is_checked) {
            counter->checked_sample_count = progress.sample_count;
            counter->checked_target_time = progress.target_time;
        }
    }
}
