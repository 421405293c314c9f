#include "import/perf/perf_branch.h"

#include "util/text/ascii.h"

#define WRONG_PATH "SPEC_WRONG_PATH"

enum {
    MAX_ADDRESS_DIGITS = 16
};

/* Each hexadecimal digit's value plus 1. A lookup is several times as fast as strtoull(). */
static const uint8_t digit_values[256] = {
    ['0'] = 1, ['1'] = 2,  ['2'] = 3,  ['3'] = 4,  ['4'] = 5,  ['5'] = 6,  ['6'] = 7,  ['7'] = 8,
    ['8'] = 9, ['9'] = 10, ['a'] = 11, ['b'] = 12, ['c'] = 13, ['d'] = 14, ['e'] = 15, ['f'] = 16,
};

/* Returns the position after "0xADDRESS", or NULL. */
static inline char *parse_address(char *string, uint64_t *address)
{
    if (string[0] != '0' || string[1] != 'x')
        return NULL;
    char *digits = string + 2, *end = digits;
    uint64_t value = 0;
#pragma GCC unroll 16
    for (unsigned i = 0; i < MAX_ADDRESS_DIGITS; i++, end++) {
        uint64_t digit = digit_values[(uint8_t)digits[i]];
        if (!digit)
            break;
        value = (value << 4) + digit - 1;
    }
    *address = value;
    return end > digits ? end : NULL;
}

/* Returns the opening parenthesis of the file at `string`, or NULL. */
static char *find_file_start(char *string)
{
    string += *string == ' ';
    return *string == '(' ? string : NULL;
}

/* "/P/-/-". From Linux 6.15, N follows the prediction of a branch that was not taken. */
static inline bool starts_with_flags(const char *string)
{
    if (string[0] != '/' || (string[1] != 'P' && string[1] != 'M' && string[1] != '-'))
        return false;
    string += string[2] == 'N';
    return string[2] == '/' && (string[3] == '-' || string[3] == 'X') && string[4] == '/' &&
           (string[5] == '-' || string[5] == 'A');
}

static bool starts_with_target(const char *string)
{
    return string[0] == '/' && string[1] == '0' && string[2] == 'x';
}

/* Returns the position after the address and its file, at which `starts_next_field` holds; or NULL. */
static inline char *parse_side(char *string, bool (*starts_next_field)(const char *), struct perf_branch_address *side)
{
    char *end = parse_address(string, &side->address);
    side->file = end && *end != '/' ? find_file_start(end) : NULL;
    if (!side->file)
        return end && starts_next_field(end) ? end : NULL;
    for (side->file_end = side->file; (side->file_end = strchr(side->file_end + 1, ')'));)
        if (starts_next_field(side->file_end + 1))
            return side->file_end + 1;
    return NULL;
}

bool perf_branch_is_entry(char *string)
{
    uint64_t address;
    char *end = parse_address(string, &address);
    if (!end || !starts_with_target(end)) {
        /* A BPF program's file is a plain name. "0x10(%rax)" and "0x24 (NAME)" are other fields. */
        char *file = end ? find_file_start(end) : NULL;
        return file && (file[1] == '/' || file[1] == '[' || (file == end && ascii_is_alpha(file[1])));
    }
    end = parse_address(end + 1, &address);
    return end && *end == '/';
}

char *perf_branch_parse(char *string, struct perf_branch *branch)
{
    char *target = parse_side(string, starts_with_target, &branch->from);
    char *flags = target ? parse_side(target + 1, starts_with_flags, &branch->to) : NULL;
    if (!flags)
        return NULL;
    char *end = flags + strlen("/P/-/-");
    while ((uint8_t)*end > ' ')
        end++;
    size_t length = strlen(WRONG_PATH);
    bool is_wrong_path = (size_t)(end - flags) > length && memcmp(end - length, WRONG_PATH, length) == 0;
    branch->is_mispredicted = flags[1] == 'M';
    branch->is_taken = flags[2] != 'N' && !is_wrong_path;
    while (ascii_is_blank(*end))
        end++;
    return end;
}
