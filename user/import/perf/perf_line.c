#include "import/perf/perf_line.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "import/perf/perf_branch.h"
#include "util/clock.h"
#include "util/text/ascii.h"

#define RECORD_PREFIX "PERF_RECORD_"
#define SYMBOLIC_BRANCH_FLAGS "/-/-/"
#define MISC_LETTERS "KUHGg"
#define UNKNOWN "[unknown]"
#define UNKNOWN_EVENT_TYPE "unknown attr type:"

/* The minimum widths to which perf pads its fields, with the space that separates them from a preceding field. */
enum {
    ID_WIDTH = 6,
    PERIOD_WIDTH = 10,
    TIME_WIDTH = 14,
    DATA_WIDTH = 16,
};

enum {
    MIN_ADDRESS_DIGITS = 6, /* Linkers put no code below 0x100000. */
    MAX_ADDRESS_DIGITS = 16,
    MAX_OFFSET_LENGTH = sizeof("+0xffffffffffffffff") - 1,
};

struct perf_word {
    char *start, *end;
    size_t width; /* Includes the preceding blanks. */
    bool is_address;
};

static bool starts_with(const char *string, const char *prefix)
{
    return *string == *prefix && strncmp(string, prefix, strlen(prefix)) == 0;
}

static struct perf_word read_word(char *string)
{
    char *start = string, *end;
    while (ascii_is_blank(*start))
        start++;
    for (end = start; ascii_is_xdigit(*end);)
        end++;
    bool is_address = end > start && end - start <= MAX_ADDRESS_DIGITS && (uint8_t)*end <= ' ';
    end += is_address ? 0 : strcspn(end, " \t\r\n");
    return (struct perf_word){start, end, end - string, is_address};
}

/* In `pattern`, 9 stands for a decimal integer. */
static bool matches_pattern(struct perf_word word, const char *pattern)
{
    const char *next = word.start;
    for (; *pattern; pattern++) {
        next += *pattern == '9' && *next == '-';
        if (*pattern == '9' ? !ascii_is_digit(*next) : *next != *pattern)
            return false;
        for (next++; *pattern == '9' && ascii_is_digit(*next);)
            next++;
    }
    return next == word.end;
}

static bool is_padded_address(struct perf_word word)
{
    return word.is_address && word.width >= PERF_ADDRESS_WIDTH;
}

static bool is_long_address(struct perf_word word)
{
    return word.is_address && word.end - word.start >= MIN_ADDRESS_DIGITS;
}

/* Registers, instruction bytes, instructions per cycle, or the target of a branch sample. */
static bool is_trailer_label(struct perf_word word)
{
    return starts_with(word.start, "ABI:") || starts_with(word.start, "ilen:") || starts_with(word.start, "insn:") ||
           starts_with(word.start, "IPC:") || starts_with(word.start, "=> ");
}

static bool is_page_size(struct perf_word word)
{
    return matches_pattern(word, "9K") || matches_pattern(word, "9M") || matches_pattern(word, "9G") ||
           matches_pattern(word, "N/A");
}

static bool is_header_end(struct perf_word word)
{
    return !*word.start || perf_branch_is_entry(word.start);
}

/* If [`start`, `end`) ends in "+0xOFFSET", sets `offset` and returns the plus sign; else returns NULL. */
static char *find_offset(char *start, char *end, uint64_t *offset)
{
    size_t width = MIN(end - start, MAX_OFFSET_LENGTH);
    char *plus = memrchr(end - width, '+', width), *digits_end = NULL;
    if (plus && starts_with(plus, "+0x"))
        *offset = strtoull(plus + 1, &digits_end, 16);
    return digits_end == end ? plus : NULL;
}

static bool is_frame_name(struct perf_word word)
{
    return starts_with(word.start, "(/") || starts_with(word.start, "([") ||
           find_offset(word.start, word.end, &(uint64_t){0});
}

