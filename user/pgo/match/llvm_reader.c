#include "pgo/match/llvm_reader.h"

#include <ctype.h>
#include <errno.h>

#include "util/line_reader.h"

#define CHECKSUM_PREFIX "!CFGChecksum:"

struct llvm_parser {
    struct parsed_profile *profile;
    ARRAY(uint32_t) open_bodies; /* The body at each depth of indentation. */
};

static bool parse_number(const char *string, uint64_t limit, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(string, &end, 10);
    return isdigit((unsigned char)*string) && !*end && !errno && *number <= limit;
}

/* Parses and removes a trailing ":NUMBER". Names may contain colons. */
static bool take_count(char *string, uint64_t *count)
{
    char *colon = strrchr(string, ':');
    if (!colon || colon == string || !parse_number(colon + 1, UINT64_MAX, count))
        return false;
    *colon = '\0';
    return true;
}

static const char *read_function(struct llvm_parser *parser, char *line)
{
    uint64_t head, total;
    if (isblank((unsigned char)line[strlen(line) - 1]))
        return "the line ends in white space, which clang refuses after a function's name and counts";
    if (!take_count(line, &head) || !take_count(line, &total))
        return "expected NAME:TOTAL:HEAD, as in an LLVM text profile";
    if (*line == '[' && line[strlen(line) - 1] == ']') {
        line[strlen(line) - 1] = '\0';
        line = (strrchr(line, ' ') ?: line) + 1;
    }
    parser->open_bodies.count = 0;
    uint32_t name = string_table_intern(&parser->profile->names, line);
    ARRAY_PUSH(parser->open_bodies, parsed_profile_add_function(parser->profile, name));
    return NULL;
}

/* Names may contain spaces, so a target ends at the first space that follows ":NUMBER". */
static char *take_target(char **rest)
{
    char *start = *rest += strspn(*rest, " ");
    for (char *colon = start; (colon = strchr(colon, ':')); colon++) {
        char *end = colon + 1 + strspn(colon + 1, "0123456789");
        if (end > colon + 1 && *end == ' ') {
            *end = '\0';
            *rest = end + 1;
            return start;
        }
    }
    *rest = NULL;
    return start;
}

static const char *read_counts(struct parsed_profile *profile, struct parsed_record record, char *rest)
{
    uint64_t count;
    if (!parse_number(strsep(&rest, " "), UINT64_MAX, &count))
        return "the count is not a number of up to 64 bits";
    record.weight = count;
    ARRAY_PUSH(profile->records, record);
    record.kind = RECORD_TARGET;
    record.weight = 0;
    while (rest) {
        char *target = take_target(&rest);
        if (!take_count(target, &count))
            return *target ? "expected TARGET:COUNT after the count" : "the line ends in a space, which clang refuses";
        record.callee = string_table_intern(&profile->names, target);
        ARRAY_PUSH(profile->records, record);
    }
    return NULL;
}

static const char *read_record(struct llvm_parser *parser, char *rest)
{
    char *location = strsep(&rest, ":"), *offset_string = strsep(&location, ".");
    uint64_t offset, discriminator = 0;
    if (!rest || !parse_number(offset_string, location ? UINT32_MAX : UINT16_MAX, &offset) ||
        (location && !parse_number(location, UINT32_MAX, &discriminator)))
        return "expected OFFSET: or OFFSET.DISCRIMINATOR:, with an offset from 0 to 65535";
    if (*rest++ != ' ')
        return "one space must follow the colon, or clang misreads what comes next";
    struct parsed_profile *profile = parser->profile;
    struct parsed_record record = {parser->open_bodies.items[parser->open_bodies.count - 1], offset,
                                   .discriminator = discriminator};
    if (isdigit((unsigned char)*rest))
        return read_counts(profile, record, rest);
    if (!take_count(rest, &(uint64_t){0}))
        return "expected a count, or CALLEE:TOTAL";
    record.callee = string_table_intern(&profile->names, rest);
    ARRAY_PUSH(parser->open_bodies, parsed_profile_add_inline_instance(profile, record));
    return NULL;
}

static const char *read_checksum(struct llvm_parser *parser, char *rest)
{
    struct parsed_profile *profile = parser->profile;
    struct parsed_body *body = &profile->bodies.items[parser->open_bodies.items[parser->open_bodies.count - 1]];
    profile->header.has_probes = true;
    char *number = rest + strspn(rest, " \t");
    number[strcspn(number, " \t")] = '\0';
    return parse_number(number, UINT64_MAX, &body->checksum) ? NULL : "the checksum is not a number of up to 64 bits";
}

/* Returns an error message, or NULL. */
static const char *read_line(struct llvm_parser *parser, char *line)
{
    size_t depth = strspn(line, " ");
    char *rest = line + depth;
    if (!*rest || *rest == '#')
        return NULL;
    if (*rest == '\t')
        return "the line is indented with a tab, which clang refuses; use one space for each level";
    if (!depth)
        return read_function(parser, line);
    if (!parser->open_bodies.count)
        return "the line is indented, but no function has begun";
    if (depth < parser->open_bodies.count)
        parser->open_bodies.count = depth;
    if (strncmp(rest, CHECKSUM_PREFIX, strlen(CHECKSUM_PREFIX)) == 0)
        return read_checksum(parser, rest + strlen(CHECKSUM_PREFIX));
    /* Attributes and vtable type profiles have no line counts. */
    return *rest == '!' || strstr(rest, ": vtables ") ? NULL : read_record(parser, rest);
}

struct error *llvm_reader_parse(struct parsed_profile *profile, char *text)
{
    char *rest = text;
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
        rest += strlen(BYTE_ORDER_MARK);
        profile->header.byte_order_mark =
            strchr("# \r\n", *rest) ? BYTE_ORDER_MARK_BEFORE_COMMENT : BYTE_ORDER_MARK_BEFORE_FUNCTION;
    }
    struct llvm_parser parser = {.profile = profile};
    const char *error_message = NULL;
    size_t number = 0;
    for (; rest && !error_message; number++) {
        char *line = strsep(&rest, "\n"), *end = line + strlen(line);
        if (end > line && end[-1] == '\r')
            end[-1] = '\0';
        error_message = strchr(line, '\r')
                            ? "the line contains a carriage return; clang reads lines that end in LF or CRLF"
                            : read_line(&parser, line);
    }
    free(parser.open_bodies.items);
    if (error_message)
        return error_create("line %zu: %s", number, error_message);
    return profile->bodies.count ? NULL : error_create("the file has no function, and clang refuses such a file");
}
