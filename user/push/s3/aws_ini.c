#include "push/s3/aws_ini.h"

#include "util/text/ascii.h"

#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct ini_parser {
    struct aws_ini *ini;
    char *section;
    char *parent; /* The last key of the section that was not nested, or NULL. */
    size_t parent_indent;
};

static void ini_parser_deinit(struct ini_parser *parser)
{
    free(parser->section);
    free(parser->parent);
}

static char *trim_blanks(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

/* Removes quotes, and leaves one space between words. */
static char *normalize_section(char *text)
{
    char *name = xcalloc(strlen(text) + 1, 1), *end = name;
    for (text = trim_blanks(text); *text; text++)
        if (!strchr("\"'", *text) && !(ascii_is_blank(*text) && ascii_is_blank(text[1])))
            *end++ = ascii_is_blank(*text) ? ' ' : *text;
    return name;
}

static void set_value(struct aws_ini *ini, const char *name, const char *value)
{
    uint32_t index = string_table_intern(&ini->names, name);
    if (index == ini->values.count)
        ARRAY_PUSH(ini->values, NULL);
    free(ini->values.items[index]);
    ini->values.items[index] = xstrdup(value);
}

/* Returns false if `line` is malformed. A nested line without a key continues a value that is never used here. */
static bool parse_line(struct ini_parser *parser, char *line)
{
    size_t indent = strspn(line, BLANKS);
    line = trim_blanks(line);
    if (!*line || *line == '#' || *line == ';')
        return true;
    bool is_nested = parser->parent && indent > parser->parent_indent;
    if (!is_nested && *line == '[' && strchr(line, ']')) {
        *strrchr(line, ']') = '\0';
        ini_parser_deinit(parser);
        *parser = (struct ini_parser){parser->ini, .section = normalize_section(line + 1)};
        return true;
    }
    char *value = line, *key = trim_blanks(strsep(&value, "=:"));
    if (!value || !parser->section)
        return is_nested;
    for (char *next = key; *next; next++)
        *next = ascii_to_lower(*next);
    if (!is_nested) {
        free(parser->parent);
        parser->parent = xstrdup(key);
        parser->parent_indent = indent;
    }
    AUTO_FREE char *name = concat(parser->section, "\n", parser->parent, is_nested ? "." : NULL, key, NULL);
    set_value(parser->ini, name, trim_blanks(value));
    return true;
}

struct error *aws_ini_parse(struct aws_ini *ini, const char *text)
{
    size_t mark_size = strlen(BYTE_ORDER_MARK);
    AUTO_FREE char *copy = xstrdup(strncmp(text, BYTE_ORDER_MARK, mark_size) == 0 ? text + mark_size : text);
    CLEANUP(ini_parser_deinit) struct ini_parser parser = {.ini = ini};
    char *rest = copy;
    for (size_t number = 1; rest; number++)
        if (!parse_line(&parser, strsep(&rest, "\n")))
            return error_create("line %zu is neither [SECTION] nor KEY = VALUE in a section", number);
    return NULL;
}

void aws_ini_deinit(struct aws_ini *ini)
{
    ARRAY_FOR_EACH (value, ini->values)
        free(*value);
    free(ini->values.items);
    string_table_deinit(&ini->names);
}

const char *aws_ini_find(const struct aws_ini *ini, const char *section, const char *key)
{
    AUTO_FREE char *name = concat(section, "\n", key, NULL);
    uint32_t index = string_table_find(&ini->names, name);
    return index != HASH_TABLE_NONE && *ini->values.items[index] ? ini->values.items[index] : NULL;
}
