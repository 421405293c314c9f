/* Checks the options that need process and thread IDs against a recording. */
#pragma once

#include "recording/selection.h"
#include "util/error.h"

/* Fails unless a sample of the event of `selection` has an ID. The message names `option`. */
struct error *thread_filter_require_ids(const struct sample_selection *selection, const char *option);

/* Fails if `selection->pids` or `selection->tids` matches no sample of its event. Logs each further ID without samples,
 * and the samples that are left out for lack of an ID. `name` names the recording in those messages. */
struct error *thread_filter_check(const struct sample_selection *selection, const char *name);
