/* Converts the kernel frames that perf printed to locations of a recording, without their run-time addresses. */
#pragma once

#include "import/perf/perf_source.h"
#include "import/perf/perf_text.h"

struct perf_kernel_path {
    bool is_kernel;
    const char *module;   /* Not terminated. */
    size_t module_length; /* 0 for the kernel image. */
};

/* Classifies the code at `address`, for which perf printed the DSO `path`. */
struct perf_kernel_path perf_kernel_parse_path(uint64_t address, const char *path);

/* Returns the location of `frame`. If `is_caller`, its address is a return address. */
uint32_t perf_kernel_add_location(const struct perf_text *text, const struct perf_source *source,
                                  const struct perf_text_frame *frame, bool is_caller, struct recording *recording);