/* Returns the end of "EVENT:" at `word`, or NULL. An event without a name is printed as "raw 0xCONFIG" or "unknown attr
 * type: TYPE". */
static char *find_event_end(struct perf_word word)
{
    if (starts_with(word.start, "raw 0x"))
        word = read_word(word.end);
    else if (starts_with(word.start, UNKNOWN_EVENT_TYPE))
        word = read_word(word.start + strlen(UNKNOWN_EVENT_TYPE));
    bool is_event = word.end - word.start > 1 && word.end[-1] == ':' && !matches_pattern(word, "9.9:");
    return is_event && !is_trailer_label(word) ? word.end : NULL;
}

/* -1 is a task that has exited. */
static uint32_t parse_id(const char *string)
{
    return *string == '-' ? 0 : strtoul(string, NULL, 10);
}

static uint64_t parse_time(struct perf_word word)
{
    char *point;
    uint64_t seconds = strtoull(word.start, &point, 10), fraction = strtoull(point + 1, NULL, 10);
    for (ptrdiff_t digits = word.end - point - 2; digits < 9; digits++)
        fraction *= 10;
    return seconds * SECOND + fraction;
}

/* Parses the fields after the command, from `word` on, and returns their end. Returns NULL if the ID lacks the padding
 * that the rest of the line has: it is then a part of the command, as in "worker 7". Without a time before it, an event
 * must precede an address or the end of the header, since a symbol may contain a colon too. */
static char *parse_fields(struct perf_word word, bool is_padded, struct perf_header *header)
{
    bool has_pid = matches_pattern(word, "9/9"), is_id_unpadded = false;
    if (has_pid || (word.width < PERIOD_WIDTH && matches_pattern(word, "9"))) {
        header->pid = has_pid ? parse_id(word.start) : 0;
        header->tid = parse_id(has_pid ? strchr(word.start, '/') + 1 : word.start);
        is_id_unpadded = header->command.start && word.width < ID_WIDTH;
        word = read_word(word.end);
    }
    if (matches_pattern(word, "[9]"))
        word = read_word(word.end);
    if (*word.start && (header->command.start || header->tid) &&
        word.start + strspn(word.start, MISC_LETTERS) == word.end)
        word = read_word(word.end);
    if (matches_pattern(word, "9-9-9"))
        word = read_word(read_word(word.end).end);
    if ((header->has_time = matches_pattern(word, "9.9:"))) {
        header->time = parse_time(word);
        is_padded &= word.width >= TIME_WIDTH;
        word = read_word(word.end);
    }
    if ((header->has_time || word.width >= PERIOD_WIDTH) && matches_pattern(word, "9")) {
        struct perf_word next = read_word(word.end);
        if (find_event_end(next) || (word.width < DATA_WIDTH && (is_padded || !*next.start || is_long_address(next)))) {
            header->period = strtoull(word.start, NULL, 10);
            word = next;
        }
    }
    char *end = find_event_end(word);
    if (end && (header->has_time || is_header_end(read_word(end)) || read_word(end).is_address))
        header->event = (struct perf_field){word.start, end - 1};
    return is_padded && is_id_unpadded ? NULL : header->event.start ? end : word.end - word.width;
}

/* A command may resemble any field, so each possible one is tried. The longest header wins, and of those the one with
 * the shortest command. Returns the end of the header. */
static char *parse_header(char *line, bool is_padded, struct perf_header *header)
{
    struct perf_word word = read_word(line);
    char *start = word.start, *longest = line;
    for (struct perf_field command = {0};; word = read_word(word.end)) {
        struct perf_header candidate = {.command = command};
        char *end = parse_fields(word, is_padded, &candidate);
        bool is_command_short = command.end - command.start <= PERF_MAX_COMMAND_LENGTH;
        if (end && end > longest &&
            (perf_header_has_label(&candidate) || (is_command_short && (is_padded || is_header_end(read_word(end)))))) {
            *header = candidate;
            longest = end;
        }
        if (!*word.start || is_padded_address(word) ||
            (header->event.start && longest - start > PERF_MAX_COMMAND_LENGTH) ||
            (word.end - start > PERF_MAX_COMMAND_LENGTH && (header->has_time || is_header_end(word))))
            return longest;
        command = (struct perf_field){start, word.end};
    }
}

