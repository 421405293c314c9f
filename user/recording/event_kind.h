/* Classifies perf event names by what they measure. */
#pragma once

#include "recording/recording.h"

struct event_meaning {
    enum event_kind kind; /* EVENT_OTHER if the name is unknown. */
    unsigned precise;     /* 0 to 3, from the modifier "p". */
};

/* `name` is as perf prints it: "cycles:ppp", "BR_INST_RETIRED.NEAR_TAKEN:u", "cpu_core/event=0xc4,umask=0x20/pp". */
struct event_meaning event_kind_parse_name(const char *name);

/* Whether `pmu` begins with the name of the PMU of one type of core, of which a hybrid CPU has several. */
bool event_kind_is_core_type(const char *pmu);

/* Whether `event` is the branch counter that `record` samples beside the timer by default. It has no traces and only
 * refines execution counts, so a recording with it must look like one from a host without a counter. */
bool event_kind_is_auxiliary(const struct recording *recording, uint32_t event);
