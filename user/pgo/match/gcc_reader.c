/* docs/formats.md describes the versions, and user/export/gcc.c writes them. */
#include "pgo/match/gcc_reader.h"

#include <inttypes.h>

#include "pgo/match/gcov_format.h"
#include "pgo/source_name.h"
#include "util/container/byte_reader.h"

/* A body whose inline instances are not all read yet. */
struct open_body {
    uint32_t body, remaining_calls;
};

struct gcov_parser {
    struct parsed_profile *profile;
    struct profile_dialect dialect;
    struct byte_reader reader;
    const char *error_message; /* The first error, or NULL. All later reads return 0. */
    ARRAY(uint32_t) names;     /* The index in `profile->names` of each name of the file. */
    ARRAY(struct open_body) open_bodies;
};

struct top_level_count {
    uint32_t name, offset, discriminator, unused;

    double weight;
};

struct profile_dialect gcc_reader_get_dialect(unsigned gcov_version)
{
    return profile_dialect_create_gcc(gcov_version == 1 ? 11 : gcov_version == 2 ? 15 : 16);
}

static void set_error(struct gcov_parser *parser, const char *message)
{
    parser->error_message = parser->error_message ?: message;
    parser->reader.end = parser->reader.next;
}

static struct byte_reader take_bytes(struct gcov_parser *parser, uint64_t size)
{
    if (size > (uint64_t)(parser->reader.end - parser->reader.next))
        set_error(parser, "the file is truncated");
    return byte_reader_take(&parser->reader, size);
}

static uint32_t read_word(struct gcov_parser *parser)
{
    struct byte_reader word = take_bytes(parser, sizeof(uint32_t));
    return byte_reader_read_number(&word, sizeof(uint32_t));
}

/* The low word comes first in both byte orders. */
static uint64_t read_count(struct gcov_parser *parser)
{
    uint64_t low = read_word(parser);
    return (uint64_t)read_word(parser) << 32 | low;
}

static void expect_tag(struct gcov_parser *parser, uint32_t tag)
{
    if (read_word(parser) != tag)
        set_error(parser, "a section has an unexpected tag");
}

static void skip_summary(struct gcov_parser *parser)
{
    expect_tag(parser, GCOV_TAG_SUMMARY);
    take_bytes(parser, 5 * sizeof(uint64_t));
    for (uint64_t row_count = read_count(parser); row_count && !parser->error_message; row_count--)
        take_bytes(parser, sizeof(uint32_t) + 2 * sizeof(uint64_t));
}

static const char *read_string(struct gcov_parser *parser)
{
    uint64_t length = read_word(parser);
    struct byte_reader string = take_bytes(parser, parser->dialect.gcov_version == 1 ? 4 * length : length);
    return byte_reader_read_string(&string);
}

static void read_names(struct gcov_parser *parser)
{
    bool has_files = parser->dialect.gcov_version >= 3;
    expect_tag(parser, GCOV_TAG_NAMES);
    read_word(parser);
    for (uint32_t file_count = has_files ? read_word(parser) : 0; file_count && !parser->error_message; file_count--)
        read_string(parser);
    for (uint32_t name_count = read_word(parser); name_count && !parser->error_message; name_count--) {
        AUTO_FREE char *name = source_name_normalize(read_string(parser), &parser->dialect);
        ARRAY_PUSH(parser->names, string_table_intern(&parser->profile->names, name));
        if (has_files)
            read_word(parser);
    }
}

static uint32_t get_name(struct gcov_parser *parser, uint64_t index)
{
    if (index < parser->names.count)
        return parser->names.items[index];
    set_error(parser, "a name index is out of range");
    return 0;
}

static struct parsed_record read_location(struct gcov_parser *parser, uint32_t body)
{
    uint32_t location = read_word(parser);
    return (struct parsed_record){body, location >> 16, .discriminator = location & UINT16_MAX};
}

