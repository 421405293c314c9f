/* Character classes that do not depend on the locale and, unlike those of <ctype.h>, accept any `char`. */
#pragma once

#include <stdbool.h>

static inline char ascii_to_lower(char character)
{
    return character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character;
}

static inline bool ascii_is_alpha(char character)
{
    return ascii_to_lower(character) >= 'a' && ascii_to_lower(character) <= 'z';
}

static inline bool ascii_is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static inline bool ascii_is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static inline bool ascii_is_xdigit(char character)
{
    return ascii_is_digit(character) || (ascii_to_lower(character) >= 'a' && ascii_to_lower(character) <= 'f');
}
