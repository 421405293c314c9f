/* Parses a perf map (/tmp/perf-PID.map), which names the functions of JIT code: "START SIZE NAME" on each line, with
 * hexadecimal numbers. Where ranges overlap, the later line takes precedence. */
#pragma once

#include "util/container/range_map.h"
#include "util/error.h"

struct perf_map {
    struct bytes content;
    ARRAY(const char *) names;
    struct range_map ranges;
};

/* Skips malformed lines, such as a partially written one. Deinit `map` even after a failure. */
struct error *perf_map_init(struct perf_map *map, int descriptor);
void perf_map_deinit(struct perf_map *map);

/* Returns the name of the function that contains `address`, or NULL. */
const char *perf_map_find(const struct perf_map *map, uint64_t address);
