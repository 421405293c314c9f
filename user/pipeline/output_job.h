/* Turns a recording into a finished output directory: the symbolized recording, the profiles and summary.json. */
#pragma once

#include "pipeline/analyzer.h"
#include "store/output_directory.h"

/* Runs all steps for a recording in memory. Under OUTPUT_APPEND, `recording` becomes the sum. The caller deinitializes
 * `results`, even after a failure. */
struct error *output_job_run(const struct output_directory *directory, struct recording *recording,
                             struct analyzer_request request, struct profile_results *results);

/* Individual steps, for a recording that is already on disk: */

/* Removes the files of the recording that `recording` has replaced in `directory`. */
void output_job_remove_replaced(int directory, const struct recording *recording);
/* Writes the profiles, and then the summary. `previous` is that of struct output_directory, or NULL. */
struct error *output_job_write_results(int directory, const struct recording *recording,
                                       const struct export_format *format, const struct profile_results *results,
                                       const struct recording *previous);
