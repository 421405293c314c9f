/* Decides whether --diff compares the totals of two recordings or their rates. */
#pragma once

#include "report/report.h"

struct cost_scale {
    bool by_rate;          /* One side sampled a live target, whose total depends on how long it was sampled. */
    double duration_ratio; /* The report's wall time over its baseline's; 0 if either is unknown. */
};

/* Each requires `report->baseline`. */
bool cost_scale_compares_builds(const struct report *report);
struct cost_scale cost_scale_choose(const struct report *report);

/* Divides a ratio of summed periods to give one of costs. */
double cost_scale_get_divisor(struct cost_scale scale);

/* The cost of `after` relative to `before`, whose period is not 0. */
double cost_scale_get_ratio(struct cost_scale scale, struct weight before, struct weight after);