/* Data addresses and weights precede the frame, so its address is the last padded one. Without padding, it is the last
 * one before "+0xOFFSET" or "(FILE)", or else the first word if `may_begin_with_frame` and no other address follows.
 * Also finds the branch entries. */
static void find_frame(struct perf_word word, bool may_begin_with_frame, struct perf_header *header)
{
    char *first = word.start, *address = word.is_address ? first : NULL, *frame = NULL;
    for (bool is_in_trailer = false; !is_header_end(word); word = read_word(word.end)) {
        if ((is_in_trailer |= address && is_trailer_label(word)))
            continue;
        address = is_long_address(word) || is_padded_address(word) ? word.start : address;
        header->is_frame_padded |= is_padded_address(word);
        if (header->is_frame_padded ? is_padded_address(word) : is_frame_name(word))
            frame = address;
        if (word.start == first || !(is_page_size(word) || (word.is_address && word.width == DATA_WIDTH)))
            header->frame.end = word.end;
    }
    header->frame.start = frame ?: may_begin_with_frame && address == first ? first : NULL;
    header->branches = *word.start ? word.start : NULL;
    header->has_symbolic_branches = !header->branches && strstr(first, SYMBOLIC_BRANCH_FLAGS);
}

/* A name that is short enough may be a command. Only PERF_RECORD_AUX is so short. */
static char *find_record(char *line)
{
    for (char *next = line; (next = strstr(next, RECORD_PREFIX)); next++)
        if ((next == line || ascii_is_blank(next[-1])) &&
            (strcspn(next, " ") > PERF_MAX_COMMAND_LENGTH || starts_with(next, RECORD_PREFIX "AUX ")))
            return next + strlen(RECORD_PREFIX);
    return NULL;
}

void perf_header_parse(char *line, bool has_call_chain, struct perf_header *header)
{
    *header = (struct perf_header){.record = find_record(line)};
    if (header->record)
        return;
    struct perf_word first = read_word(line);
    struct perf_word rest =
        is_padded_address(first) ? first : read_word(parse_header(line, has_call_chain || strstr(line, "  "), header));
    header->has_only_fields = is_header_end(rest);
    if (!has_call_chain && perf_header_has_label(header)) {
        find_frame(rest, true, header);
    } else if (!has_call_chain) {
        /* A line that has lost its indentation may begin with the frame. Two spaces would follow a header. */
        find_frame(first, is_long_address(first) && !starts_with(first.end, "  "), header);
        if (header->frame.start == first.start) {
            header->command = (struct perf_field){0};
            header->period = header->tid = 0;
        } else if (!header->is_frame_padded) {
            header->frame.start = NULL;
        }
    }
}

const char *perf_field_terminate(struct perf_field field)
{
    if (!field.start)
        return "";
    *field.end = '\0';
    return field.start;
}

/* Returns the opening parenthesis of the file name, or NULL. C++ names contain parentheses too, and names in a perf map
 * contain any text. perf 3.2 prints an unknown symbol or file as an empty string. */
static char *find_file(char *string)
{
    uint64_t offset;
    for (char *next = strstr(string, " (/tmp/perf-") ?: string; (next = strstr(next, " (")); next++)
        if (next[2] == '/' || next[2] == '[' || strcmp(next, " (inlined)") == 0 || find_offset(string, next, &offset) ||
            starts_with(string, "  (") || starts_with(string, " " UNKNOWN " ("))
            return next + 1;
    return NULL;
}

