/* What is known about the samples beside their text. For text that the user supplies, that is only `mtime`. */
#pragma once

#include "util/container/hash_table.h"

struct perf_source {
    uint64_t mtime; /* Of the input file, in nanoseconds since 1970; 0 if unknown. */
    bool is_perf_data;
    struct string_table filtered_events; /* Those whose branch records omit some types of branch. */
    struct string_table paths;           /* The files whose build IDs are in the header of perf.data. */
    ARRAY(char *) build_ids;             /* For each of `paths`. Empty if it has several. */
};

/* Returns the build ID that the header has for `path`, or an empty string. */
static inline const char *perf_source_get_build_id(const struct perf_source *source, const char *path)
{
    uint32_t index = string_table_find(&source->paths, path);
    return index == HASH_TABLE_NONE ? "" : source->build_ids.items[index];
}
