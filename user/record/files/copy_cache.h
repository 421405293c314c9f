/* Decides which sampled files get an O_TMPFILE copy. A small, recently written file may soon be overwritten in place,
 * which would lose its symbols. Copies take at most 64 MiB of the output disk, and sampled files have priority over
 * those that were only executed. */
#pragma once

#include "record/files/file_cache.h"

/* Whether a file with this status should have a copy. */
bool copy_cache_is_candidate(const struct file_status *status);
/* Returns whether a further copy of `size` bytes fits, after dropping others if need be. */
bool copy_cache_reserve(struct file_cache *files, uint64_t size, bool sampled);
/* Drops the copies whose originals are intact and no longer at risk. */
void copy_cache_expire(struct file_cache *files);
