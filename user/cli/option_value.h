/* Parses option values. `option` is the option's name, for the error message. */
#pragma once

#include "util/error.h"

struct error *option_value_parse_count(const char *option, const char *text, uint64_t min, uint64_t max,
                                       uint64_t *count);

/* "60", "1.5", "250ms", "90s", "10m", "2h" or "7d", to nanoseconds. */
struct error *option_value_parse_time(const char *option, const char *text, uint64_t *nanoseconds);

/* A time with a unit, such as "7d", before `now`; or an ISO 8601 date, time of today, or both, in the local time zone
 * unless it has its own. A date alone gives the start of that day, or its end if `is_end`. `now` and `timestamp` are
 * nanoseconds since 1970. */
struct error *option_value_parse_timestamp(const char *option, const char *text, uint64_t now, bool is_end,
                                           uint64_t *timestamp);

/* Fails unless `text` is KEY=VALUE. */
struct error *option_value_check_label(const char *text);

/* "90", "99.5" or "90%", from 0 to 100. */
struct error *option_value_parse_percent(const char *option, const char *text, double *percent);
