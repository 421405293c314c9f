/* Writes summary.json: sample totals, lost samples by cause, and the profile of each binary. */
#pragma once

#include "pgo/profile_result.h"
#include "recording/recording.h"
#include "util/error.h"

#define SUMMARY_FILE "summary.json"

struct error *summary_write(int directory, const struct recording *recording, const struct profile_results *results);
