#include "import/cells.h"

#include "util/text/ascii.h"

#define DIGITS "0123456789"

enum {
    SEPARATOR = 1,
    SPACE = 2,
    LINE_END = 4,
};

static const uint8_t classes[256] = {
    [' '] = SPACE,     ['\t'] = SEPARATOR, [','] = SEPARATOR, [';'] = SEPARATOR, ['|'] = SEPARATOR,
    [':'] = SEPARATOR, ['='] = SEPARATOR,  ['#'] = LINE_END,  ['\0'] = LINE_END,
};

static uint8_t get_class(char character)
{
    return classes[(uint8_t)character];
}

/* Also skips "->", as between a caller and its callee. */
static const char *skip_separators(const char *next)
{
    while ((get_class(*next) & (SEPARATOR | SPACE)) || (next[0] == '-' && next[1] == '>'))
        next += *next == '-' ? 2 : 1;
    return next;
}

/* "#N/A", "#REF!", "#DIV/0!" or "#NAME?". */
static bool is_spreadsheet_error(const char *next)
{
    size_t length = *next == '#' ? strspn(next + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0") : 0;
    return length && (next[1 + length] == '!' || next[1 + length] == '?' || strncmp(next, "#N/A", strlen("#N/A")) == 0);
}

/* The fence of a Markdown code block counts as a comment. */
static bool is_at_end(const char *next)
{
    return (get_class(*next) == LINE_END && !is_spreadsheet_error(next)) || (next[0] == '/' && next[1] == '/') ||
           (next[0] == '`' && next[1] == '`' && next[2] == '`' && !strpbrk(next, DIGITS));
}

static struct cell trim_spaces(const char *start, const char *end)
{
    while (start < end && *start == ' ')
        start++;
    while (start < end && end[-1] == ' ')
        end--;
    return (struct cell){start, end - start, 0};
}

/* Returns the end of the number at `start` if `separator` divides it into thousands, as in "1,234,567"; else NULL. */
static const char *find_grouped_end(const char *start, const char *separator)
{
    size_t digit_count = strspn(start, DIGITS), length = strlen(separator);
    const char *end = start + digit_count;
    while (strncmp(end, separator, length) == 0 && strspn(end + length, DIGITS) == 3)
        end += length + 3;
    return digit_count >= 1 && digit_count <= 3 && *start != '0' && end > start + digit_count ? end : NULL;
}

/* A comma or space between thousands belongs to the number at `start` if another character separates the cells.
 * Returns the end of such a number, or NULL. */
static const char *find_unquoted_grouped_end(const char *line, const char *start)
{
    const char *end = find_grouped_end(start, ",");
    if (end && !strpbrk(line, "\t;|"))
        return get_class(*end) && *end != ',' && (start > line || *end) && !memchr(line, ',', start - line) ? end
                                                                                                            : NULL;
    if (!end && strpbrk(line, "\t;|,"))
        end = find_grouped_end(start, " ");
    return end && get_class(*end) ? end : NULL;
}

/* Sets `cell`, and returns the position after it. `stops` is a mask of character classes. */
static const char *take_cell(const char *line, const char *start, uint8_t stops, struct cell *cell)
{
    const char *end = *start == '"' || *start == '\'' ? strchr(start + 1, *start) : NULL;
    if (end) {
        *cell = trim_spaces(start + 1, end);
        return end + 1;
    }
    for (end = start + 1; !(get_class(*end) & stops);)
        end++;
    if (end - start <= 3 && *end)
        end = find_unquoted_grouped_end(line, start) ?: end;
    *cell = trim_spaces(start, end);
    if (*end == ':' || *end == '=')
        cell->suffix = *end;
    return end;
}

void cells_split(const char *line, enum cell_spaces spaces, struct cells *cells)
{
    uint8_t stops = SEPARATOR | LINE_END | (spaces == SPACES_SEPARATE ? SPACE : 0);
    const char *next = line;
    for (cells->count = 0; cells->count < CELL_LIMIT;) {
        next = skip_separators(next);
        if (is_at_end(next))
            return;
        struct cell *cell = &cells->items[cells->count];
        next = take_cell(line, next, stops, cell);
        const char *last = cell->text + cell->length - 1;
        if (!cells->count && cell->length > 1 && (*last == '.' || *last == ')') &&
            strspn(cell->text, DIGITS) == cell->length - 1)
            *cell = (struct cell){cell->text, cell->length - 1, *last};
        cells->count += cell->length > 0;
    }
}

bool cell_has_hexadecimal_prefix(struct cell cell)
{
    return cell.length >= 2 && cell.text[0] == '0' && ascii_to_lower(cell.text[1]) == 'x';
}

bool cell_parse_address(struct cell cell, uint64_t *address)
{
    uint32_t first = cell_has_hexadecimal_prefix(cell) ? 2 : 0;
    uint64_t value = 0;
    for (uint32_t i = first; i < cell.length; i++) {
        uint8_t digit = cell.text[i];
        if (!ascii_is_xdigit(digit) || value >> 60)
            return false;
        /* Branchless, because digits and letters alternate unpredictably. Only letters have bit 6 set. */
        value = value << 4 | ((digit & 0xf) + 9 * (digit >> 6));
    }
    *address = value;
    return cell.length > first;
}

bool cell_parse_decimal(struct cell cell, uint64_t *number)
{
    *number = 0;
    for (uint32_t i = 0; i < cell.length; i++)
        if (!ascii_is_digit(cell.text[i]) || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, cell.text[i] - '0', number))
            return false;
    return cell.length > 0;
}

