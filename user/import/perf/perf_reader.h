/* Groups the lines of `perf script` into samples. */
#pragma once

#include "import/perf/perf_source.h"
#include "import/perf/perf_text.h"
#include "util/line_reader.h"

/* Detects the format from the first lines, without advancing `lines`. A list of program counters may have names after
 * its addresses too, so with `has_elf` names alone do not identify `perf script` output. */
bool perf_reader_recognize(const struct line_reader *lines, bool has_elf);

/* Fills the initialized `text`, and adds the commands, counters and duration to `recording`. */
struct error *perf_reader_read(struct line_reader *lines, const struct perf_source *source, struct perf_text *text,
                               struct recording *recording);
