/* Reports the share of the binaries' compile units that was built with a profile. */
#pragma once

#include "check/check_result.h"

/* Adds a SEVERITY_FIX finding if the share that is known to be is below `request->min_profile_use`. */
void profile_use_check_add_findings(const struct check_request *request, const struct check_result *result,
                                    struct findings *findings);

/* Adds the member "profile_use" to `object`. */
void profile_use_check_add_to_json(const struct profile_use *use, json_object *object);
