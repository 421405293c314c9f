#include "util/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
    MEMORY_LEVEL = 8,
    BLOCK_SIZE = 1 << 20, /* zlib's sizes have only 32 bits. */
};

struct bytes gzip_compress(const void *data, size_t size)
{
    z_stream stream = {.next_in = data};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY))
        xmalloc_failed(sizeof(stream));
    ARRAY(char) compressed = {0};
    for (int status = Z_OK; status == Z_OK;) {
        size_t remaining = size - stream.total_in;
        ARRAY_RESERVE(compressed, stream.total_out + BLOCK_SIZE);
        stream.avail_in = remaining < BLOCK_SIZE ? remaining : BLOCK_SIZE;
        stream.next_out = (Bytef *)compressed.items + stream.total_out;
        stream.avail_out = BLOCK_SIZE;
        status = deflate(&stream, remaining <= BLOCK_SIZE ? Z_FINISH : Z_NO_FLUSH);
    }
    struct bytes result = {compressed.items, stream.total_out};
    deflateEnd(&stream);
    return result;
}

struct error *gzip_decompress(struct bytes compressed, size_t gibibytes, struct bytes *content)
{
    z_stream stream = {.next_in = (const Bytef *)compressed.data, .avail_in = compressed.size};
    if (inflateInit2(&stream, GZIP_WINDOW_BITS))
        xmalloc_failed(sizeof(stream));
    AUTO_ARRAY(char, buffer);
    int status = Z_OK;
    while (status == Z_OK && buffer.count <= gibibytes << 30) {
        ARRAY_RESERVE(buffer, buffer.count + BLOCK_SIZE);
        stream.next_out = (Bytef *)buffer.items + buffer.count;
        stream.avail_out = BLOCK_SIZE;
        status = inflate(&stream, Z_NO_FLUSH);
        buffer.count += BLOCK_SIZE - stream.avail_out;
        if (status == Z_STREAM_END && stream.avail_in)
            status = inflateReset(&stream);
    }
    const char *message = stream.msg ?: "the file is truncated";
    inflateEnd(&stream);
    if (buffer.count > gibibytes << 30)
        return error_create("the decompressed file is larger than the limit of %zu GiB", gibibytes);
    if (status != Z_STREAM_END)
        return error_create("cannot decompress: %s", message);
    *content = (struct bytes){TAKE(buffer.items), buffer.count};
    return NULL;
}
