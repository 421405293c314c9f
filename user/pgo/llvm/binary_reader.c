#include "pgo/llvm/binary_reader.h"

#include <inttypes.h>
#include <sys/param.h>
#include <zlib.h>

#include "binary/dwarf/discriminator.h"
#include "pgo/llvm/binary_format.h"
#include "util/container/byte_reader.h"

#define MAX_INLINE_DEPTH 1000
#define MAX_DECOMPRESSED_SIZE (UINT64_C(1) << 30) /* Of all sections together. */
#define MAX_EXPANSION 100                         /* Their size in relation to the file's. */

/* Finds the body that an entry of the metadata section describes. */
struct body_entry {
    uint32_t parent; /* HASH_TABLE_NONE for a top-level function. */
    uint32_t offset, discriminator, name;

    uint32_t body;
};

struct binary_parser {
    struct parsed_profile *profile;
    struct byte_reader section;
    uint64_t flags;            /* Of `section`. */
    const char *error_message; /* The first error in `section`. All later reads return 0. */
    ARRAY(uint32_t) names;     /* For each entry of the name table, its index in the profile's names. */
    struct hash_table bodies;
    uint64_t decompression_budget; /* The bytes that further sections may decompress to. */
};

static void set_error(struct binary_parser *parser, const char *message)
{
    parser->error_message = parser->error_message ?: message;
    parser->section.next = parser->section.end;
}

static uint64_t read_number(struct binary_parser *parser)
{
    bool is_truncated = byte_reader_is_done(&parser->section);
    uint64_t number = byte_reader_read_unsigned(&parser->section);
    if (!is_truncated && !(parser->section.next[-1] & 0x80))
        return number;
    set_error(parser, "a number is truncated, or has more than 64 bits");
    return 0;
}

/* Each counted item takes at least one byte. */
static uint64_t read_item_count(struct binary_parser *parser)
{
    uint64_t count = read_number(parser);
    if (count <= (uint64_t)(parser->section.end - parser->section.next))
        return count;
    set_error(parser, "an item count exceeds the size of the section");
    return 0;
}

static uint32_t read_name(struct binary_parser *parser)
{
    uint64_t index = read_number(parser);
    if (index < parser->names.count)
        return parser->names.items[index];
    set_error(parser, "a name index is outside the name table");
    return 0;
}

static struct parsed_record read_location(struct binary_parser *parser, uint32_t body)
{
    uint64_t offset = read_number(parser);
    uint32_t discriminator = read_number(parser);
    if (offset > UINT16_MAX)
        set_error(parser, "a line offset exceeds 65535");
    if (parser->profile->header.is_flow_sensitive)
        discriminator = discriminator_decode(discriminator, DISCRIMINATOR_FLOW_SENSITIVE).base;
    return (struct parsed_record){body, offset, .discriminator = discriminator};
}

static void read_names(struct binary_parser *parser)
{
    parser->names.count = 0;
    for (uint64_t count = read_item_count(parser); count-- && !parser->error_message;) {
        if (!memchr(parser->section.next, '\0', parser->section.end - parser->section.next))
            set_error(parser, "a name is truncated");
        ARRAY_PUSH(parser->names,
                   string_table_intern(&parser->profile->names, byte_reader_read_string(&parser->section)));
    }
}

static void read_line(struct binary_parser *parser, uint32_t body)
{
    struct parsed_record record = read_location(parser, body);
    record.weight = (double)read_number(parser);
    ARRAY_PUSH(parser->profile->records, record);
    record.kind = RECORD_TARGET;
    record.weight = 0;
    for (uint64_t count = read_item_count(parser); count-- && !parser->error_message;) {
        record.callee = read_name(parser);
        read_number(parser);
        ARRAY_PUSH(parser->profile->records, record);
    }
}

/* `call` has the location of an inline instance, or the body HASH_TABLE_NONE. */
static struct body_entry read_body_key(struct binary_parser *parser, struct parsed_record call, unsigned depth)
{
    if (depth > MAX_INLINE_DEPTH)
        set_error(parser, "inline instances are nested more than 1000 deep");
    return (struct body_entry){call.body, call.offset, call.discriminator, .name = read_name(parser)};
}

static void read_body(struct binary_parser *parser, struct parsed_record call, unsigned depth)
{
    struct body_entry entry = read_body_key(parser, call, depth);
    call.callee = entry.name;
    entry.body = depth ? parsed_profile_add_inline_instance(parser->profile, call)
                       : parsed_profile_add_function(parser->profile, entry.name);
    *(struct body_entry *)hash_table_upsert(&parser->bodies, &entry) = entry;
    read_number(parser); /* The total. */
    for (uint64_t count = read_item_count(parser); count-- && !parser->error_message;)
        read_line(parser, entry.body);
    for (uint64_t count = read_item_count(parser); count-- && !parser->error_message;)
        read_body(parser, read_location(parser, entry.body), depth + 1);
}

static void read_metadata(struct binary_parser *parser, struct parsed_record call, unsigned depth)
{
    struct body_entry key = read_body_key(parser, call, depth);
    uint32_t entry = hash_table_find(&parser->bodies, &key);
    if (entry == HASH_TABLE_NONE) {
        set_error(parser, "a function has metadata but no profile");
        return;
    }
    uint32_t body = ((const struct body_entry *)hash_table_at(&parser->bodies, entry))->body;
    if (parser->flags & LLVM_METADATA_HAS_CHECKSUMS)
        parser->profile->bodies.items[body].checksum = read_number(parser);
    if (parser->flags & LLVM_METADATA_HAS_ATTRIBUTES)
        read_number(parser);
    for (uint64_t count = read_item_count(parser); count-- && !parser->error_message;)
        read_metadata(parser, read_location(parser, body), depth + 1);
}

