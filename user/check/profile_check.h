/* Reports how much of a profile matches the binaries, the causes of the mismatches, and the worst functions. */
#pragma once

#include "check/check_result.h"

/* Adds a SEVERITY_FIX finding if less than `request->min_match` matches, or the compiler would refuse the file. */
void profile_check_add_findings(const struct check_request *request, const struct check_result *result,
                                struct findings *findings);

bool profile_check_is_below_minimum(const struct check_request *request, const struct check_result *result);

/* Adds the member "profile" to `object`. */
void profile_check_add_to_json(const struct check_request *request, const struct check_result *result,
                               json_object *object);
