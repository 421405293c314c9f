/* Evicts idle files, with their unwind tables and descriptors, so that a long recording stays bounded. */
#pragma once

#include "record/aggregator.h"
#include "record/files/file_cache.h"

/* Whether to drain and evict now, rather than at the next routine drain. */
bool eviction_is_urgent(const struct file_cache *files);

/* Call straight after a drain into `chunk`, and before that chunk is taken. Files that have samples in chunk
 * number `first_open_chunk` or a later one lose at most their tables. */
void eviction_run(struct file_cache *files, const struct aggregator_chunk *chunk, uint64_t first_open_chunk);