bool cell_parse_count(struct cell cell, uint64_t *count)
{
    if (cell_parse_decimal(cell, count))
        return true;
    AUTO_FREE char *string = xstrndup(cell.text, cell.length);
    const char *point = strchr(string, '.');
    if (point && strcmp(point, ".000") == 0)
        return false;
    static const char *const separators[] = {",", ".", " ", "'", "\u00a0", "\u202f", "\u2019"};
    for (size_t i = 0; i < ARRAY_SIZE(separators); i++) {
        if (find_grouped_end(string, separators[i]) != string + cell.length)
            continue;
        uint32_t length = 0;
        for (const char *next = string; *next; next++)
            if (ascii_is_digit(*next))
                string[length++] = *next;
        return cell_parse_decimal((struct cell){string, length, 0}, count);
    }
    if (!ascii_is_digit(*string) || string[strspn(string, DIGITS ".Ee+")] || !strpbrk(string, ".+"))
        return false;
    char *end;
    double value = strtod(string, &end);
    *count = value < 0x1p53 ? value : 0;
    return !*end && (double)*count == value;
}

bool cell_is_hexadecimal(struct cell cell)
{
    uint64_t value;
    return cell_parse_address(cell, &value) &&
           ((cell.length > 1 && *cell.text == '0') || !cell_parse_decimal(cell, &value));
}

bool cell_is_name(struct cell cell)
{
    bool has_sign = cell.length > 1 && strchr("+-.", *cell.text);
    return !ascii_is_digit(cell.text[has_sign]) && !cell_parse_address(cell, &(uint64_t){0});
}

bool cell_has_word(struct cell cell, const char *words)
{
    for (uint32_t start = 0, end; start < cell.length; start = end + 1) {
        for (end = start; end < cell.length && ascii_is_alpha(cell.text[end]);)
            end++;
        AUTO_FREE char *word = end > start ? string_format(" %.*s ", (int)(end - start), cell.text + start) : NULL;
        if (word && strcasestr(words, word))
            return true;
    }
    return false;
}

bool cells_is_total(const struct cells *cells)
{
    bool has_label = false;
    for (const struct cell *cell = cells->items; cell < cells->items + cells->count; cell++) {
        if (cell_is_hexadecimal(*cell) || cell_has_hexadecimal_prefix(*cell))
            return false;
        has_label |= cell_has_word(*cell, " total totals sum ");
    }
    return has_label;
}
