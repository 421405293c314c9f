#include "util/text/text.h"

enum {
    FILE_NAME_LIMIT = 160
};

/* Returns the length of the UTF-8 sequence at `text`, or 0 if it is malformed or overlong. The C library's
 * decoder would need a UTF-8 locale, which a host need not have. */
static size_t decode_utf8(const unsigned char *text, uint32_t *code_point)
{
    static const uint32_t min_code_points[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    *code_point = *text;
    if (*text < 0x80)
        return 1;
    if (*text < 0xc0 || *text >= 0xf8)
        return 0;
    size_t length = 2 + (*text >= 0xe0) + (*text >= 0xf0);
    *code_point &= 0x7f >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code_point = *code_point << 6 | (text[i] & 0x3f);
    }
    return *code_point >= min_code_points[length] ? length : 0;
}

static bool is_printable(uint32_t code_point)
{
    bool is_control = code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0);
    bool is_line_separator = code_point == 0x2028 || code_point == 0x2029;
    bool is_surrogate = code_point >= 0xd800 && code_point < 0xe000;
    bool is_noncharacter = (code_point & 0xfffe) == 0xfffe || (code_point >= 0xfdd0 && code_point < 0xfdf0);
    return code_point <= 0x10ffff && !is_control && !is_line_separator && !is_surrogate && !is_noncharacter;
}

char *text_make_printable(const char *text)
{
    char *copy = xstrdup(text);
    for (unsigned char *next = (unsigned char *)copy; *next;) {
        if (*next >= ' ' && *next <= '~') {
            next++;
            continue;
        }
        uint32_t code_point;
        size_t length = decode_utf8(next, &code_point);
        if (length && is_printable(code_point))
            next += length;
        else
            *next++ = '?';
    }
    return copy;
}

char *text_make_file_name(const char *text)
{
    AUTO_FREE char *shortened = xstrndup(*text ? text : "_", FILE_NAME_LIMIT);
    char *name = text_make_printable(shortened);
    for (char *next = name; *next; next++)
        if (*next == '/' || (next == name && *next == '.'))
            *next = '_';
    return name;
}