/* Paths may contain parentheses, and other fields may follow. Returns NULL if there is none. */
static char *find_closing_parenthesis(char *opening)
{
    char *closing = strrchr(opening, ')');
    int depth = 0;
    for (char *next = opening; closing && next < closing; next++)
        if (!(depth += (*next == '(') - (*next == ')')))
            closing = next;
    return closing;
}

const char *perf_line_take_file(char *opening, char *closing)
{
    *(find_offset(opening, closing, &(uint64_t){0}) ?: closing) = '\0'; /* From -F dsoff. */
    *opening = '\0';
    return strcmp(opening + 1, UNKNOWN) == 0 ? "" : opening + 1;
}

bool perf_frame_parse(char *string, struct perf_frame *frame)
{
    struct perf_word address = read_word(string);
    *frame = (struct perf_frame){strtoull(address.start, NULL, 16), .symbol = "", .file = ""};
    if (!address.is_address)
        return false;
    char *opening = find_file(address.end), *closing = opening ? find_closing_parenthesis(opening) : NULL;
    frame->is_truncated = opening && !closing;
    if (closing && closing[1] != ':') { /* OpenOCD prints a register as "pc (/32): VALUE". */
        const char *file = perf_line_take_file(opening, closing);
        frame->inlined = strcmp(file, "inlined") == 0;
        frame->has_file = !frame->inlined;
        frame->file = frame->inlined ? "" : file;
    }
    char *symbol = read_word(address.end).start, *end = symbol + strlen(symbol);
    while (end > symbol && ascii_is_blank(end[-1]))
        end--;
    char *plus = find_offset(symbol, end, &frame->offset);
    frame->has_offset = plus;
    *(plus ?: end) = '\0';
    frame->symbol = strcmp(symbol, UNKNOWN) == 0 || strstr(symbol, SYMBOLIC_BRANCH_FLAGS) ? "" : symbol;
    return true;
}

size_t perf_line_get_frame_width(char *line)
{
    struct perf_word word = read_word(line);
    return word.is_address && *word.end != '\t' ? word.width : 0;
}

bool perf_line_is_trailer(char *line, bool has_named_frames)
{
    struct perf_word word = read_word(line);
    bool is_physical_address = has_named_frames && word.is_address && !*read_word(word.end).start;
    return is_physical_address || is_trailer_label(word) ||
           is_page_size(word.is_address ? read_word(word.end) : word) || perf_branch_is_entry(word.start) ||
           strstr(line, SYMBOLIC_BRANCH_FLAGS);
}

bool perf_line_is_instruction(char *line)
{
    struct perf_word word = read_word(line);
    return word.is_address && word.end - word.start == MAX_ADDRESS_DIGITS && *word.end == '\t';
}

bool perf_line_is_source_location(char *line)
{
    for (struct perf_word word = read_word(line); *word.start && !is_trailer_label(word); word = read_word(word.end)) {
        struct perf_word suffix = {memrchr(word.start, ':', word.end - word.start) ?: word.start, .end = word.end};
        if (matches_pattern(suffix, ":9") || matches_pattern(suffix, ":?") ||
            (word.end[-1] == ']' && memchr(word.start + 1, '[', word.end - word.start - 1)))
            return true;
    }
    return false;
}

bool perf_line_is_message(const char *line)
{
    static const char *const patterns[] = {
        /* Standard error. */
        "Check IO/CPU overload!",
        "Failed to open *, continuing without symbols",
        "no symbols found in *",
        /* Hardware traces and the field `brstackinsn`. */
        "instruction trace error type *",
        "... not reaching sample ...",
        "mismatch of LBR data and executable",
        "cannot resolve *-*",
        "cannot fetch code for block at *",
        "block *-* t*",
        "brstack does not reach *",
        /* The further lines of PERF_RECORD_NAMESPACES and PERF_RECORD_TEXT_POKE. */
        "?0/net: *",
        "4/user: *",
        "Old bytes: *",
        "New bytes: *",
    };
    line += strspn(line, " \t");
    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
        if (fnmatch(patterns[i], line, 0) == 0)
            return true;
    return false;
}
