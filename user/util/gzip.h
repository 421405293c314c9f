/* gzip compression and decompression of a memory buffer, with zlib. */
#pragma once

#include "util/container/array.h"
#include "util/error.h"

/* Compresses `data` into one gzip member, at the fastest level. The caller frees the result. */
struct bytes gzip_compress(const void *data, size_t size);

/* Decompresses all members of `compressed`, which is under 4 GiB. Fails if the result exceeds `gibibytes`. */
struct error *gzip_decompress(struct bytes compressed, size_t gibibytes, struct bytes *content);
