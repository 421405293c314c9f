/* Reads the histograms of a gmon.out, as OpenOCD's `profile` command and programs built with -pg write it. */
#pragma once

#include "util/line_reader.h"

struct gmon_visitor {
    struct error *(*add_samples)(void *context, uint64_t pc, uint64_t count);
    void *context;
    unsigned alignment; /* Of instructions, in bytes. */
};

/* Detects the format, without advancing `lines`. */
bool gmon_reader_recognize(const struct line_reader *lines);

/* Visits each bin that has samples. Sets `frequency` to the sampling rate in Hz, or to 0 if the file has none. */
struct error *gmon_reader_read(struct line_reader *lines, const struct gmon_visitor *visitor, uint64_t *frequency);
