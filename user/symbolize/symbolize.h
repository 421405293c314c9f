/* The symbolizer: resolves the recorded addresses of one binary, callers included, to inline stacks. A worker looks
 * them up and writes them as reply fields; its parent validates them and adds them to the recording. */
#pragma once

#include "binary/binary.h"
#include "binary/perf_map.h"
#include "recording/filter/binary_slice.h"
#include "util/process/reply.h"

/* Each writes the inline stacks for `location_indexes`, the locations of binary `binary_index`, to `output`, the reply
 * of a worker. */
void symbolize_binary(const struct recording *recording, uint32_t binary_index,
                      const struct row_indexes *location_indexes, const struct binary *binary, FILE *output);
void symbolize_jit_code(const struct recording *recording, uint32_t binary_index,
                        const struct row_indexes *location_indexes, struct perf_map *perf_map, FILE *output);

/* Reads those fields from `reply`, and adds the inline stacks to `recording`. Stops at the first invalid entry. */
struct error *symbolize_apply_reply(struct recording *recording, uint32_t binary_index, struct reply *reply);