/* Reads the lines of `body`, and opens it for its inline instances. */
static void read_body(struct gcov_parser *parser, uint32_t body)
{
    uint32_t line_count = read_word(parser);
    ARRAY_PUSH(parser->open_bodies, (struct open_body){body, read_word(parser)});
    for (; line_count && !parser->error_message; line_count--) {
        struct parsed_record line = read_location(parser, body), target = line;
        uint32_t target_count = read_word(parser);
        line.weight = read_count(parser);
        ARRAY_PUSH(parser->profile->records, line);
        for (target.kind = RECORD_TARGET; target_count && !parser->error_message; target_count--) {
            read_word(parser); /* The histogram type. */
            target.callee = get_name(parser, read_count(parser));
            read_count(parser);
            ARRAY_PUSH(parser->profile->records, target);
        }
    }
}

static void read_function(struct gcov_parser *parser)
{
    read_count(parser); /* The entry count. */
    if (parser->dialect.gcov_version >= 3)
        read_count(parser); /* The first-execution timestamp. */
    read_body(parser, parsed_profile_add_function(parser->profile, get_name(parser, read_word(parser))));
    while (parser->open_bodies.count && !parser->error_message) {
        struct open_body *caller = &parser->open_bodies.items[parser->open_bodies.count - 1];
        if (!caller->remaining_calls--) {
            parser->open_bodies.count--;
            continue;
        }
        struct parsed_record call = read_location(parser, caller->body);
        call.callee = get_name(parser, read_word(parser));
        read_body(parser, parsed_profile_add_inline_instance(parser->profile, call));
    }
}

/* Offlining has added each inline instance to its top-level function (see offlining.h). Clears the weight of every
 * inlined line whose count the top-level function can contain, so that each execution counts once. */
static void clear_offlined_weights(struct parsed_profile *profile)
{
    CLEANUP(hash_table_deinit) struct hash_table counts = HASH_TABLE_OF(struct top_level_count, weight);
    for (int is_inlined = 0; is_inlined <= 1; is_inlined++)
        ARRAY_FOR_EACH (record, profile->records) {
            const struct parsed_body *body = &profile->bodies.items[record->body];
            if (record->kind != RECORD_COUNT || (body->call != HASH_TABLE_NONE) != is_inlined)
                continue;
            struct top_level_count *count = hash_table_upsert(
                &counts, &(struct top_level_count){body->name, record->offset, .discriminator = record->discriminator});
            if (!is_inlined)
                count->weight += record->weight;
            else if (record->weight <= count->weight)
                record->weight = 0;
        }
}

struct error *gcc_reader_parse(struct parsed_profile *profile, struct bytes contents)
{
    const uint8_t *start = (const uint8_t *)contents.data;
    struct gcov_parser parser = {profile, .reader = {start, start + contents.size, .big_endian = *start == 'g'}};
    read_word(&parser);
    uint32_t version = read_word(&parser);
    read_word(&parser);
    /* The version of a .gcda file is four characters, such as "B22*". */
    if (version > UINT16_MAX)
        return error_create("the file is a profile from instrumentation, for -fprofile-use; check the file that "
                            "`export --format gcc` writes");
    if (!parser.error_message && (version < 1 || version > 3))
        return error_create("the file is a GCC profile of version %" PRIu32 ", and only 1 to 3 are known", version);
    profile->header = (struct parsed_header){PARSED_GCC, .gcov_version = version};
    parser.dialect = gcc_reader_get_dialect(version);
    if (version >= 3)
        skip_summary(&parser);
    read_names(&parser);
    expect_tag(&parser, GCOV_TAG_FUNCTIONS);
    read_word(&parser);
    for (uint32_t function_count = read_word(&parser); function_count && !parser.error_message; function_count--)
        read_function(&parser);
    expect_tag(&parser, GCOV_TAG_MODULES);
    free(parser.names.items);
    free(parser.open_bodies.items);
    if (parser.error_message)
        return error_create("corrupt GCC profile at byte %td: %s; export it again", parser.reader.next - start,
                            parser.error_message);
    if (parser.dialect.needs_offlining)
        clear_offlined_weights(profile);
    return NULL;
}
