/* A bounds-checked reader of integers, LEB128 and strings in a byte buffer. Past the end, numbers are 0 and strings are
 * empty. */
#pragma once

#include "util/memory.h"

struct byte_reader {
    const uint8_t *next, *end;
    bool big_endian;
};

static inline bool byte_reader_is_done(const struct byte_reader *reader)
{
    return reader->next == reader->end;
}

/* Splits off the next `size` bytes, or all that are left. */
static inline struct byte_reader byte_reader_take(struct byte_reader *reader, uint64_t size)
{
    struct byte_reader part = *reader;
    if (size < (uint64_t)(reader->end - reader->next))
        part.end = reader->next + size;
    reader->next = part.end;
    return part;
}

static inline uint8_t byte_reader_read_byte(struct byte_reader *reader)
{
    return byte_reader_is_done(reader) ? 0 : *reader->next++;
}

static inline uint64_t byte_reader_read_number(struct byte_reader *reader, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size && i < sizeof(value); i++) {
        uint64_t byte = byte_reader_read_byte(reader);
        value = reader->big_endian ? value << 8 | byte : value | byte << 8 * i;
    }
    return value;
}

static inline uint64_t byte_reader_read_leb128(struct byte_reader *reader, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = byte_reader_read_byte(reader);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while ((byte & 0x80) && shift < 64);
    return is_signed && (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
}

static inline uint64_t byte_reader_read_unsigned(struct byte_reader *reader)
{
    return byte_reader_read_leb128(reader, false);
}

static inline const char *byte_reader_read_string(struct byte_reader *reader)
{
    const uint8_t *start = reader->next;
    const uint8_t *end = byte_reader_is_done(reader) ? NULL : memchr(start, 0, reader->end - start);
    reader->next = end ? end + 1 : reader->end;
    return end ? (const char *)start : "";
}
