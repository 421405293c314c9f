/* Samples a loop whose branches are known, with the event that should count them. */
#pragma once

#include "record/session.h"

/* The loop has one taken branch and three that are not taken, each this many instructions after the last. */
#define BRANCH_TEST_SPACING 256
#define BRANCH_TEST_NOT_TAKEN_PERCENT 75

struct branch_test_result {
    uint64_t period;
    uint64_t sample_count; /* In the loop. */
    uint64_t lost_count, throttle_count, rate_limit_decrease;
    uint64_t executed_branches, counted_branches;
    uint64_t not_taken_samples;                    /* On or after a branch that is not taken. */
    uint64_t samples_by_skid[BRANCH_TEST_SPACING]; /* By the instructions since the last branch. */
};

struct error *branch_counter_test_run(const struct session_options *defaults, struct event event,
                                      struct branch_test_result *result);
