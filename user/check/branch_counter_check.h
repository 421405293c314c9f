/* `check --branch-counter`: compares the samples of a branch counter with known counts. */
#pragma once

#include "check/findings.h"
#include "record/session.h"

/* `event` is from event_parse_branch_counter(). Adds the measurements to `document` as "branch_counter". */
void branch_counter_check(const struct session_options *defaults, const struct event *event, struct findings *findings,
                          json_object *document);
