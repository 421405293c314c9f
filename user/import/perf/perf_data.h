/* Imports a perf.data file through the installed perf, which prints it with fields that leave nothing to infer. */
#pragma once

#include "import/perf/perf_script.h"

/* Whether `path` is a regular perf.data file, or a directory that `perf record --threads` wrote. */
bool perf_data_recognize_path(const char *path);

/* Whether the input of `lines`, from which no line has been read, is in the format of perf.data. */
bool perf_data_recognize_stream(const struct line_reader *lines);

/* Like perf_script_read(), but ignores `search->source`. Reads `stream` unless it is NULL, and otherwise the file
 * `name`. */
struct error *perf_data_read(const char *name, const struct line_reader *stream, const struct perf_search *search,
                             const char *count_event, struct recording *recording);
