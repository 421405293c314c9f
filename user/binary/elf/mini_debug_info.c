#include "binary/elf/mini_debug_info.h"

#ifdef HAVE_LIBLZMA

#include <lzma.h>
#include <sys/param.h>

enum {
    MIN_CAPACITY = 64 << 10,
    MAX_SIZE = 1 << 30,
    /* Symbols compress far less than this. The allowance is for the padding of a small file. */
    MAX_EXPANSION = 100,
    PADDING_ALLOWANCE = 16 << 20,
};

/* Returns an empty buffer if `compressed` is corrupt or expands beyond the limits. The caller frees the result. */
static struct bytes decompress_xz(struct bytes compressed)
{
    CLEANUP(lzma_end) lzma_stream stream = {.next_in = (const uint8_t *)compressed.data, .avail_in = compressed.size};
    AUTO_FREE char *data = NULL;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_SIZE, 0);
    size_t limit = MIN(PADDING_ALLOWANCE + MAX_EXPANSION * compressed.size, MAX_SIZE);
    for (size_t capacity = 0; status == LZMA_OK && !stream.avail_out && capacity < limit;) {
        capacity = MIN(2 * capacity + MIN_CAPACITY, limit);
        data = xrealloc(data, capacity);
        stream.next_out = (uint8_t *)data + stream.total_out;
        stream.avail_out = capacity - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    return status == LZMA_STREAM_END ? (struct bytes){TAKE(data), stream.total_out} : (struct bytes){0};
}

bool mini_debug_info_open(const struct elf_file *file, struct elf_file *inner)
{
    *inner = (struct elf_file){0};
    struct bytes section = elf_file_read_section(file, ".gnu_debugdata");
    struct bytes image = section.size ? decompress_xz(section) : (struct bytes){0};
    if (!image.data)
        return false;
    AUTO_ERROR struct error *error = elf_file_init_from_memory(inner, image);
    ARRAY_PUSH(inner->buffers, image.data);
    if (error)
        elf_file_deinit(inner);
    return !error;
}

#else

bool mini_debug_info_open(const struct elf_file *file, struct elf_file *inner)
{
    (void)file;
    *inner = (struct elf_file){0};
    return false;
}

#endif
