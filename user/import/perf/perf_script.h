/* Imports the output of `perf script` as a recording. */
#pragma once

#include "import/perf/perf_search.h"
#include "util/line_reader.h"

/* Fills a newly initialized `recording`. A binary that is missing, or is another build, keeps the names that perf
 * printed and gets an error message. `count_event` is the argument of --count-event, or NULL. */
struct error *perf_script_read(struct line_reader *lines, const struct perf_search *search, const char *count_event,
                               struct recording *recording);