/* Replaces `parser->section` with its decompressed bytes, and returns them for the caller to free. */
static uint8_t *decompress_section(struct binary_parser *parser)
{
    uint64_t size = read_number(parser), compressed_size = read_item_count(parser);
    if (size > parser->decompression_budget) {
        set_error(parser, "the decompressed size exceeds 1 GiB, or 100 times the size of the file");
        return NULL;
    }
    parser->decompression_budget -= size;
    uint8_t *bytes = xmalloc(size);
    uLongf actual_size = size;
    if (uncompress(bytes, &actual_size, parser->section.next, compressed_size) == Z_OK && actual_size == size)
        parser->section = (struct byte_reader){bytes, .end = bytes + size};
    else
        set_error(parser, "zlib cannot decompress it");
    return bytes;
}

static struct error *check_flags(uint64_t type, uint64_t flags)
{
    if (type == LLVM_SECTION_NAMES && (flags & LLVM_NAMES_ARE_MD5))
        return error_create("the function names are MD5 hashes, which cannot be compared; check a profile that was "
                            "merged without --use-md5");
    if (type == LLVM_SECTION_SUMMARY && (flags & (LLVM_SUMMARY_HAS_CONTEXTS | LLVM_SUMMARY_HAS_VTABLES)))
        return error_create("the profile has calling contexts or vtable counts; " LLVM_BINARY_CONVERSION_HINT);
    return NULL;
}

/* Matching needs neither the summary's counts nor the offset table, and the symbol list has no weight. */
static struct error *read_section(struct binary_parser *parser, uint64_t type)
{
    TRY(check_flags(type, parser->flags));
    struct parsed_header *header = &parser->profile->header;
    header->is_flow_sensitive |= type == LLVM_SECTION_SUMMARY && (parser->flags & LLVM_SUMMARY_IS_FLOW_SENSITIVE);
    header->has_probes |= type == LLVM_SECTION_METADATA && (parser->flags & LLVM_METADATA_HAS_CHECKSUMS);
    if (byte_reader_is_done(&parser->section))
        return NULL;
    AUTO_FREE uint8_t *decompressed = parser->flags & LLVM_SECTION_IS_COMPRESSED ? decompress_section(parser) : NULL;
    const struct parsed_record top_level = {.body = HASH_TABLE_NONE};
    if (type == LLVM_SECTION_NAMES)
        read_names(parser);
    while (type == LLVM_SECTION_FUNCTIONS && !byte_reader_is_done(&parser->section)) {
        read_number(parser); /* The entry count. */
        read_body(parser, top_level, 0);
    }
    while (type == LLVM_SECTION_METADATA && !byte_reader_is_done(&parser->section))
        read_metadata(parser, top_level, 0);
    if (parser->error_message)
        return error_create("the section of type %" PRIu64 " is corrupt: %s", type, parser->error_message);
    return NULL;
}

static struct error *read_sections(struct binary_parser *parser, struct bytes contents)
{
    const uint8_t *start = (const uint8_t *)contents.data;
    struct byte_reader table = {start, .end = start + contents.size};
    byte_reader_read_unsigned(&table); /* The magic number. */
    uint64_t version = byte_reader_read_unsigned(&table);
    uint64_t section_count = byte_reader_read_number(&table, sizeof(uint64_t)), unclaimed_size = contents.size;
    if (byte_reader_is_done(&table) || section_count > (uint64_t)(table.end - table.next) / LLVM_SECTION_HEADER_SIZE)
        return error_create("the file is truncated in its section table");
    if (version != LLVM_BINARY_VERSION)
        return error_create("the binary profile has version %" PRIu64 ", not %d; " LLVM_BINARY_CONVERSION_HINT, version,
                            LLVM_BINARY_VERSION);
    while (section_count--) {
        uint64_t type = byte_reader_read_number(&table, sizeof(uint64_t));
        parser->flags = byte_reader_read_number(&table, sizeof(uint64_t));
        uint64_t offset = byte_reader_read_number(&table, sizeof(uint64_t));
        uint64_t size = byte_reader_read_number(&table, sizeof(uint64_t));
        /* Overlapping sections could make the time quadratic in the file size. */
        if (size > unclaimed_size || offset > contents.size - size)
            return error_create("the file is truncated or corrupt: its %zu bytes cannot hold a section of %" PRIu64
                                " bytes at offset %" PRIu64,
                                contents.size, size, offset);
        unclaimed_size -= size;
        parser->section = (struct byte_reader){start + offset, .end = start + offset + size};
        TRY(read_section(parser, type));
    }
    return parser->profile->bodies.count ? NULL : error_create("the file has no function");
}

struct error *llvm_binary_reader_parse(struct parsed_profile *profile, struct bytes contents)
{
    struct binary_parser parser = {profile, .bodies = HASH_TABLE_OF(struct body_entry, body),
                                   .decompression_budget = MIN(MAX_DECOMPRESSED_SIZE, MAX_EXPANSION * contents.size)};
    profile->header.is_binary = true;
    struct error *error = read_sections(&parser, contents);
    free(parser.names.items);
    hash_table_deinit(&parser.bodies);
    return error;
}
