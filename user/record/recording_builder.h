/* Builds a recording from an aggregated chunk: file IDs become binaries, and file offsets become link-time
 * addresses. */
#pragma once

#include "record/aggregator.h"
#include "record/files/file_cache.h"

/* Whether the ELF summaries of all files of `chunk` have been read. */
bool recording_builder_is_ready(const struct aggregator_chunk *chunk, const struct file_cache *files);
/* Fills a freshly initialised `recording`. A file without an ELF summary becomes an unread binary. */
void recording_builder_build(const struct aggregator_chunk *chunk, const struct file_cache *files,
                             struct recording *recording);
