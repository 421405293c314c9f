/* Imports program counters from a table, a debugger's log or a gmon.out. For text, memory use is proportional to the
 * number of distinct addresses. */
#pragma once

#include "recording/recording.h"
#include "util/line_reader.h"

struct pc_list_request {
    const char *elf;     /* The path of the program that was sampled. */
    int descriptor;      /* Open descriptor of `elf`. */
    const char *columns; /* As in --columns, or NULL. */
    bool pairs;
    uint64_t frequency; /* 0 if unknown. */
    struct string_list debug_directories;
};

/* Fills a newly initialized `recording`. Fails if no sample is in the program's code. */
struct error *pc_list_read(struct line_reader *lines, const struct pc_list_request *request,
                           struct recording *recording);
